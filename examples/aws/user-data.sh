#!/bin/bash
# For an image that has tidegate in /opt/tidegate, a user named tidegate, the config, and your consumers.
# In a Spark pool's launch template, add --spark-worker to the command.
set -euo pipefail

cat > /etc/systemd/system/tidegate-agent.service <<'UNIT'
[Unit]
Description=tidegate agent
Wants=network-online.target
After=network-online.target

[Service]
User=tidegate
StateDirectory=tidegate
ExecStart=/opt/tidegate/bin/tidegate agent -c /etc/tidegate/tidegate.yaml --home /var/lib/tidegate \
    --ec2-metadata http://169.254.169.254
Restart=always
RestartSec=5
# Only the agent gets SIGTERM. It stops its consumers itself, within their stop_deadline.
KillMode=mixed
TimeoutStopSec=120

[Install]
WantedBy=multi-user.target
UNIT

systemctl daemon-reload
systemctl enable --now --no-block tidegate-agent.service

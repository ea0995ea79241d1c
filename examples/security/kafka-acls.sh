#!/bin/sh
# The least rights in Kafka. Run it for each start that your topics' names have, such as each tenant's:
#
#   ./kafka-acls.sh acme. tidegate- --bootstrap-server HOST:PORT --command-config admin.properties
#
# Groups go by their start too, since a tenant that is moved gets the group GROUP.TENANT.
set -eu
topics=$1 groups=$2
shift 2
set -- "$@" --add --resource-pattern-type prefixed

# Read includes Describe. The daemon needs it to commit: that keeps an idle group's place, and moves a tenant.
# It also lets the daemon remove the static member of a pod that has ended.
kafka-acls.sh "$@" --allow-principal User:tidegate-daemon --allow-principal User:tidegate-agent \
    --topic "$topics" --operation Read --operation DescribeConfigs
kafka-acls.sh "$@" --allow-principal User:tidegate-daemon --allow-principal User:tidegate-agent \
    --group "$groups" --operation Read

# Write is for sources, and for events that an audit sends again. Create is for sources alone.
kafka-acls.sh "$@" --allow-principal User:tidegate-agent \
    --topic "$topics" --operation Write --operation Create

# Enough for `tidegate plan` and a dry run. It reads no event.
kafka-acls.sh "$@" --allow-principal User:tidegate-reader \
    --topic "$topics" --group "$groups" --operation Describe

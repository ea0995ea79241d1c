# An agent's config, with every connection protected. A daemon's differs only in its logins.
kafka:
  brokers: kafka.example.com:9096
  tls: {ca_file: ca.pem}
  sasl: {mechanism: SCRAM-SHA-512, username: tidegate-agent, password: {file: /run/secrets/kafka}}
consul:
  url: https://consul.example.com:8501
  token: {file: /run/secrets/consul}
  ca_file: ca.pem
  cert_file: client.crt
  key_file: client.key
  server_name: server.dc1.consul
ledger:
  url: postgresql://tidegate@db.example.com/tidegate?sslmode=verify-full&sslrootcert=ca.pem
  password: {env: LEDGER_PASSWORD}
storage: s3://example-events/eu
aws: {region: eu-west-1, encryption: sse-kms, kms_key: "arn:aws:kms:eu-west-1:111122223333:alias/events"}
traces: {id_key: {file: /run/secrets/id-key}}
spark:
  master: spark://spark.example.com:7077
  conf: {spark.authenticate: true, spark.network.crypto.enabled: true}
  secrets: {spark.authenticate.secret: {file: /run/secrets/spark}}

pipelines:
  warehouse:
    id: id
    destination:
      url: postgresql://tidegate_loader@db.example.com/warehouse?sslmode=verify-full&sslrootcert=ca.pem
      password: {file: /run/secrets/warehouse}
virtual_clusters:
  warehouse:
    max_delay: 2m
    group: tidegate-warehouse
    tenants: [acme]
    consumer: {pipeline: warehouse}

# One virtual cluster of each kind. `tidegate sandbox up --spark` prints the first three sections.
kafka:
  brokers: 127.0.0.1:9092
consul:
  url: http://127.0.0.1:8500
spark:
  master: spark://127.0.0.1:7077

node:
  units: 8
budget:
  consumers: 20

pipelines:
  warehouse:
    id: id
    destination: warehouse  # a folder of Parquet files

virtual_clusters:
  # A Python function, called with each event.
  orders:
    max_delay: 30s
    tenants: [acme, globex]
    consumer:
      handler: print_orders:handle
      id_field: order.id

  # Any program. It is told its brokers, group and topics in its environment.
  audit:
    max_delay: 5m
    min_consumers: 0
    tenants: [initech]
    consumer:
      command: >-
        sh -c 'exec kafka-console-consumer.sh --bootstrap-server "$TIDEGATE_BROKERS"
        --group "$TIDEGATE_GROUP" --include "$(echo "$TIDEGATE_TOPICS" | tr , "|")" --from-beginning'

  # The pipeline, for every other tenant's warehouse topic.
  warehouse:
    max_delay: 2m
    max_consumers: 8
    topic_pattern: .*\.warehouse
    consumer: {pipeline: warehouse}

  # A Spark job of your own.
  clicks:
    max_delay: 1m
    tenants: [hooli]
    consumer:
      spark_job: count_clicks.py

  # A group that something else runs. tidegate says what size it would give it.
  billing:
    max_delay: 60s
    group: billing-service
    observe_only: true

pipelines:
  tables: {format: debezium, destination: "sqlite:///warehouse.db"}
  collections: {format: mongodb, destination: "sqlite:///warehouse.db"}
virtual_clusters:
  tables: {max_delay: 60s, tenants: [acme], consumer: {pipeline: tables}}
  collections: {max_delay: 60s, tenants: [globex], consumer: {pipeline: collections}}

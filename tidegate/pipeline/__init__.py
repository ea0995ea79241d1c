"""The built-in Spark job: Kafka to Parquet, with one commit point per batch."""

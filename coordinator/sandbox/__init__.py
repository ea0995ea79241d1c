"""Real Kafka, Consul and Spark on loopback, for the demo, the tests and trying things."""

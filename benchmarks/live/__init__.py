"""A handler that logs how long each event waited, for benchmarks on real Kafka."""

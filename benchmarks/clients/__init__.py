"""librdkafka and Java consumers on real Kafka, sized by the daemon and by the KEDA rule side by side."""

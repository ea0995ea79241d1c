"""Reaching Kafka: credentials, metadata and offsets."""

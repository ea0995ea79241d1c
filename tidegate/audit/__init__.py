"""Balancing the books against Kafka, raw logs and destinations, and putting back what is missing."""

apiVersion: v2
name: tidegate
description: Keeps Kafka consumers and Spark executors within the delay you name, and traces every event.
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
keywords: [kafka, autoscaling, spark]

"""A user's job with two queries. It has only PySpark and the one file."""

import sys

from pyspark.sql import SparkSession
from tidegate_attach import attach

brokers, url, *topics = sys.argv[1:]
source = (
    SparkSession.builder.getOrCreate().readStream.format("kafka").option("kafka.bootstrap.servers", brokers)
)
queries = [
    source.load(subscribe=topic, startingOffsets="earliest")
    .writeStream.format("noop")
    .trigger(processingTime="1 second")
    .start(checkpointLocation=f"checkpoint-{topic}")
    for topic in topics
]
attach(queries, "main", url=url)
queries[0].awaitTermination()

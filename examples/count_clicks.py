"""A Spark job of your own. `attach` is the only line that scaling needs."""

import os

from pyspark.sql import SparkSession

from tidegate.spark import attach, kafka_options

spark = SparkSession.builder.getOrCreate()
clicks = spark.readStream.load(
    format="kafka",
    subscribe=os.environ["TIDEGATE_TOPICS"],
    startingOffsets="earliest",
    maxOffsetsPerTrigger=100_000,
    **kafka_options(),
)
query = clicks.writeStream.foreachBatch(lambda batch, _: print(f"{batch.count()} clicks", flush=True)).start(
    checkpointLocation="checkpoints/clicks"
)

attach(query)
query.awaitTermination()

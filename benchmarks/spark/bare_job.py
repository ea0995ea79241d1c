"""A plain job from Kafka to Parquet, with nothing of tidegate's. It prints each batch's rows and seconds."""

import json
import sys
from typing import Any

from pyspark.sql import SparkSession
from pyspark.sql import functions as sql


def main(given: dict[str, Any]) -> None:
    spark = SparkSession.builder.config(map=given["conf"]).getOrCreate()
    records = spark.readStream.load(format="kafka", startingOffsets="earliest", **given["source"])
    records = records.coalesce(given["tasks"])
    if given["wait_ms"]:
        records = records.where(f"java_method('java.lang.Thread', 'sleep', {given['wait_ms']}L) = 'null'")
    rows = records.select(
        sql.from_json(sql.col("value").cast("string"), given["schema"]).alias("row"), "value"
    )
    query = (
        rows.select("row.*", "value")
        .writeStream.trigger(processingTime=given["trigger"])
        .start(given["output"], format="parquet", checkpointLocation=given["checkpoint"])
    )
    printed = -1
    while not query.awaitTermination(1):
        for batch in query.recentProgress:
            if batch.batchId > printed and batch.numInputRows:
                printed = batch.batchId
                print(
                    f"Batch took {batch.durationMs['triggerExecution'] / 1000}s: {batch.numInputRows} loaded",
                    flush=True,
                )


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))

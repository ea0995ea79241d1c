"""A broker full of events, and the jobs that race through them on one Spark."""

import json
import shutil
import sys
import time
import uuid
from collections.abc import Callable
from contextlib import closing
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import psutil
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sql

from tidegate.installation import Installation
from tidegate.kafka.access import KafkaAccess
from tidegate.kafka.admin import KafkaAdmin
from tidegate.model.balance import Balance
from tidegate.pipeline.batches import Batches
from tidegate.pipeline.definitions import Definition
from tidegate.pipeline.pacing import Pace
from tidegate.pipeline.sources import from_kafka
from tidegate.pipeline.stream import Ranges, Stream, offsets_in
from tidegate.stores.database import Database
from tidegate.stores.ledger import Ledger, Owner

PARTITIONS = 4
BATCH = 1_000_000
SCHEMA = """id string, type string, user_id bigint, sku string, quantity bigint, price double, paid boolean,
    country string, created_at string, note string"""
_EVENT = """to_json(struct(
    concat('e-', id) AS id, concat('order', id % {names}) AS type, abs(hash(id, 1)) % 1000000 AS user_id,
    concat('sku-', abs(hash(id, 2)) % 5000) AS sku, id % 9 + 1 AS quantity,
    abs(hash(id, 3)) % 100000 / 100 AS price, id % 7 > 0 AS paid,
    element_at(array('DE', 'FR', 'US', 'BR', 'IN'), int(id % 5) + 1) AS country,
    date_format(timestamp_seconds(1767225600 + id div 50), "yyyy-MM-dd'T'HH:mm:ss'Z'") AS created_at,
    md5(string(id)) AS note))"""


class Timing(NamedTuple):
    seconds: float
    batches: list[float]
    cpu_seconds: float = 0.0
    tracing_seconds: float = 0.0


class Bench:
    def __init__(self, spark: SparkSession, brokers: str, folder: Path) -> None:
        self._spark, self._brokers, self._folder = spark, brokers, folder
        self._options = {"kafka.bootstrap.servers": brokers}
        self._sizes: dict[str, int] = {}

    def fill(self, events: int, names: int = 1) -> str:
        topic = f"acme.t{len(self._sizes)}"
        print(f"Sending {events:,} events with {names} names", file=sys.stderr)
        with KafkaAdmin(KafkaAccess(brokers=(self._brokers,))) as admin:
            admin.create_topics({topic: PARTITIONS})
        quarter = events // PARTITIONS
        records = self._spark.range(events).selectExpr(
            f"{_EVENT.format(names=names)} AS value", f"int(id div {quarter}) AS partition"
        )
        batching = {"kafka.linger.ms": "50", "kafka.batch.size": "500000"}
        records.write.options(**self._options, **batching).save(format="kafka", topic=topic)
        self._sizes[topic] = events
        return topic

    def bare_parquet(self, topic: str) -> Timing:
        """One write holds both the rows and the raw bytes, which is the quickest way to have both."""
        output = self._folder / "bare"
        try:
            return self._stream(
                topic,
                BATCH,
                lambda records, _: _parsed(records, "value").write.parquet(str(output), "append"),
            )
        finally:
            shutil.rmtree(output, ignore_errors=True)

    def bare_jdbc(self, topic: str, url: str, login: dict[str, str]) -> Timing:
        table, properties = f"t{uuid.uuid4().hex}", login | {"driver": "org.postgresql.Driver"}
        return self._stream(
            topic, BATCH, lambda records, _: _parsed(records).write.jdbc(url, table, "append", properties)
        )

    def pipeline(self, topic: str, destination: Any = "rows", batch: int = BATCH) -> Timing:
        """From an empty ledger, so the time includes finding the tables and their columns."""
        home = self._folder / f"home-{uuid.uuid4().hex[:8]}"
        own = {
            "id": "id",
            "event_name": "type",
            "table": f"{home.name}_{{event}}",
            "destination": destination,
        }
        installation = Installation.from_text(
            json.dumps({"pipelines": {"main": own}}), home / "tidegate.yaml", home
        )
        definition, owner = (
            Definition("main", installation.config.pipelines["main"], home),
            Owner("main", "benchmark"),
        )
        source, tracing = from_kafka([topic], installation.config.topic_template), []
        with (
            closing(Database.of(installation)) as database,
            closing(Batches(self._spark, installation, database, definition, owner, "node")) as batches,
        ):
            ledger = Ledger(database)
            ledger.claim(owner, {topic: "id"})
            ledger.resume(owner, {(topic, number): (0, 0) for number in range(PARTITIONS)}, {})

            def process(records: DataFrame, ranges: Ranges) -> None:
                batches.commit(batches.stage(source(records), ["acme"], offsets_in(ranges)), ranges)
                tracing.append(batches.last_report.tracing_seconds)

            timing = self._stream(topic, batch, process)
            if (books := ledger.books()) != Balance(self._sizes[topic], self._sizes[topic]):
                raise AssertionError(f"The pipeline's books say {books}.")
        shutil.rmtree(home)
        return timing._replace(tracing_seconds=sum(tracing))

    def _stream(self, topic: str, batch: int, process: Callable[[DataFrame, Ranges], None]) -> Timing:
        done, ends, cpu = [], [time.perf_counter()], _cpu_seconds()

        def counted(records: DataFrame, ranges: Ranges) -> None:
            process(records, ranges)
            ends.append(time.perf_counter())
            done.append(offsets_in(ranges))

        starts = {(topic, number): 0 for number in range(PARTITIONS)}
        stream = Stream(
            self._spark, self._options, starts, Pace(batch, PARTITIONS, 0.001), self._folder, counted
        )
        try:
            while sum(done) < self._sizes[topic]:
                if stream.failure or not stream.query.isActive or time.perf_counter() - ends[-1] > 900:
                    raise AssertionError("The query stopped.") from stream.failure or stream.query.exception()
                time.sleep(0.1)
        finally:
            stream.stop()
        each = [later - earlier for earlier, later in pairwise(ends)]
        return Timing(ends[-1] - ends[0], each, _cpu_seconds() - cpu)


def _parsed(records: DataFrame, *kept: str) -> DataFrame:
    return records.select(sql.from_json(sql.col("value").cast("string"), SCHEMA).alias("row"), *kept).select(
        "row.*", *kept
    )


def spark_processes() -> list[psutil.Process]:
    """This process, its JVM and their Python workers. Not the broker or the database."""
    me = psutil.Process()
    (jvm,) = (each for each in me.children() if "pyspark-shell" in each.cmdline())
    return [me, jvm, *jvm.children(recursive=True)]


def _cpu_seconds() -> float:
    return sum(sum(each.cpu_times()[:2]) for each in spark_processes())

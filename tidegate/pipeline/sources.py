"""Records as a frame with `wire.RECORD_COLUMNS`, from Kafka or from files of them."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as sql

from tidegate.destinations.parquet import to_parquet
from tidegate.model import carrier
from tidegate.model.pipelines import DEFAULT_TENANT
from tidegate.model.topics import destination_of, tenant_of
from tidegate.pipeline.arrow import RECORDS, slices
from tidegate.pipeline.steps import Step
from tidegate.pipeline.wire import RECORD_COLUMNS
from tidegate.stores.storage import Storage

SCHEMA = ", ".join(f"`{name}` {kind}" for name, kind in RECORD_COLUMNS.items())
_ROWS_AT_ONCE, _BYTES_AT_ONCE = 10_000, 8 * 2**20


def tenants_of(topics: Iterable[str], template: str) -> set[str]:
    return {tenant_of(topic, template) or DEFAULT_TENANT for topic in topics}


def from_kafka(topics: Collection[str], template: str) -> Step:
    added = {
        "tenant": _by_topic({topic: tenant_of(topic, template) or DEFAULT_TENANT for topic in topics}),
        "default_name": _by_topic({topic: destination_of(topic, template) or topic for topic in topics}),
        "partition": sql.coalesce(_carried(1).cast("int"), "partition"),
        "offset": sql.coalesce(_carried(2).cast("bigint"), "offset"),
        "timestamp": sql.coalesce(sql.timestamp_micros(_carried(3).cast("bigint")), "timestamp"),
        "attempt": sql.coalesce(_carried(4).cast("int"), sql.lit(1)),
        "previous": _carried(5),
    }
    return lambda records: records.withColumns(added).select(*RECORD_COLUMNS)


def _carried(part: int) -> Column:
    """From the header of an event that an audit has sent again. It is null for any other."""
    ours = sql.get(sql.filter("headers", lambda each: each.key == carrier.HEADER), 0)["value"]
    found = sql.regexp_extract(ours.cast("string"), rf"\A{carrier.PATTERN}\z", part)
    return sql.when(
        sql.array_contains(sql.col("headers.key"), carrier.HEADER), sql.nullif(found, sql.lit(""))
    )


def _by_topic(values: Mapping[str, str]) -> Column:
    """One literal, however many topics there are. No topic's name has these two marks."""
    listed = sql.lit(",".join(f"{topic}:{value}" for topic, value in values.items()))
    return sql.element_at(sql.str_to_map(listed), sql.col("topic"))


def records_file(records: pa.Table | pa.RecordBatch) -> memoryview:
    return to_parquet(pa.table(records.select(RECORDS.names)), unique=("offset", "key", "value"))


def from_files(spark: SparkSession, storage: Storage, groups: Sequence[Sequence[str]]) -> DataFrame:
    """One task for each group of Parquet files, which it reads in order."""
    return spark.range(len(groups), numPartitions=len(groups)).mapInArrow(
        partial(_read, storage, groups), SCHEMA
    )


def _read(
    storage: Storage, groups: Sequence[Sequence[str]], numbers: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    for number in (each for batch in numbers for each in batch["id"].to_pylist()):
        for place in groups[number]:
            records = (
                pq.ParquetFile(pa.BufferReader(storage.read(place))).read(use_threads=False).cast(RECORDS)
            )
            for some in slices(records, _ROWS_AT_ONCE, _BYTES_AT_ONCE):
                yield from some.to_batches()

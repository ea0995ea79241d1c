"""The pipeline's transformations. They all run in the JVM."""

import uuid
from collections.abc import Mapping

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as sql

from tidegate.model.trace import TRACE_FORMAT

EVENT_FORMAT = 1
PARKED_FORMAT = 1
LOADED, DROPPED, PARKED = "loaded", "dropped", "parked"
_MARK = f"x{uuid.uuid4().hex}"  # text that no event holds
# Everything up to the next number that is not inside a string, and then that number.
_UP_TO_A_NUMBER = r'\G((?:"(?:[^"\\]++|\\.)*+"|[^"\d-]++)*+)(-?\d[\d.eE+-]*+)'


def parse(records: DataFrame, tenants: Mapping[str, str | None], id_field: str | None) -> DataFrame:
    """Kafka records as events, each with its outcome. `body` is the record's text, unchanged."""
    text = sql.col("value").cast("string")
    error_type = (
        sql.when(sql.col("value").isNull(), None)
        .when(~sql.is_valid_utf8(text), "invalid_utf8")
        .when(~_is_one_json_object(text), "invalid_json")
    )
    checked = records.select(
        "topic", "partition", "offset", "timestamp", "key", "value", error_type.alias("error_type")
    )
    parked = sql.col("error_type").isNotNull()
    body = sql.when(~parked, text)
    tenant_by_topic = sql.create_map(
        *(sql.lit(word).cast("string") for pair in tenants.items() for word in pair)
    )
    return checked.select(
        sql.lit(EVENT_FORMAT).alias("format"),
        _id(body, id_field).alias("id"),
        "topic",
        "partition",
        "offset",
        sql.col("timestamp").alias("time"),
        "key",
        _fields(body).alias("fields"),
        body.alias("body"),
        sql.when(parked, sql.col("value")).alias("original"),
        "error_type",
        sql.when(parked, PARKED).when(sql.col("value").isNull(), DROPPED).otherwise(LOADED).alias("outcome"),
        sql.try_element_at(tenant_by_topic, "topic").alias("tenant"),
        sql.to_date("timestamp").alias("date"),
    )


def _is_one_json_object(text: Column) -> Column:
    """Spark's parsers stop at the closing brace. An array that must end in an unguessable mark reads on."""
    wrapped = sql.try_parse_json(sql.concat(sql.lit("["), text, sql.lit(f',"{_MARK}"]')))
    return text.rlike(r"^\s*\{") & sql.try_variant_get(wrapped, "$[1]", "string").eqNullSafe(_MARK)


def _numbers_quoted(json: Column) -> Column:
    """Spark's parsers round fractions to doubles. As marked strings, numbers keep their digits."""
    return sql.regexp_replace(json, _UP_TO_A_NUMBER, f'$1"{_MARK}$2{_MARK}"')


def _numbers_restored(text: Column) -> Column:
    return sql.regexp_replace(text, f'"?{_MARK}([^x]+){_MARK}"?', "$1")


def _fields(body: Column) -> Column:
    """Each top-level field as text. A nested value stays JSON."""
    parsed = sql.from_json(_numbers_quoted(body), "map<string, string>")
    return sql.transform_values(parsed, lambda _, value: _numbers_restored(value))


def _id(body: Column, id_field: str | None) -> Column:
    key = sql.col("key").cast("string")
    found = [sql.when(sql.is_valid_utf8(key), key)]
    if id_field:
        path = "$" + "".join(f"['{name}']" for name in id_field.split("."))
        found.insert(0, _numbers_restored(sql.get_json_object(_numbers_quoted(body), path)))
    position = sql.concat_ws(":", "topic", "partition", "offset")
    return sql.coalesce(*(sql.nullif(each, sql.lit("")) for each in found), position)


def slowed(records: DataFrame, seconds: float) -> DataFrame:
    """Makes the executor sleep for each record. The call returns nothing, which Spark shows as 'null'."""
    if not seconds:
        return records
    return records.where(
        sql.expr(f"java_method('java.lang.Thread', 'sleep', {round(seconds * 1000)}L) = 'null'")
    )


def traces(events: DataFrame, virtual_cluster: str, node: str) -> DataFrame:
    return events.select(
        sql.lit(TRACE_FORMAT).alias("format"),
        "id",
        "tenant",
        sql.lit(virtual_cluster).alias("virtual_cluster"),
        sql.when(sql.col("outcome") == LOADED, "destination").otherwise("ingestion").alias("stage"),
        "outcome",
        "error_type",
        sql.lit(1).alias("attempt"),
        sql.lit(node).alias("node"),
        "topic",
        "partition",
        "offset",
        sql.unix_micros(sql.current_timestamp()).alias("time_us"),
    )


def parked_records(events: DataFrame, virtual_cluster: str) -> DataFrame:
    """Written as JSON, in which `key` and `value` are the original bytes in base64."""
    return events.where(sql.col("outcome") == PARKED).select(
        sql.lit(PARKED_FORMAT).alias("format"),
        "id",
        sql.lit(virtual_cluster).alias("virtual_cluster"),
        sql.lit("ingestion").alias("stage"),
        "error_type",
        "topic",
        "partition",
        "offset",
        "time",
        "key",
        sql.col("original").alias("value"),
        "tenant",
    )

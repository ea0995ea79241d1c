"""MongoDB change streams, in canonical or relaxed Extended JSON."""

from pyspark.sql import Column
from pyspark.sql import functions as sql

from tidegate import exact_json
from tidegate.destinations.merging import FROM, UNSET
from tidegate.model.balance import DROPPED, INGESTION
from tidegate.pipeline import fields
from tidegate.pipeline.ingestion.versions import counter, from_micros, instant
from tidegate.pipeline.steps import Step, judging, setting
from tidegate.pipeline.wire import Verdict, parked

_INTEGER = r"-?(?:0|[1-9]\d*+)"
# These cannot match inside a string, where every quote is escaped.
_UNWRAPPED = {
    rf'\{{\s*"\$number(?:Int|Long|Double)"\s*:\s*"({_INTEGER}(?:\.\d++)?(?:[eE][+-]?\d++)?)"\s*\}}': "$1",
    r'\{\s*"\$(?:oid|uuid|symbol|numberDouble)"\s*:\s*("[^"\\]*+")\s*\}': "$1",
    rf'\{{\s*"(\$date|\$numberDecimal)"\s*:\s*("[^"\\]*+"|{_INTEGER})\s*\}}': '{"$1":$2}',
}
_OF_DOCUMENTS = ("insert", "replace", "update", "delete")
_OF_NO_DATA = ("create", "createIndexes", "dropIndexes", "modify", "invalidate", "shardCollection")


def plain(document: Column) -> Column:
    """Numbers and object ids lose their wrappers. Dates and decimals keep theirs, which mark their type."""
    for pattern, replacement in _UNWRAPPED.items():
        document = sql.regexp_replace(document, pattern, replacement)
    return document


def patch(description: Column, updated: Column) -> Column:
    """An `updateDescription` as fields whose names are paths."""

    def name(path: Column) -> Column:
        token = fields.token_of(path)
        return sql.substring(token, 2, sql.length(token) - 2)

    def cut(array: Column) -> Column:
        size = sql.coalesce(array["newSize"], array["size"]).cast("string")
        return fields.entry(name(sql.concat(array["field"], sql.lit(f".{FROM}"), size)), sql.lit("null"))

    def unset(path: Column) -> Column:
        return fields.entry(
            name(path), sql.when(path.contains("."), exact_json.dumps(UNSET)).otherwise("null")
        )

    shape = "array<struct<field: string, newSize: bigint, size: bigint>>"
    truncated = sql.from_json(plain(fields.token(description, "truncatedArrays")), shape)
    removed = sql.from_json(fields.token(description, "removedFields"), "array<string>")
    changes = sql.concat_ws("", sql.transform(truncated, cut), updated, sql.transform(removed, unset))
    return sql.when(description.isNotNull(), changes)


def steps() -> list[Step]:
    envelope, kind, document = sql.col("fields"), sql.col("kind"), sql.col("document")
    key, description, clock = sql.col("document_key"), sql.col("description"), sql.col("clock")
    seconds, ordinal = (fields.text(plain(fields.token(clock, name))).try_cast("bigint") for name in "ti")
    delta = patch(description, fields.split(plain(fields.token(description, "updatedFields"))))
    with_key = sql.concat(fields.each_field(key, lambda name, token: _unless_in(delta, name, token)), delta)
    wall_time = instant(fields.text(plain(fields.token(envelope, "wallTime"))), "milliseconds")
    return [
        setting(
            kind=fields.text(fields.token(envelope, "operationType")),
            document=fields.split(plain(fields.token(envelope, "fullDocument"))),
            document_key=fields.split(plain(fields.token(envelope, "documentKey"))),
            description=fields.split(fields.token(envelope, "updateDescription")),
            clock=fields.split(fields.token_at(envelope, "clusterTime.$timestamp")),
            own_name=fields.text(fields.token_at(envelope, "ns.coll")),
            wall_time=wall_time,
        ),
        setting(
            operation=sql.when(kind == "delete", "delete")
            .when(document.isNotNull(), "upsert")
            .otherwise("patch"),
            fields=sql.when(kind == "delete", key).otherwise(sql.coalesce(document, with_key)),
            by_path=document.isNull(),
            own_id=fields.text(fields.token(sql.coalesce(key, document), "_id")),
            own_version=sql.concat(counter(seconds), sql.lit("-"), counter(ordinal)),
            own_time=sql.coalesce("wall_time", from_micros(sql.try_multiply(seconds, sql.lit(1_000_000)))),
        ),
        setting(
            verdict=judging(
                (kind.isin(*_OF_NO_DATA), str(Verdict(DROPPED, INGESTION, detail="not a change of data"))),
                (
                    ~kind.isin(*_OF_DOCUMENTS),
                    parked(INGESTION, "unsupported_operation", "It is not about one row."),
                ),
                (
                    kind.isNull() | sql.col("fields").isNull(),
                    parked(INGESTION, "invalid_envelope", "It is not a MongoDB change event."),
                ),
            )
        ),
    ]


def _unless_in(delta: Column, name: Column, token: Column) -> Column:
    """An update can change a shard key, which is part of the document's key too."""
    return sql.when(~delta.contains(fields.entry(name, sql.lit(""))), fields.entry(name, token))

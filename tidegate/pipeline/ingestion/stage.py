"""What is the same for every format.

A format's steps turn `fields` into the row, and set `operation`, `own_id`, `own_name`, `own_time`,
`own_version`, and `by_path`, which says that dotted names are paths into the row.
"""

from collections.abc import Callable
from functools import cache, reduce

from pyspark.sql import Column
from pyspark.sql import functions as sql

from tidegate.destinations.merging import AS_STORED
from tidegate.model.balance import DROPPED, INGESTION
from tidegate.model.parked import INVALID_JSON, INVALID_UNICODE, INVALID_UTF8, TOO_DEEP
from tidegate.model.pipelines import Pipeline
from tidegate.pipeline import fields
from tidegate.pipeline.ingestion import debezium, mongodb, versions
from tidegate.pipeline.steps import Step, judging, setting
from tidegate.pipeline.wire import Verdict, parked

LONGEST_NAME = 200


def ingestion(pipeline: Pipeline, *, needs_ids: bool) -> list[Step]:
    return [*_parse(pipeline), *_FORMATS[pipeline.format](), *_describe(pipeline, needs_ids)]


def _parse(pipeline: Pipeline) -> list[Step]:
    text = sql.col("value").cast("string")
    tombstone = text.isNull() if pipeline.format == "json" else text.isNull() | text.rlike(r"^\s*null\s*$")
    flat = [fields.parse_flat(sql.col("value"))] if pipeline.format == "json" else []
    unreadable = (
        sql.when(tombstone, str(Verdict(DROPPED, INGESTION, detail="tombstone")))
        .when(~sql.is_valid_utf8(text), parked(INGESTION, INVALID_UTF8, "It is not UTF-8."))
        .when(~fields.is_unicode(text), parked(INGESTION, INVALID_UNICODE, "It holds a lone surrogate."))
        .when(
            ~fields.is_one_object(text), parked(INGESTION, INVALID_JSON, "It is not exactly one JSON object.")
        )
        .otherwise(parked(INGESTION, TOO_DEEP, f"It is nested more than {fields.DEEPEST} deep."))
    )
    return [
        setting(fields=sql.coalesce(*flat, sql.when(sql.is_valid_utf8(text), fields.parse(text)))),
        setting(verdict=sql.when(sql.col("fields").isNull(), unreadable)),
    ]


def _plain() -> list[Step]:
    nothing = sql.lit(None).cast("string")
    own = dict.fromkeys(("own_id", "own_name", "own_version"), nothing)
    return [
        setting(
            operation=sql.lit("upsert"), by_path=sql.lit(False), own_time=nothing.cast("timestamp"), **own
        )
    ]


_FORMATS: dict[str, Callable[[], list[Step]]] = {
    "json": _plain,
    "debezium": cache(debezium.steps),  # these two take thousands of calls to the JVM
    "mongodb": cache(mongodb.steps),
}


def _field(path: str | None) -> Column:
    return fields.text_at(sql.col("fields"), path) if path else sql.lit(None).cast("string")


def _given_id(paths: tuple[str, ...]) -> Column:
    """Several fields make a JSON array, so that no two rows can share an id."""
    if len(paths) < 2:
        return _field(paths[0] if paths else None)
    parts = [_field(path) for path in paths]
    whole = reduce(Column.__and__, (part.isNotNull() for part in parts))
    return sql.when(whole, sql.to_json(sql.array(*parts)))


def _describe(pipeline: Pipeline, needs_ids: bool) -> list[Step]:
    key, name = sql.col("key").cast("string"), sql.coalesce("given_name", "own_name")
    whole = sql.col("operation") == "upsert"
    # A change that lacks the id's fields is not filed under its key, or its row would get two ids.
    fallbacks = [] if pipeline.id and pipeline.format != "json" else [sql.col("own_id")]
    if not (pipeline.id and needs_ids):
        fallbacks.append(sql.when(sql.is_valid_utf8(key), key))
    known_id = sql.coalesce(*(sql.when(each != "", each) for each in (sql.col("given_id"), *fallbacks)))
    row_version = sql.when(sql.col("given_version").isNull() & ~whole, AS_STORED).otherwise(
        versions.sortable(sql.col("given_version"), pipeline.time_format)
    )
    row_time = versions.instant(sql.col("given_time"), pipeline.time_format)
    steps = [
        setting(
            given_id=_given_id(pipeline.id),
            given_name=_field(pipeline.event_name),
            given_version=_field(pipeline.version),
            given_time=_field(pipeline.time),
        ),
    ]
    if pipeline.version or pipeline.time:  # each step copies every event, so most pipelines have none here
        steps.append(setting(row_version=row_version, row_time=row_time))
    row_version = sql.col("row_version") if pipeline.version else sql.lit(None).cast("string")
    row_time = sql.col("row_time") if pipeline.time else sql.lit(None).cast("timestamp")
    bad_name = (name == "") | (sql.length(name) > LONGEST_NAME) | name.contains("\0")
    position = sql.concat_ws(":", "topic", "partition", "offset")
    described = setting(
        verdict=judging(*_faults(pipeline, known_id.isNull() if needs_ids else None, bad_name)),
        id=sql.coalesce(known_id, sql.when(sql.is_valid_utf8(key) & (key != ""), key), position),
        event_name=sql.coalesce(sql.when(~bad_name, name), "default_name"),
        version=sql.concat_ws("-", row_version, "own_version"),
        time=sql.coalesce(row_time, "own_time", "timestamp"),
        fields=sql.when(sql.col("operation") == "delete", "").otherwise(sql.col("fields")),
    )
    return [*steps, described]


def _faults(pipeline: Pipeline, lacks_id: Column | None, bad_name: Column) -> list[tuple[Column, str]]:
    def fault(condition: Column, error_type: str, detail: str) -> None:
        found.append((condition, parked(INGESTION, error_type, detail)))

    found: list[tuple[Column, str]] = []
    if lacks_id is not None and (pipeline.id or pipeline.format != "json"):
        fault(lacks_id, "missing_id", f"It has no {', '.join(pipeline.id) or 'key'}.")
    if pipeline.event_name:
        unnamed = sql.coalesce("given_name", "own_name").isNull()
        fault(unnamed, "missing_event_name", f"It has no {pipeline.event_name}.")
    fault(
        bad_name,
        "invalid_event_name",
        f"Its name is empty, has a NUL or is over {LONGEST_NAME} long.",
    )
    for what, path in (("version", pipeline.version), ("time", pipeline.time)):
        given, unread = sql.col(f"given_{what}"), sql.col(f"row_{what}").isNull()
        if path:
            unclear = unread & given.rlike(versions.AMBIGUOUS) & sql.lit(not pipeline.time_format)
            fault(unclear, "ambiguous_time", f"{path} could be read in two ways. Set time_format.")
            fault(unread & given.isNotNull(), f"invalid_{what}", f"{path} is not a {what}.")
    if pipeline.version:
        fault(sql.col("row_version").isNull(), "missing_version", f"It has no {pipeline.version}.")
    return found

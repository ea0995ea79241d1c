"""Debezium's change events, with or without the `schema` and `payload` envelope."""

import base64
import re

from pyspark.sql import Column
from pyspark.sql import functions as sql

from tidegate.model.balance import DROPPED, INGESTION
from tidegate.pipeline import fields
from tidegate.pipeline.ingestion import mongodb
from tidegate.pipeline.ingestion.versions import ISO_TIME, counter, from_micros
from tidegate.pipeline.steps import Step, judging, setting
from tidegate.pipeline.wire import FIELD, VALUE, Verdict, parked

_UNAVAILABLE = "__debezium_unavailable_value"
_SPELLINGS = "|".join(map(re.escape, (_UNAVAILABLE, base64.b64encode(_UNAVAILABLE.encode()).decode())))
_UNCHANGED_TOAST = rf'{FIELD}[^{VALUE}]*+{VALUE}\[?"(?:{_SPELLINGS})"\]?(?={FIELD}|\z)'
_SCHEMA = """fields array<struct<field: string,
    fields: array<struct<field: string, name: string, parameters: map<string, string>>>>>"""
_OWN_SCALE = r'^\{\s*"scale"\s*:\s*(-?\d{1,4})\s*,\s*"value"\s*:\s*"([\w+/=]*)"\s*\}\z'
_MICROS_IN = {
    "io.debezium.time.Timestamp": 1000,
    "org.apache.kafka.connect.data.Timestamp": 1000,
    "io.debezium.time.MicroTimestamp": 1,
}
_DATES = ("io.debezium.time.Date", "org.apache.kafka.connect.data.Date")
_UNREADABLE = "!"  # no JSON value starts so


def steps() -> list[Step]:
    envelope, source, op = sql.col("envelope"), sql.col("source"), sql.col("op")
    row, image = sql.col("row"), sql.col("image")
    description = fields.split(fields.token(envelope, "updateDescription"))
    delta = fields.bind(
        description, lambda own: mongodb.patch(own, _embedded(fields.token(own, "updatedFields")))
    )
    in_mongodb = fields.token(source, "connector").eqNullSafe('"mongodb"')
    mongodb_id = fields.entry("_id", mongodb.plain(fields.text(fields.token(sql.col("key_fields"), "id"))))
    mongodb_key = fields.bind(fields.as_object(mongodb_id), fields.parse)
    partial = sql.col("by_path") | (row.contains('"__debezium') | row.contains('"X19k')) & row.rlike(
        _UNCHANGED_TOAST
    )
    key = sql.col("key").cast("string")
    return [
        setting(
            envelope=_payload(sql.col("fields")),
            schema=fields.token(sql.col("fields"), "schema"),
            key_fields=fields.bind(sql.when(sql.is_valid_utf8(key), fields.parse(key)), _payload),
            emptied=fields.token(sql.col("fields"), "payload").eqNullSafe("null"),
        ),
        setting(
            op=fields.text(fields.token(envelope, "op")),
            source=fields.split(fields.token(envelope, "source")),
        ),
        setting(
            image=sql.when(op == "d", fields.token(envelope, "before")).otherwise(
                fields.token(envelope, "after")
            ),
            key_fields=sql.when(in_mongodb, mongodb_key).otherwise(sql.col("key_fields")),
        ),
        setting(row=sql.when(image.startswith('"'), _embedded(image)).otherwise(_typed(fields.split(image)))),
        setting(
            by_path=row.isNull() & (op == "u"),
            row=sql.coalesce(
                row,
                sql.when(op == "d", sql.coalesce("key_fields", sql.lit(""))),
                sql.when(op == "u", sql.concat(sql.coalesce("key_fields", sql.lit("")), delta)),
            ),
        ),
        setting(
            operation=sql.when(op == "d", "delete").when(partial, "patch").otherwise("upsert"),
            fields=sql.when(partial, sql.regexp_replace(row, _UNCHANGED_TOAST, "")).otherwise(row),
            own_id=sql.coalesce(_values(sql.col("key_fields")), sql.when(in_mongodb, _text(row, "_id"))),
            own_name=sql.coalesce(_text(source, "table"), _text(source, "collection")),
            own_version=_log_position(source, op),
            own_time=from_micros(
                sql.try_multiply(sql.nullif(_integer(source, "ts_ms"), sql.lit(0)), sql.lit(1000))
            ),
            verdict=_verdict(envelope, op, row),
        ),
    ]


def _verdict(envelope: Column, op: Column, row: Column) -> Column:
    heartbeat = envelope.rlike(rf"^{FIELD}ts_ms{VALUE}\d+\z")
    of_no_row = heartbeat | op.eqNullSafe("m") | op.isNull() & fields.token(envelope, "ddl").isNotNull()
    return judging(
        (sql.col("emptied"), str(Verdict(DROPPED, INGESTION, detail="tombstone"))),
        (of_no_row, str(Verdict(DROPPED, INGESTION, detail="not a change of data"))),
        (
            ~op.isin("c", "r", "u", "d"),
            parked(INGESTION, "unsupported_operation", "It is not about one row."),
        ),
        (
            op.isNull() | row.isNull(),
            parked(INGESTION, "invalid_envelope", "It is not a Debezium change event."),
        ),
        (
            row.contains(VALUE + _UNREADABLE) & (op != "d"),
            parked(INGESTION, "invalid_decimal", "A decimal is not base64, or has over 37 digits."),
        ),
    )


def _payload(outer: Column) -> Column:
    return sql.coalesce(fields.split(fields.token(outer, "payload")), outer)


def _text(own: Column, name: str) -> Column:
    return fields.text(fields.token(own, name))


def _integer(own: Column, name: str) -> Column:
    return sql.btrim(fields.token(own, name), sql.lit('"')).try_cast("bigint")


def _embedded(string: Column) -> Column:
    """MongoDB's documents come as strings of Extended JSON."""
    return fields.bind(mongodb.plain(fields.text(string)), fields.parse)


def _values(key: Column) -> Column:
    """The id that naming the key's fields would give."""
    texts = fields.entries(key, lambda _, token: fields.text(token))
    return fields.bind(
        texts, lambda own: sql.when(sql.size(own) == 1, own[0]).when(sql.size(own) > 1, sql.to_json(own))
    )


def _log_position(source: Column, op: Column) -> Column:
    def joined(*parts: Column) -> Column:
        return sql.concat(*(each for part in parts for each in (sql.lit("-"), counter(part)))).substr(2, 999)

    def or_zero(name: str) -> Column:
        return sql.coalesce(_integer(source, name), sql.lit(0))

    # A change's own LSN orders it only within its transaction. `sequence` starts with the commit before.
    last_commit = sql.regexp_extract(fields.token(source, "sequence"), r'^"\[\\"(\d+)', 1).try_cast("bigint")
    lsn = _integer(source, "lsn")
    binlog = sql.regexp_extract(fields.token(source, "file"), r'(\d+)"\z', 1).try_cast("bigint")
    hexadecimal = [
        sql.btrim(fields.token(source, name), sql.lit('"')) for name in ("commit_lsn", "change_lsn")
    ]
    return sql.coalesce(
        joined(sql.coalesce(last_commit, lsn), sql.when(op == "r", 0).otherwise(lsn)),  # PostgreSQL
        joined(binlog, _integer(source, "pos"), or_zero("row")),  # MySQL
        joined(
            sql.coalesce(_integer(source, "commit_scn"), _integer(source, "scn")), or_zero("scn")
        ),  # Oracle
        sql.when(  # SQL Server
            hexadecimal[0] != "null",
            sql.concat_ws(
                "-",
                hexadecimal[0],
                sql.nullif(hexadecimal[1], sql.lit("null")),
                counter(or_zero("event_serial_no")),
            ),
        ),
        sql.when(
            ~sql.coalesce(hexadecimal[0] == "null", sql.lit(False)),
            joined(_integer(source, "ts_ms"), or_zero("ord")),
        ),
    )


def _typed(row: Column) -> Column:
    """Decimals, dates and times, which JSON carries as base64 and bare numbers."""
    schema = sql.col("schema")
    has_types = schema.contains("Decimal") | schema.contains(".time.") | schema.contains("connect.data.")
    after = sql.filter(sql.from_json(schema, _SCHEMA)["fields"], lambda each: each["field"] == "after")
    declared = sql.when(has_types, sql.get(after, 0)["fields"])

    def retyped(own: Column, types: Column) -> Column:
        def change(name: Column, token: Column) -> Column:
            found = sql.get(sql.filter(types, lambda each: each["field"] == name), 0)
            return fields.entry(
                name, sql.coalesce(fields.bind(found, lambda kind: _by_type(token, kind)), token)
            )

        worthwhile = types.isNotNull() | own.contains('"scale"')
        return sql.when(own.isNotNull() & worthwhile, fields.each_field(own, change)).otherwise(own)

    return fields.bind(row, lambda own: fields.bind(declared, lambda types: retyped(own, types)))


def _by_type(token: Column, declared: Column) -> Column:
    """Null for a value that stays as it is."""
    name, number, content = declared["name"], token.try_cast("bigint"), sql.btrim(token, sql.lit('"'))
    scale = sql.try_element_at(declared["parameters"], sql.lit("scale")).try_cast("int")
    unit = sql.try_element_at(
        sql.create_map(*(sql.lit(each) for pair in _MICROS_IN.items() for each in pair)), name
    )
    own_scale, own_value = (sql.regexp_extract(token, _OWN_SCALE, group) for group in (1, 2))
    day = from_micros(sql.try_multiply(number, sql.lit(86_400_000_000))).cast("date")
    return (
        sql.when(token.rlike(_OWN_SCALE), _decimal(own_value, own_scale.cast("int")))
        .when(content.rlike(f"^(?:{_SPELLINGS})"), None)
        .when(name.endswith(".Decimal") & token.startswith('"'), _decimal(content, scale))
        .when(name.endswith(".Decimal") & token.rlike(r"^[-\d]"), fields.tagged("numberDecimal", token))
        .when(name.isin(*_DATES), fields.tagged("date", day))
        .when(name.endswith(".ZonedTimestamp") & content.rlike(ISO_TIME), fields.tagged("date", content))
        .otherwise(fields.tagged_time(from_micros(sql.try_multiply(number, unit))))
    )


def _decimal(encoded: Column, scale: Column) -> Column:
    """From the base64 of a signed, big-endian integer."""

    def unscaled(octets: Column) -> Column:
        def append(total: Column, index: Column) -> Column:
            octet = sql.conv(sql.substring(octets, index * 2 - 1, 2), 16, 10).cast("int")
            signed = sql.when((index == 1) & (octet > 127), octet - 256).otherwise(octet)
            return sql.try_add(sql.try_multiply(total, sql.lit(256)), signed).try_cast("decimal(38, 0)")

        indexes = sql.sequence(sql.lit(1), (sql.length(octets) / 2).cast("int"))
        return sql.when(octets != "", sql.aggregate(indexes, sql.lit(0).cast("decimal(38, 0)"), append))

    def written(number: Column) -> Column:
        digits = sql.abs(number).cast("string")
        padded = sql.lpad(digits, sql.greatest(sql.length(digits), scale + 1), "0")
        pointed = sql.concat(
            sql.left(padded, sql.length(padded) - scale), sql.lit("."), sql.right(padded, scale)
        )
        plain = (
            sql.when(scale > 0, pointed)
            .when(scale == 0, digits)
            .otherwise(sql.concat(digits, sql.lit("e"), (-scale).cast("string")))
        )
        return fields.tagged("numberDecimal", sql.concat(sql.when(number < 0, "-").otherwise(""), plain))

    number = fields.bind(sql.hex(sql.try_to_binary(encoded, sql.lit("base64"))), unscaled)
    return sql.coalesce(fields.bind(number, written), sql.lit(_UNREADABLE))

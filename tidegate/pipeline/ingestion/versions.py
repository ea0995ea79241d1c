"""Numbers and times as text that sorts. A time is its epoch milliseconds, so the two can be mixed."""

import re

from pyspark.sql import Column
from pyspark.sql import functions as sql

from tidegate.model.pipelines import EPOCH_UNITS, TIME_DIRECTIVES
from tidegate.pipeline.fields import bind

# Spark's cast alone would take `now`, or a bare year.
ISO_TIME = r"^\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,9})?)?(?:Z| ?[+-]\d\d(?::?\d\d)?)?)?\z"
AMBIGUOUS = r"^(?:\d{1,2}[/.-]\d{1,2}[/.-]\d{2,4}\b|\d{1,11}\z)"
_NUMBER = r"^\d{1,99}(?:\.\d+)?\z"
_LAST_MICROSECOND = 253_402_300_799_999_999


def counter(digits: Column) -> Column:
    """Its length comes first, so that 9 sorts before 10."""
    plain = sql.ltrim(digits.cast("string"), sql.lit("0"))
    return bind(
        plain, lambda own: sql.concat(sql.lpad(sql.length(own).cast("string"), 2, "0"), sql.lit(":"), own)
    )


def _number(text: Column) -> Column:
    fraction = sql.rtrim(sql.rtrim(sql.regexp_extract(text, r"\.\d+", 0), sql.lit("0")), sql.lit("."))
    return sql.concat(
        counter(sql.substring_index(text, ".", 1)), sql.when(text.contains("."), fraction).otherwise("")
    )


def sortable(text: Column, time_format: str | None) -> Column:
    """Null if it is neither a number nor a time, or is below zero."""

    def of_time(micros: Column) -> Column:
        nanos = sql.regexp_extract(text, r":\d\d\.\d{6}(\d+)", 1)
        fraction = sql.lpad((micros % 1000).cast("string"), 3, "0")
        milliseconds = sql.call_function("div", micros, sql.lit(1000)).cast("string")
        return sql.when(micros >= 0, bind(sql.concat(milliseconds, sql.lit("."), fraction, nanos), _number))

    as_time = bind(sql.unix_micros(instant(text, time_format)), of_time)
    as_number = sql.when(text.rlike(_NUMBER), _number(text))
    return sql.coalesce(as_time, as_number) if time_format else sql.coalesce(as_number, as_time)


def instant(text: Column, time_format: str | None) -> Column:
    """With no zone it is UTC. A bare number is milliseconds, unless it is small enough to be seconds."""
    unit = EPOCH_UNITS.get(time_format or "")
    is_epoch = text.rlike(r"^-?\d{1,18}(?:\.\d{1,9})?\z" if unit else r"^\d{12,15}\z")
    micros = sql.when(is_epoch, text.cast("decimal(27, 9)") * (unit or 1000))
    readings = [from_micros(micros), sql.when(text.rlike(ISO_TIME), text.try_cast("timestamp"))]
    if time_format and not unit:
        readings.insert(0, sql.try_to_timestamp(text, sql.lit(_spark_pattern(time_format))))
    return sql.coalesce(*readings)


def from_micros(micros: Column) -> Column:
    """Null outside the years 1 to 9999."""
    in_range = micros.between(-62_135_596_800_000_000, _LAST_MICROSECOND)
    return sql.when(in_range, sql.timestamp_micros(micros.cast("bigint")))


def _spark_pattern(time_format: str) -> str:
    parts = filter(None, re.split("(%.)", time_format))
    return "".join(TIME_DIRECTIVES.get(part) or "'" + part.replace("'", "''") + "'" for part in parts)

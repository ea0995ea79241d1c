"""The JVM's part of the mapping: flattening, and setting a partial update's paths apart."""

import re

from pyspark.sql import Column
from pyspark.sql import functions as sql

from tidegate import exact_json
from tidegate.destinations.merging import FROM, UNSET
from tidegate.model.pipelines import Pipeline
from tidegate.pipeline import fields
from tidegate.pipeline.steps import Step, setting
from tidegate.pipeline.wire import FIELD, VALUE

FLATTENED_LEVELS = 8


def shaping(pipeline: Pipeline) -> list[Step]:
    own, is_patch = sql.col("fields"), sql.col("operation") == "patch"
    steps = [setting(fields=_flattened(own, is_patch))] if pipeline.flatten else []
    if pipeline.format == "json":
        return [*steps, setting(patch=sql.lit(None).cast("string"))]
    columns = sql.when(is_patch & sql.col("by_path"), _by_column(own, pipeline.flatten)).otherwise(own)
    return [*steps, setting(patch=sql.when(is_patch, fields.as_object(own)), fields=columns)]


def _flattened(own: Column, is_patch: Column) -> Column:
    def opened(name: Column, token: Column) -> Column:
        inner = sql.replace(
            fields.split(token), sql.lit(FIELD), sql.concat(sql.lit(FIELD), name, sql.lit("."))
        )
        # An object that a patch replaces must lose the fields that it no longer has.
        cleared = sql.when(is_patch, fields.entry(name, sql.lit("null"))).otherwise("")
        is_object = token.rlike(r'^\{\s*"') & ~fields.is_tagged(token) & (token != exact_json.dumps(UNSET))
        return sql.when(is_object, sql.concat(cleared, inner)).otherwise(fields.entry(name, token))

    def one_level(so_far: Column, _: Column) -> Column:
        return sql.when(so_far.contains(VALUE + "{"), fields.each_field(so_far, opened)).otherwise(so_far)

    return sql.aggregate(sql.sequence(sql.lit(1), sql.lit(FLATTENED_LEVELS)), own, one_level)


def _by_column(own: Column, flatten: bool) -> Column:
    """A path into a JSON column stands for that column, so that the table has it. `patch` says the rest."""
    inward = rf"\.(?:{re.escape(FROM)})?\d+(?=[.{VALUE}])" if flatten else r"\."
    rooted = sql.regexp_replace(own, rf"{FIELD}([^{VALUE}]*?){inward}[^{FIELD}]*+", f"{FIELD}$1{VALUE}{{}}")
    cleared = sql.replace(rooted, sql.lit(VALUE + exact_json.dumps(UNSET)), sql.lit(f"{VALUE}null"))
    return sql.array_join(sql.array_distinct(sql.split(cleared, FIELD)), FIELD)

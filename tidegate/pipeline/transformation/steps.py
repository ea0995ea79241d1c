"""The stage is a list of steps. Every event goes through every step, and none is ever filtered out."""

from collections.abc import Callable, Iterable

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as sql

Step = Callable[[DataFrame], DataFrame]


def setting(**columns: Column) -> Step:
    """The columns are built once and serve every batch, as building them takes many calls to the JVM."""
    return lambda events: events.withColumns(columns)


def judging(*cases: tuple[Column, str]) -> Column:
    """The first verdict that an event gets is the one that counts."""
    return sql.coalesce(sql.col("verdict"), *(sql.when(condition, verdict) for condition, verdict in cases))


def through(steps: Iterable[Step], events: DataFrame) -> DataFrame:
    for step in steps:
        events = step(events)
    return events

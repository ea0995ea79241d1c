"""Options that say where a load trace is, and how to read it."""

from pathlib import Path
from typing import Annotated, Any

import typer


def _option(flag: str, metavar: str, description: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=description)


TraceFile = Annotated[
    Path | None,
    typer.Argument(
        metavar="[TRACE]", help="A CSV, TSV or JSON file of load over time. Or use --prometheus or --kafka."
    ),
]
TimeColumn = Annotated[
    str | None, _option("--time-column", "NAME", "The column of times, by name or by number from 1.")
]
ValueColumn = Annotated[
    str | None,
    _option(
        "--value-column",
        "NAME",
        "The column of values. A,B or 'all' for a column per tenant. 'none' if each row is one event.",
    ),
]
TenantColumn = Annotated[
    str | None, _option("--tenant-column", "NAME", "The column of tenants. 'none' adds them all up.")
]
Values = Annotated[
    str | None,
    _option(
        "--values",
        "KIND",
        "counts (events in each row), rates (per second) or totals (running). "
        "By default counts for a file, and rates for Prometheus.",
    ),
]
Step = Annotated[
    str | None,
    _option("--step", "DURATION", "The time that one value covers. By default it is found from the times."),
]
TimeFormat = Annotated[
    str | None,
    _option(
        "--time-format",
        "FORMAT",
        "dmy, mdy, ymd or a strptime pattern. For numbers: s, ms, us, ns, m, h, d or excel.",
    ),
]
TimeZone = Annotated[
    str | None,
    _option("--time-zone", "ZONE", "The zone of times that name none, such as Europe/Paris. By default UTC."),
]
Decimal = Annotated[
    str | None, _option("--decimal", "MARK", "point or comma, where 1.234 or 1,234 could mean either.")
]
Gaps = Annotated[
    str | None, _option("--gaps", "FILL", "What a missing value is: zero (the default), hold or interpolate.")
]
Prometheus = Annotated[
    str | None, _option("--prometheus", "URL", "Read the trace from this Prometheus. Needs --query.")
]
Query = Annotated[
    str | None,
    _option("--query", "PROMQL", "A query that gives events a second. Each series is a tenant."),
]
Kafka = Annotated[
    str | None,
    _option("--kafka", "HOST:PORT", "Read the trace from the timestamps in these brokers. Needs --topic."),
]
Topics = Annotated[
    list[str] | None,
    _option("--topic", "NAME", "A topic, or a pattern such as 'orders.*'. Can be repeated."),
]
Group = Annotated[
    str | None, _option("--group", "NAME", "With --kafka: take the assignor from this consumer group.")
]
Properties = Annotated[
    Path | None, _option("--properties", "FILE", "A Kafka client.properties, for TLS and logins.")
]
Since = Annotated[
    str | None,
    _option(
        "--since", "WHEN", "Start at this time, or this long ago. By default 7d for Prometheus and Kafka."
    ),
]
Until = Annotated[str | None, _option("--until", "WHEN", "End at this time, or this long ago.")]

"""Where a load trace comes from, and the one way to read it."""

import csv
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import numpy as np

from coordinator.traces.load_trace import ALL, LoadTrace
from tidegate.errors import InputError
from tidegate.files import read_text
from tidegate.model.units import say_count, say_duration, say_number, write_duration


@dataclass(frozen=True)
class TraceSource:
    file: Path | None = None
    time_column: str | None = None
    value_column: str | None = None
    tenant_column: str | None = None
    values: str | None = None
    step: str | None = None
    time_format: str | None = None
    time_zone: str | None = None
    decimal: str | None = None
    gaps: str | None = None
    prometheus: str | None = None
    query: str | None = None
    kafka: str | None = None
    topics: tuple[str, ...] = ()
    properties: Path | None = None
    since: str | None = None
    until: str | None = None


def read_trace(source: TraceSource) -> LoadTrace:
    if source.file is None:
        raise InputError("Give a trace file.")
    rows = list(csv.DictReader(read_text(source.file, 2**26).splitlines()))
    times = np.array([int(datetime.fromisoformat(row["timestamp"]).timestamp()) for row in rows])
    start, step = int(times.min()), int(np.diff(np.unique(times)).min())
    length = (int(times.max()) - start) // step + 1
    series = {name: np.zeros(length) for name in sorted({row.get("tenant", ALL) for row in rows})}
    for row, time in zip(rows, times, strict=True):
        series[row.get("tenant", ALL)][(time - start) // step] += float(row["events"])
    return LoadTrace(start, step, series, len(rows))


def describe(trace: LoadTrace) -> str:
    return (
        f"Read {say_count(trace.rows, 'row')}: {say_duration(trace.seconds)} in steps of "
        f"{write_duration(trace.step)}, {say_number(trace.events)} events."
    )

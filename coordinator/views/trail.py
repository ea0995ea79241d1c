"""One event's trail, as a table."""

from collections.abc import Sequence
from pathlib import Path

from rich.console import RenderableType

from coordinator.views.text import printable, table
from tidegate.model.trace import Trace
from tidegate.model.units import write_time


def trail_view(event_id: str, trail: Sequence[Trace], directory: Path) -> RenderableType:
    if not trail:
        if directory.is_dir():
            return printable(f"No trace of '{event_id}' in {directory}. It may still be waiting in Kafka.")
        return printable(f"There are no traces in {directory}. Name the node's home with --home.")
    rows = (
        [
            write_time(trace.time),
            trace.stage,
            trace.outcome + (f" ({why})" if (why := _why(trace)) else ""),
            f"{trace.topic}:{trace.partition}:{trace.offset}",
            trace.virtual_cluster,
            trace.node,
        ]
        for trace in trail
    )
    return table(("TIME", "STAGE", "OUTCOME", "POSITION", "VIRTUAL CLUSTER", "NODE"), rows)


def _why(trace: Trace) -> str | None:
    return trace.error_type if trace.outcome == "parked" else trace.detail or trace.error_type

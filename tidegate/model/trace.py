"""One record of an event at one stage. It never holds the payload."""

from collections.abc import Sequence
from dataclasses import dataclass

from tidegate.model.codec import Time

TRACE_FORMAT = 1


@dataclass(frozen=True, slots=True, kw_only=True)
class Trace:
    id: str
    tenant: str | None
    virtual_cluster: str
    stage: str
    outcome: str
    error_type: str | None = None
    """The class of the error alone, as its text could quote the payload."""
    attempt: int = 1
    node: str
    topic: str
    partition: int
    offset: int
    time: Time


def unsettled(trail: Sequence[Trace]) -> list[Trace]:
    """The latest trace of each event that is still parked or failing."""
    latest = {(trace.topic, trace.partition, trace.offset): trace for trace in trail}
    return [trace for trace in latest.values() if trace.outcome in ("parked", "failed")]

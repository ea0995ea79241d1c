"""One record of an event at one stage. It never holds the payload."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from tidegate.model.balance import DISCARDED, STAGES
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
    pipeline: str | None = None
    event_name: str | None = None
    detail: str | None = None
    """The rule that dropped it, the file that it is parked in, or who discarded it."""


def unsettled(trail: Sequence[Trace]) -> list[Trace]:
    """The latest trace of each event that is still parked or failing."""
    latest = {(trace.topic, trace.partition, trace.offset): trace for trace in trail}
    return [trace for trace in latest.values() if trace.outcome in ("parked", "failed")]


def with_passed_stages(trail: Sequence[Trace]) -> list[Trace]:
    """A pipeline stores only where an attempt ended, since that says which stages it passed."""
    full = []
    for trace in trail:
        if trace.pipeline and trace.outcome != DISCARDED:
            passed = replace(trace, outcome="passed", error_type=None, detail=None)
            full += [replace(passed, stage=stage) for stage in STAGES[: STAGES.index(trace.stage)]]
        full.append(trace)
    return full


def with_discards(trail: Sequence[Trace], discards: Mapping[str, tuple[float, str]]) -> list[Trace]:
    """A discard marks whole files in the ledger, each with its time and author, and writes no traces."""
    added = [
        replace(trace, outcome=DISCARDED, time=found[0], detail=f"by {found[1]}")
        for trace in unsettled(trail)
        if (found := discards.get(trace.detail or ""))
    ]
    return sorted((*trail, *added), key=lambda trace: trace.time)

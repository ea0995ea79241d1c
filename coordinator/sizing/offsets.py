"""One partition's offsets, read round after round: its lag, delay and rates."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from tidegate.model.reading import PartitionReading

MOST_MARKS = 64
RATE_MEMORY = 120.0  # seconds


class Mark(NamedTuple):
    time: float
    total: float


Marks = tuple[float, ...]
"""Times, each followed by where the partition's end stood then. Pairs would keep the collector busy."""


@dataclass(slots=True)
class Track:
    """What is known of one partition. It is never changed, though freezing it would slow a large region."""

    seen: PartitionReading
    committed: int
    """The commit, or else where the group would start."""
    position: int
    """The next offset to handle: past what retention removed, and past markers that nobody will commit."""
    end: int
    waiting: int
    marks: Marks
    """From when the end passed `position` until now."""
    delay: float | None
    anchored: bool
    """Whether `committed` is a place that the group must not lose."""
    age: float = 0.0
    """For how long it has been watched. The figures below need a second reading."""
    arriving: float = 0.0
    handling: float = 0.0
    mean_arriving: float = 0.0
    mean_handling: float = 0.0
    mean_expiring: float = 0.0
    behind: int = 0
    """How many commits in a row fell short of events that were already there a round before."""
    stalled: float = 0.0
    """For how long events have waited on a running consumer with no commit."""
    commit_gap: float = 0.0
    """How long its latest commit took to come."""
    rewound: int = 0
    lost: int = 0

    @property
    def time(self) -> float:
        return self.marks[-2]

    @property
    def name(self) -> str:
        where = f"{self.seen.topic}:{self.seen.partition}"
        return f"{where} (tenant {self.seen.tenant})" if self.seen.tenant else where


class Context(NamedTuple):
    now: float
    consuming: bool
    """Whether any consumer runs."""
    starts_at_latest: bool = False
    marker_patience: float = 30.0
    """How long a lag of 1 must outlast a running consumer to be taken for a transaction marker."""


def weight(elapsed: float, memory: float, age: float) -> float:
    """A new sample's share of a running mean. While the mean is young, it is a plain average."""
    return max(-math.expm1(-elapsed / memory), elapsed / age)


def advance(before: Track | None, seen: PartitionReading, end: int, context: Context) -> Track:
    """It runs for every partition in every round, so it compares where `min` and `max` would read better."""
    commit = seen.committed if seen.committed is not None and seen.committed >= 0 else None
    if before is None or end < before.end:
        # An end that went back belongs to a topic that was made again. Its old commit says nothing.
        return _first(
            seen, end, None if before and commit and commit > end else commit, context, before is None
        )
    elapsed = context.now - before.marks[-2]
    if elapsed <= 0:
        return before

    start, was_at, last_end = seen.start or 0, before.position, before.end
    committed = commit if commit is not None else before.committed if before.anchored else start
    reached = committed if committed < end else end
    moved = reached - (before.committed if before.committed < last_end else last_end)
    stalled = before.stalled + elapsed if not moved and before.waiting and context.consuming else 0.0
    position = was_at if moved >= 0 and was_at > reached else reached
    if position < start:
        position = min(start, end)
    only_a_marker = stalled >= context.marker_patience and end == last_end == position + 1
    if seen.has_records is False or (only_a_marker and seen.has_records is None):
        position = end

    arriving = (end - last_end) / elapsed
    handling = (reached - was_at) / elapsed if commit is not None and reached > was_at else 0.0
    expired = start - (before.seen.start or 0)
    share = _rate_weight(elapsed, before.age)
    marks = _trimmed(before.marks, context.now, end, position)
    return Track(
        seen,
        committed,
        position,
        end,
        end - position,
        marks,
        _delay(marks, position) if position < end else 0.0,
        before.anchored or commit is not None,
        before.age + elapsed,
        arriving,
        handling,
        before.mean_arriving + (arriving - before.mean_arriving) * share,
        before.mean_handling + (handling - before.mean_handling) * share,
        before.mean_expiring + ((expired / elapsed if expired > 0 else 0.0) - before.mean_expiring) * share,
        before.behind + (moved != 0) if position < last_end else 0,
        stalled if position < end else 0.0,
        before.stalled + elapsed if moved > 0 else before.commit_gap,
        -moved if moved < 0 else 0,
        start - committed if start > committed else 0,
    )


@lru_cache(maxsize=16)
def _rate_weight(elapsed: float, age: float) -> float:
    return weight(elapsed, RATE_MEMORY, age + elapsed)


def _first(seen: PartitionReading, end: int, commit: int | None, context: Context, unseen: bool) -> Track:
    at_end, start = context.starts_at_latest and unseen, seen.start or 0
    committed = commit if commit is not None else end if at_end else start
    position = end if seen.has_records is False else min(max(committed, start), end)
    marks, delay = (context.now, end), None if position < end else 0.0
    anchored, lost = commit is not None or at_end, max(start - committed, 0)
    return Track(seen, committed, position, end, end - position, marks, delay, anchored, lost=lost)


def _trimmed(marks: Marks, now: float, end: int, position: int) -> Marks:
    if end <= position:
        return now, end
    passed, last = 0, len(marks) - 2
    while passed < last and marks[passed + 3] <= position:
        passed += 2
    if last - passed < 2 * (MOST_MARKS - 1):
        return marks[passed:] + (now, end)  # noqa: RUF005 - unpacking is slower
    return *(each for at in range(passed, last + 1, 4) for each in marks[at : at + 2]), now, end


def _delay(marks: Marks, position: int) -> float:
    """The time since the end passed the position, taking events to arrive evenly between readings."""
    began, first, now = marks[0], marks[1], marks[-2]
    # A backlog from before the first reading is dated by the pace since.
    ended, later = marks[2:4] if first <= position else marks[-2:]
    return (
        now - began - ((position + 1 - first) / (later - first) * (ended - began) if later > first else 0.0)
    )

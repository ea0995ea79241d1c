"""One partition's offsets, read round after round: its lag, delay and rates."""

import math
from typing import NamedTuple

from tidegate.model.reading import PartitionReading

MOST_MARKS = 64
RATE_MEMORY = 120.0  # seconds


class Mark(NamedTuple):
    time: float
    total: float


class Track(NamedTuple):
    """What is known of one partition."""

    seen: PartitionReading
    committed: int
    """The commit, or else where the group would start."""
    position: int
    """The next offset to handle: past what retention removed, and past markers that nobody will commit."""
    marks: tuple[Mark, ...]
    """Where the end stood at earlier readings, back to when it passed `position`."""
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

    @property
    def end(self) -> int:
        return int(self.marks[-1].total)

    @property
    def lag(self) -> int:
        return max(self.end - max(self.committed, self.seen.start or 0), 0)

    @property
    def waiting(self) -> int:
        return self.end - self.position

    @property
    def lost(self) -> int:
        return max((self.seen.start or 0) - self.committed, 0)

    @property
    def name(self) -> str:
        where = f"{self.seen.topic}:{self.seen.partition}"
        return f"{where} (tenant {self.seen.tenant})" if self.seen.tenant else where

    def delay(self) -> float | None:
        """The time since the end passed the position, taking events to arrive evenly between readings."""
        first, last = self.marks[0], self.marks[-1]
        if self.position >= last.total:
            return 0.0
        if len(self.marks) == 1:
            return None
        # A backlog from before the first reading is dated by the pace since.
        later = self.marks[1] if first.total <= self.position else last
        if later.total == first.total:
            return last.time - first.time
        share = (self.position + 1 - first.total) / (later.total - first.total)
        return last.time - (first.time + share * (later.time - first.time))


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
    commit = seen.committed if seen.committed is not None and seen.committed >= 0 else None
    if before is None or end < before.end:
        # An end that went back belongs to a topic that was made again. Its old commit says nothing.
        return _first(
            seen, end, None if before and commit and commit > end else commit, context, before is None
        )
    elapsed = context.now - before.marks[-1].time
    if elapsed <= 0:
        return before

    committed = commit if commit is not None else before.committed if before.anchored else seen.start or 0
    moved = min(committed, end) - min(before.committed, before.end)
    stalled = before.stalled + elapsed if before.waiting and not moved and context.consuming else 0.0
    position = min(max(committed, seen.start or 0, before.position if moved >= 0 else 0), end)
    if end - position == 1 and seen.has_records is None and stalled >= context.marker_patience:
        position = end if end == before.end else position
    if seen.has_records is False:
        position = end

    arriving = (end - before.end) / elapsed
    handling = max(min(committed, end) - before.position, 0) / elapsed if commit is not None else 0.0
    expiring = max((seen.start or 0) - (before.seen.start or 0), 0) / elapsed
    share = weight(elapsed, RATE_MEMORY, before.age + elapsed)
    fell_short = position < before.end
    return Track(
        seen,
        committed,
        position,
        _trimmed((*before.marks, Mark(context.now, end)), position),
        before.anchored or commit is not None,
        before.age + elapsed,
        arriving,
        handling,
        before.mean_arriving + (arriving - before.mean_arriving) * share,
        before.mean_handling + (handling - before.mean_handling) * share,
        before.mean_expiring + (expiring - before.mean_expiring) * share,
        (before.behind + bool(moved)) * fell_short,
        stalled if position < end else 0.0,
        before.stalled + elapsed if moved > 0 else before.commit_gap,
        max(-moved, 0),
    )


def _first(seen: PartitionReading, end: int, commit: int | None, context: Context, unseen: bool) -> Track:
    at_end = context.starts_at_latest and unseen
    committed = commit if commit is not None else end if at_end else seen.start or 0
    position = end if seen.has_records is False else min(max(committed, seen.start or 0), end)
    return Track(seen, committed, position, (Mark(context.now, end),), commit is not None or at_end)


def _trimmed(marks: tuple[Mark, ...], position: int) -> tuple[Mark, ...]:
    passed = 0
    while passed + 1 < len(marks) and marks[passed + 1].total <= position:
        passed += 1
    marks = marks[passed:]
    return (*marks[:-1:2], marks[-1]) if len(marks) > MOST_MARKS else marks

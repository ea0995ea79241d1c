"""From offsets, read round after round, to lag, delay and rates."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tidegate.model.reading import PartitionReading

MOST_MARKS = 64
Partition = tuple[str, int]


class Mark(NamedTuple):
    time: float
    end: int


class Track(NamedTuple):
    """What is remembered of one partition."""

    position: int
    """The next offset to handle."""
    marks: tuple[Mark, ...]
    """Where the end stood at earlier readings, back to when it passed `position`."""
    behind: bool = False
    """Whether the latest commit fell short of events that were already there a round before."""


@dataclass(frozen=True, slots=True)
class Flow:
    """One virtual cluster's traffic in one round, over the partitions that could be read."""

    lag: int
    lost: int
    delay: float | None
    arrival_rate: float | None
    handled_rate: float | None
    saturated: bool
    """Whether every partition with traffic had work waiting throughout."""
    partitions: int
    unreadable: tuple[Partition, ...]


def follow(
    tracks: Mapping[Partition, Track], partitions: Sequence[PartitionReading], now: float
) -> tuple[dict[Partition, Track], Flow]:
    updated: dict[Partition, Track] = {}
    unreadable = []
    lag = lost = 0
    delays, arrivals, handled, behind = [], [], [], []
    for seen in partitions:
        key = (seen.topic, seen.partition)
        before = tracks.get(key)
        if seen.end is None:
            unreadable.append(key)
            if before:
                updated[key] = before
            continue
        if before and seen.end < before.marks[-1].end:
            before = None  # the topic was made again, so its past says nothing
        committed = _committed(seen, before)
        position = min(max(committed, seen.start or 0), seen.end)
        track = updated[key] = _advance(before, position, Mark(now, seen.end))
        lag += seen.end - position
        lost += max((seen.start or 0) - committed, 0)
        delays.append(_delay(track))
        if before and (elapsed := now - before.marks[-1].time) > 0:
            arrivals.append((seen.end - before.marks[-1].end) / elapsed)
            handled.append(max(min(committed, seen.end) - before.position, 0) / elapsed)
            if arrivals[-1] or handled[-1] or position < seen.end:
                behind.append(before.behind and track.behind)
    known_delays = [delay for delay in delays if delay is not None]
    measured = bool(arrivals) or not partitions
    return updated, Flow(
        lag=lag,
        lost=lost,
        delay=max(known_delays, default=0.0) if len(known_delays) == len(delays) else None,
        arrival_rate=sum(arrivals) if measured else None,
        handled_rate=sum(handled) if measured else None,
        saturated=bool(behind) and all(behind),
        partitions=len(partitions),
        unreadable=tuple(unreadable),
    )


def _committed(seen: PartitionReading, before: Track | None) -> int:
    """A group with no commit is where it was last seen, or else starts at the earliest offset."""
    if seen.committed is not None and seen.committed >= 0:
        return seen.committed
    return before.position if before else seen.start or 0


def _advance(before: Track | None, position: int, mark: Mark) -> Track:
    if before is None:
        return Track(position, (mark,))
    marks = (*before.marks, mark)
    passed = sum(1 for earlier in marks if earlier.end <= position)
    marks = marks[max(passed - 1, 0) :]
    if len(marks) > MOST_MARKS:
        marks = (*marks[:-1:2], mark)
    moved = position != before.position
    return Track(position, marks, position < before.marks[-1].end if moved else before.behind)


def _delay(track: Track) -> float | None:
    """The time since the end passed the position, taking events to arrive evenly between readings."""
    first, last = track.marks[0], track.marks[-1]
    if track.position >= last.end:
        return 0.0
    if len(track.marks) == 1:
        return None
    # A backlog from before the first reading is dated by the pace since.
    later = track.marks[1] if first.end <= track.position else last
    if later.end == first.end:
        return last.time - first.time
    share = (track.position + 1 - first.end) / (later.end - first.end)
    return last.time - (first.time + share * (later.time - first.time))

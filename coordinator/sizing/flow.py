"""A virtual cluster's partitions taken together, with those set apart that more consumers cannot help."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from coordinator.sizing.offsets import Context, Track, advance
from tidegate.model.reading import PartitionReading

Partition = tuple[str, int]
STALL_GAPS = 2.5  # a commit this many times later than usual is not just slow
STUCK_AFTER = 60.0  # seconds
HOT_SKEW = 1.5  # times the mean partition


class Flow(NamedTuple):
    tracks: Sequence[Track]
    """Of the partitions that could be read."""
    unreadable: Sequence[PartitionReading]
    arriving: float | None
    handling: float | None
    saturated: bool
    """Whether every partition with traffic had work waiting throughout."""
    active: int
    """Partitions with traffic."""
    lag: int
    waiting: int
    delay: float | None

    @property
    def partitions(self) -> int:
        return len(self.tracks) + len(self.unreadable)

    @property
    def oldest(self) -> Track:
        """The partition whose next event has waited longest."""
        return max(self.tracks, key=lambda track: track.delay or 0)


def follow(
    earlier: Mapping[Partition, Track], partitions: Sequence[PartitionReading], context: Context
) -> tuple[dict[Partition, Track], Flow]:
    kept: dict[Partition, Track] = {}
    tracks, unreadable = [], []
    arriving = handling = 0.0
    measured, active, behind, lag, waiting = not partitions, 0, 0, 0, 0
    for seen in partitions:
        key = (seen.topic, seen.partition)
        before = earlier.get(key)
        if seen.end is None:
            unreadable.append(seen)
            if before:
                kept[key] = before
                arriving += before.mean_arriving  # its producers have not gone away
            continue
        track = kept[key] = advance(before, seen, seen.end, context)
        tracks.append(track)
        waiting += track.waiting
        if (unread := track.end - track.committed - track.lost) > 0:
            lag += unread
        if track.age:
            measured = True
            arriving += track.arriving
            handling += track.handling
            if track.arriving or track.handling or track.waiting:
                active += 1
                behind += track.behind >= 2
        elif before:
            arriving += before.mean_arriving
    delays = [track.delay for track in tracks if track.delay is not None]
    delay = max(delays, default=0.0) if len(delays) == len(tracks) else None
    rate_in, rate_out = (arriving, handling) if measured else (None, None)
    return kept, Flow(
        tracks, unreadable, rate_in, rate_out, 0 < active == behind, active, lag, waiting, delay
    )


class Demand(NamedTuple):
    """The part of the flow that more consumers could help with."""

    arriving: float
    waiting: int
    delay: float
    largest_share: float
    """Of the arrivals, in the busiest partition."""
    hot: Sequence[Track] = ()
    stuck: Sequence[Track] = ()
    standing_still: bool = False
    """Consumers run and events wait, but nothing at all is being committed."""


def is_stalled(track: Track) -> bool:
    return track.stalled > STALL_GAPS * track.commit_gap


def demand(flow: Flow, speed: float | None, max_delay: float, *, splits_partitions: bool) -> Demand:
    stalled = [track for track in flow.tracks if is_stalled(track)]
    rates = [track.mean_arriving for track in flow.tracks]
    total, largest = sum(rates), max(rates, default=0.0)
    limit = max(speed, HOT_SKEW * total / max(len(rates), 1)) if speed and not splits_partitions else math.inf
    if not stalled and largest <= limit and flow.delay is not None:
        return Demand(flow.arriving or 0.0, flow.waiting, flow.delay, largest / total if total else 0.0)

    stalled_ids = set(map(id, stalled))
    others = [track for track in flow.tracks if id(track) not in stalled_ids]
    moving = [track for track in others if track.mean_handling * max_delay >= 1]
    stuck = [track for track in stalled if track.stalled >= max(STUCK_AFTER, max_delay)] if moving else []
    # Beside partitions that keep up, even a short stall is no lack of consumers.
    aside = stalled if moving and not any(track.behind for track in moving) else stuck
    hot = [track for track in others if track.mean_arriving > limit and track.handling < track.arriving]

    left_out = set(map(id, (*aside, *hot)))
    counted = [track for track in flow.tracks if id(track) not in left_out]
    beyond_one = sum(max(track.arriving - (speed or 0), 0) for track in hot)
    return Demand(
        arriving=(flow.arriving or 0.0) - beyond_one,
        waiting=sum(track.waiting for track in counted),
        delay=max((track.delay or 0.0 for track in counted), default=0.0),
        largest_share=largest / total if total and not hot else 0.0,
        hot=hot,
        stuck=stuck,
        standing_still=bool(stalled) and not moving,
    )

"""A virtual cluster's partitions taken together, with those set apart that more consumers cannot help."""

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

    @property
    def lag(self) -> int:
        return sum(track.lag for track in self.tracks)

    @property
    def waiting(self) -> int:
        return sum(track.waiting for track in self.tracks)

    @property
    def partitions(self) -> int:
        return len(self.tracks) + len(self.unreadable)

    def delay(self) -> float | None:
        delays = [track.delay() for track in self.tracks]
        return None if None in delays else max(filter(None, delays), default=0.0)


def follow(
    earlier: Mapping[Partition, Track], partitions: Sequence[PartitionReading], context: Context
) -> tuple[dict[Partition, Track], Flow]:
    kept: dict[Partition, Track] = {}
    tracks, unreadable = [], []
    arriving = handling = 0.0
    measured, active, behind = not partitions, 0, 0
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
        if track.age:
            measured = True
            arriving += track.arriving
            handling += track.handling
            if track.arriving or track.handling or track.waiting:
                active += 1
                behind += track.behind >= 2
        elif before:
            arriving += before.mean_arriving
    if not measured:
        return kept, Flow(tracks, unreadable, None, None, saturated=False, active=0)
    return kept, Flow(tracks, unreadable, arriving, handling, saturated=0 < active == behind, active=active)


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


def demand(flow: Flow, speed: float | None, max_delay: float, *, splits_partitions: bool) -> Demand:
    stalled = [track for track in flow.tracks if track.stalled > STALL_GAPS * track.commit_gap]
    stalled_ids = set(map(id, stalled))
    others = [track for track in flow.tracks if id(track) not in stalled_ids]
    moving = [track for track in others if track.mean_handling * max_delay >= 1]
    stuck = [track for track in stalled if track.stalled >= max(STUCK_AFTER, max_delay)] if moving else []
    # Beside partitions that keep up, even a short stall is no lack of consumers.
    aside = stalled if moving and not any(track.behind for track in moving) else stuck
    total = sum(track.mean_arriving for track in flow.tracks)
    hot = []
    if speed and not splits_partitions:
        limit = max(speed, HOT_SKEW * total / max(len(flow.tracks), 1))
        hot = [track for track in others if track.mean_arriving > limit and track.handling < track.arriving]

    left_out = set(map(id, (*aside, *hot)))
    counted = [track for track in flow.tracks if id(track) not in left_out]
    beyond_one = sum(max(track.arriving - (speed or 0), 0) for track in hot)
    largest = max((track.mean_arriving for track in flow.tracks), default=0.0)
    return Demand(
        arriving=(flow.arriving or 0.0) - beyond_one,
        waiting=sum(track.waiting for track in counted),
        delay=max((track.delay() or 0.0 for track in counted), default=0.0),
        largest_share=largest / total if total and not hot else 0.0,
        hot=hot,
        stuck=stuck,
        standing_still=bool(stalled) and not moving,
    )

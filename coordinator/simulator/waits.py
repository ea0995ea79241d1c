"""How long events waited, from running totals of what arrived and what was handled."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from coordinator.simulator.load import Floats

FINE_UP_TO = 100  # seconds of waiting that are counted in tenths. Longer waits are counted in seconds.
PLOT_POINTS = 720


class Queue(NamedTuple):
    """Running totals at the given seconds. Events leave in order, and evenly between two of those seconds."""

    times: Floats
    arrived: Floats
    done: Floats


@dataclass(frozen=True)
class Waits:
    events: float
    late: float
    histogram: Floats
    worst: Floats
    """The longest wait in each slice of the whole trace, for plots."""

    def percentile(self, share: float) -> float:
        totals = np.cumsum(self.histogram)
        bucket = int(np.searchsorted(totals, totals[-1] * share))
        return bucket / 10 if bucket < 10 * FINE_UP_TO else float(bucket - 9 * FINE_UP_TO)


def measure_waits(queue: Queue, max_delay: float, scored: range, seconds: int) -> Waits:
    times, arrived, done = queue
    counts = np.diff(arrived)
    counted = counts * ((times[:-1] >= scored.start) & (times[:-1] < scored.stop))
    behind = arrived - np.interp(times + max_delay, times, done)
    # The trace ends before these deadlines do, so nothing shows that they were missed.
    judged = times[1:] + max_delay <= times[-1]
    late = counted * judged * late_shares(behind, rounding_error(arrived.item(-1)))

    middles = (times[:-1] + times[1:]) / 2
    waits = np.maximum(_handled_at(queue, arrived[:-1] + counts / 2) - middles, 0) * (counts > 0)
    buckets = np.rint(np.where(waits < FINE_UP_TO, waits * 10, waits + 9 * FINE_UP_TO)).astype(np.int64)
    points = min(PLOT_POINTS, seconds)
    worst = np.zeros(points)
    np.maximum.at(worst, np.minimum(middles * points / seconds, points - 1).astype(np.int64), waits)
    return Waits(float(counted.sum()), float(late.sum()), np.bincount(buckets, counted).astype(float), worst)


def rounding_error(events: float) -> float:
    return events * 1e-13


def late_shares(behind: Floats, tolerance: float) -> Floats:
    """The share of each stretch during which a quantity that moves evenly within it is above zero."""
    first, last = behind[:-1], behind[1:]
    highest = np.maximum(first, last)
    above = highest > tolerance
    shares: Floats = np.divide(
        highest, np.maximum(np.abs(last - first), highest), out=np.zeros_like(highest), where=above
    )
    return shares


def combined(parts: Sequence[Waits]) -> Waits:
    histogram = np.zeros(max(len(part.histogram) for part in parts))
    for part in parts:
        histogram[: len(part.histogram)] += part.histogram
    return Waits(
        sum(part.events for part in parts),
        sum(part.late for part in parts),
        histogram,
        np.max([part.worst for part in parts], axis=0),
    )


def _handled_at(queue: Queue, positions: Floats) -> Floats:
    """An event that is still waiting at the end counts as handled then."""
    times, _, done = queue
    after = np.clip(np.searchsorted(done, positions), 1, len(done) - 1)
    handled, ahead = done[after] - done[after - 1], positions - done[after - 1]
    share = np.clip(np.divide(ahead, handled, out=(ahead > 0).astype(float), where=handled > 0), 0, 1)
    moments: Floats = times[after - 1] + share * (times[after] - times[after - 1])
    return moments

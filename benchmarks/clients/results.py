"""What one side did in one case, worked out in the same way for both."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from benchmarks.clients import logs
from benchmarks.clients.cases import SPEED, Case
from benchmarks.clients.side import Side

Sizes = Sequence[tuple[float, int]]
"""Each second of the run at which a size was asked for, and that size. The first is second 0."""


@dataclass(frozen=True, kw_only=True)
class Result:
    sizes: Sizes
    cost: float
    """Consumer-seconds asked for, over those of work."""
    late: float

    def size_at(self, second: float) -> int:
        return [size for start, size in self.sizes if start <= second][-1]


@dataclass(frozen=True, kw_only=True)
class Measured(Result):
    p99: float
    worst: float
    speed: float | None
    startups: Sequence[float]
    pauses: Sequence[float]


def within_run(asked: Sizes, began: float, seconds: int) -> Sizes:
    first = [size for time, size in asked if time <= began][-1]
    return [(0, first), *((time - began, size) for time, size in asked if began < time < began + seconds)]


def cost(sizes: Sizes, seconds: int, events: int) -> float:
    paid = sum(size * (end - start) for (start, size), (end, _) in pairwise([*sizes, (seconds, 0)]))
    return paid * SPEED / events


def wakes(sizes: Sizes) -> int:
    return sum(before == 0 < after for (_, before), (_, after) in pairwise(sizes))


def measure(side: Side, case: Case, events: int, began: float, seconds: int) -> Measured:
    written = logs.read_logs(side.logs(case))
    delays, sizes = logs.delays(written, events), within_run(side.asked[case], began, seconds)
    return Measured(
        sizes=sizes,
        cost=cost(sizes, seconds, events),
        late=float(np.mean(delays > case.max_delay)),
        p99=float(np.quantile(delays, 0.99, method="higher")),
        worst=float(delays.max()),
        speed=logs.busy_speed(written),
        startups=logs.startups(written, side.asked[case]),
        # At zero, partitions have no consumer on purpose.
        pauses=logs.pauses(written) if case.min_consumers else (),
    )

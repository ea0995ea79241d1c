"""The rules on a group with partitions: many settings at once and roughly, or one of them exactly."""

from collections.abc import Sequence

import numpy as np

from coordinator.simulator.load import Floats
from coordinator.simulator.partitioned.arrivals import Ints
from coordinator.simulator.partitioned.groups import Groups
from coordinator.simulator.partitioned.plant import PartitionedPlant
from coordinator.simulator.partitioned.setup import Setup
from coordinator.simulator.peers.batch import Estimates
from coordinator.simulator.peers.rules import RULES, Seen
from coordinator.simulator.peers.settings import Settings, limits
from coordinator.simulator.plant import Course
from coordinator.simulator.scenario import ROUNDS_BETWEEN_REPORTS, Progress, Scenario
from coordinator.simulator.score import scored_seconds
from coordinator.simulator.waits import late_shares, rounding_error


class _Sizer:
    def __init__(self, peer: str, candidates: Sequence[Settings], scenario: Scenario, name: str) -> None:
        self.setup: Setup = scenario.setups[name]
        knobs = {key: np.array([settings[key] for settings in candidates], float) for key in candidates[0]}
        if peer == "fixed":
            self._rule, self.first = None, knobs["size"].astype(np.int64)
        else:
            self._rule = RULES[peer](knobs, self.setup.world, self.setup.rate)
            self._least, self._most = knobs["min_consumers"], limits(scenario, name)[1]
            self.first = self._within_limits(np.full(len(candidates), float(scenario.first_size(name))))

    def sizes(self, second: int, lag: Floats, size: Ints, working: Ints) -> Ints:
        if self._rule is None or not second:
            return self.first
        arrived, pace = self.setup.arrivals.together[: second + 1], self.setup.pace.item(second)
        done = arrived.item(-1) - lag.sum(axis=-1)
        seen = Seen(second, arrived, done, size.astype(float), working.astype(float), pace)
        return self._within_limits(self._rule.wanted(seen))

    def _within_limits(self, sizes: Floats) -> Ints:
        limited: Floats = np.minimum(np.maximum(sizes, self._least), self._most)
        return limited.astype(np.int64)


def course_under(peer: str, settings: Settings, scenario: Scenario, name: str, show: Progress) -> Course:
    sizer, seconds = _Sizer(peer, [settings], scenario, name), scenario.seconds
    plant = PartitionedPlant(sizer.setup, sizer.first.item(), commits=False)
    for number, second in enumerate(range(0, seconds, scenario.world.interval)):
        plant.advance(second)
        size, working = np.array([plant.size]), np.array([plant.working])
        plant.resize(sizer.sizes(second, plant.lag[None], size, working).item())
        if number % ROUNDS_BETWEEN_REPORTS == 0:
            show(second / seconds)
    return plant.finish()


def estimate(
    peer: str, candidates: Sequence[Settings], scenario: Scenario, name: str, show: Progress
) -> Estimates:
    """It takes a whole interval at a time, so members join at the nearest decision."""
    sizer, max_delay = _Sizer(peer, candidates, scenario, name), scenario.max_delay(name)
    arrivals, interval = sizer.setup.arrivals, scenario.world.interval
    groups, scored = Groups(sizer.setup, sizer.first), scored_seconds(scenario.seconds, max_delay)
    paid, late, resizes = np.zeros((3, len(candidates)))
    tolerance, due, behind = rounding_error(arrivals.together.item(-1)), arrivals.at(0), groups.lag
    for number, second in enumerate(range(0, scenario.seconds, interval)):
        end = min(second + interval, scenario.seconds)
        sizes = sizer.sizes(second, groups.lag, groups.size, groups.working)
        if span := max(min(end, scored.stop) - max(second, scored.start), 0):
            paid += span * sizes
            resizes += sizes != groups.size
        groups.resize(sizes)
        groups.rebalance(early=interval / 2)
        groups.work(end)
        was_due, was_behind, due = due, behind, arrivals.at(end - max_delay)
        behind = groups.lag - (groups.arrived - due)
        if end - max_delay > scored.start:
            rows, columns = (np.maximum(was_behind, behind) > tolerance).nonzero()
            shares = late_shares(np.array([was_behind[rows, columns], behind[rows, columns]]), tolerance)[0]
            late += np.bincount(rows, shares * (due - was_due)[columns], len(candidates))
        if number % ROUNDS_BETWEEN_REPORTS == 0:
            show(second / scenario.seconds)
    events = arrivals.together[scored.stop] - arrivals.together[scored.start]
    return Estimates(paid, late / (events or 1), resizes * 3600 / len(scored))

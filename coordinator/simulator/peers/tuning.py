"""Tuning in hindsight: the cheapest settings that are on time for this very trace."""

import random
from bisect import bisect_left
from collections.abc import Sequence

from coordinator.simulator.peers.batch import estimate
from coordinator.simulator.peers.settings import Settings, choices, defaults
from coordinator.simulator.plant import replay
from coordinator.simulator.scenario import Progress, Scenario, part_of
from coordinator.simulator.score import tally_course

MOST_RESIZES_PER_HOUR = 30
PASSES = 6
CANDIDATES = 512  # in each pass
PARENTS = 4
FINALISTS = 12

Point = tuple[float, ...]


def shortfall(late: float, late_goal: float, resizes_per_hour: float) -> float:
    """How far a candidate is from being acceptable. Zero if it is."""
    return max(late - late_goal, 0) + max(resizes_per_hour / MOST_RESIZES_PER_HOUR - 1, 0)


def tuned_size(scenario: Scenario, name: str) -> Settings:
    def on_time(size: int) -> bool:
        course = replay(scenario.loads[name], scenario.world, scenario.true_rate(name), [(0, size)])
        own = tally_course(scenario, name, course)
        return own.waits.late <= own.late_goal * own.waits.events

    least, enough = max(scenario.limits(name)[0], 1), int(defaults("fixed", scenario, name)["size"])
    return {"size": min(least + bisect_left(range(least, enough), True, key=on_time), enough)}


def finalists(peer: str, pinned: Settings, scenario: Scenario, name: str, show: Progress) -> list[Settings]:
    """A random sample, then passes over the neighbours of the best so far. The best comes first."""
    axes = choices(peer, scenario, name) | {key: [value] for key, value in pinned.items()}
    values, goal = list(axes.values()), scenario.world.late_goal(scenario.max_delay(name))
    chance = random.Random(0)
    losses: dict[Point, tuple[float, float]] = {}
    points = [tuple(chance.choice(axis) for axis in values) for _ in range(CANDIDATES)]
    for number in range(PASSES):
        if fresh := [point for point in dict.fromkeys(points) if point not in losses][:CANDIDATES]:
            candidates = [dict(zip(axes, point, strict=True)) for point in fresh]
            found = estimate(peer, candidates, scenario, name, part_of(show, number, PASSES))
            for point, paid, late, resizes in zip(fresh, *found, strict=True):
                losses[point] = (shortfall(late, goal, resizes), paid)
        # Settings that behave alike would crowd out all others, so one stands for them.
        by_loss = {loss: point for point, loss in losses.items()}
        best = [by_loss[loss] for loss in sorted(by_loss)[: max(FINALISTS, PARENTS)]]
        points = _neighbours(best, values, chance)
    return [dict(zip(axes, point, strict=True)) for point in best]


def _neighbours(best: Sequence[Point], axes: Sequence[Sequence[float]], chance: random.Random) -> list[Point]:
    """Every change to one setting, and then random changes to several, for settings that act together."""
    single = [
        (*point[:index], value, *point[index + 1 :])
        for point in best[:PARENTS]
        for index, axis in enumerate(axes)
        for value in axis
    ]
    several = [
        tuple(
            chance.choice(axis) if chance.random() < 0.4 else value
            for value, axis in zip(chance.choice(best), axes, strict=True)
        )
        for _ in range(4 * CANDIDATES)
    ]
    return single + several

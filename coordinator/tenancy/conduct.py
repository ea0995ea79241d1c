"""Whether a tenant makes its neighbours late, and whether it has calmed down."""

import math
from collections.abc import Collection
from typing import NamedTuple

from coordinator.sizing.limits import most_consumers
from coordinator.sizing.memory import Memory
from coordinator.sizing.observation import timings
from tidegate.model.plan import VirtualClusterPlan
from tidegate.model.thresholds import Thresholds
from tidegate.model.units import say_duration

LIMITS = frozenset({"max_consumers", "over_budget", "too_few_partitions", "no_gain"})
AT_RISK = 0.5  # of the delay
DOMINATES = 0.5  # of the backlog
FITS = 0.8  # of what a group can handle
WORTH_MOVES = 3.0  # a backlog that clears within this many moves' time is left to clear
ALWAYS_QUIET = 0.1  # of the delay


class Group(NamedTuple):
    """A virtual cluster after this round's sizing."""

    plan: VirtualClusterPlan
    memory: Memory
    thresholds: Thresholds

    def downtime(self, interval: float) -> float:
        """For how long a move stops it."""
        return interval + sum(timings(self.memory, self.plan.max_delay))

    def can_afford_a_move(self, interval: float) -> bool:
        plan = self.plan
        slack = max(plan.max_delay - self.downtime(interval), ALWAYS_QUIET * plan.max_delay)
        return plan.delay is not None and plan.delay <= slack

    @property
    def load(self) -> float:
        return sum(max(track.arriving, track.mean_arriving) for track in self.memory.tracks.values())

    @property
    def limited(self) -> bool:
        return any(reason.code in LIMITS for reason in self.plan.reasons)


class Blame(NamedTuple):
    tenant: str
    neighbours_late: bool
    overwhelms: bool
    """Growth cannot end it, and the others would fit without this tenant."""
    text: str


def blame(group: Group, movable: Collection[str], interval: float) -> Blame | None:
    plan = group.plan
    if not plan.speed or plan.delay is None or plan.delay <= AT_RISK * plan.max_delay:
        return None
    tracks, waiting = list(group.memory.tracks.values()), dict.fromkeys(movable, 0)
    for track in tracks:
        if track.seen.tenant in waiting:
            waiting[track.seen.tenant] += track.waiting
    tenant, backlog = (
        max(waiting, key=waiting.__getitem__, default=""),
        sum(track.waiting for track in tracks),
    )
    others = [track for track in tracks if track.seen.tenant != tenant]
    delay = max((track.delay() or 0.0 for track in others), default=0.0)
    if not tenant or waiting[tenant] <= DOMINATES * backlog or delay <= AT_RISK * plan.max_delay:
        return None

    capacity, rate = plan.consumers * plan.speed, sum(track.mean_arriving for track in tracks)
    of_others = sum(track.mean_arriving for track in others)
    clears_in = (backlog - rate * plan.max_delay) / (capacity - rate) if capacity > rate else math.inf
    overwhelms = (
        group.limited and clears_in > WORTH_MOVES * group.downtime(interval) and of_others < FITS * capacity
    )
    text = (
        f"{tenant} sends {1 - of_others / (rate or math.inf):.0%} of the load, and has "
        f"{waiting[tenant] / backlog:.0%} of the backlog. Its neighbours wait {say_duration(delay)} of the "
        f"{say_duration(plan.max_delay)} allowed."
    )
    return Blame(tenant, delay > plan.max_delay, overwhelms, text)


def is_calm(offshoot: Group, home: Group) -> bool:
    """On time, and no more than its home has room for."""
    plan, speed = offshoot.plan, home.plan.speed or offshoot.plan.speed
    if plan.delay is None or plan.delay > plan.max_delay or offshoot.limited:
        return False
    return not speed or offshoot.load + home.load <= FITS * most_consumers(home.thresholds) * speed

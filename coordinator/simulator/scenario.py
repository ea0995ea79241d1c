"""Everything that one simulation is run on."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from coordinator.simulator.load import Load
from coordinator.simulator.world import World
from tidegate.errors import InputError
from tidegate.model.fields import MOST_CONSUMERS
from tidegate.model.thresholds import ThresholdSet

Progress = Callable[[float], None]
"""Called with the share that is done."""


def no_progress(_: float) -> None:
    """For a caller that shows none."""


def part_of(show: Progress, number: int, parts: float) -> Progress:
    return lambda done: show((number + done) / parts)


@dataclass(frozen=True)
class Scenario:
    loads: Mapping[str, Load]
    """By virtual cluster. All have the same length."""
    thresholds: ThresholdSet
    world: World = field(default_factory=World)
    start: float = 0.0
    """Seconds since 1970, which scheduled minimums go by."""

    @property
    def seconds(self) -> int:
        return next(iter(self.loads.values())).seconds

    def estimated_rate(self, name: str) -> float:
        if (rate := self.thresholds.virtual_clusters[name].rate) is None:
            raise InputError(
                f"Virtual cluster '{name}' has no rate. Give the events a second that one consumer "
                "handles, as its `rate` in the config or with --rate N."
            )
        return rate

    def true_rate(self, name: str) -> float:
        return self.world.true_rate or self.estimated_rate(name)

    def max_delay(self, name: str) -> float:
        return self.thresholds.virtual_clusters[name].max_delay

    def limits(self, name: str) -> tuple[int, int]:
        own = self.thresholds.virtual_clusters[name]
        return own.min_consumers, MOST_CONSUMERS if own.max_consumers is None else own.max_consumers

    def first_size(self, name: str) -> int:
        """The group starts out just large enough for the first second."""
        least, most = self.limits(name)
        needed = min(self.loads[name].arrived.item(1) / self.estimated_rate(name), most)
        return max(math.ceil(needed), least)

    def with_max_delay(self, max_delay: float) -> "Scenario":
        changed = {
            name: own.model_copy(update={"max_delay": max_delay})
            for name, own in self.thresholds.virtual_clusters.items()
        }
        return replace(self, thresholds=self.thresholds.model_copy(update={"virtual_clusters": changed}))

"""How the simulated consumers behave, and how well they can be observed."""

from dataclasses import dataclass
from typing import NamedTuple

from coordinator.sizing.observation import late_goal


class Outage(NamedTuple):
    """Seconds from the start of the trace between which consumers handle nothing."""

    start: int
    end: int


@dataclass(frozen=True, kw_only=True)
class World:
    """Times are whole seconds."""

    startup: int = 30
    pause: int = 5
    interval: int = 15
    partitions: int | None = None
    """Of each virtual cluster. With None, any number of consumers share the load evenly."""
    true_rate: float | None = None
    """What one consumer really handles in a second, where that is not what the rules are told."""
    commit_interval: int = 0
    noise: float = 0.0
    """Each offset that the rules read is out of date by a random share of an interval, up to this."""
    seed: int = 0
    outage: Outage | None = None

    def late_goal(self, max_delay: float) -> float:
        return late_goal(self.startup + self.pause + self.interval, max_delay)

    def is_out(self, second: int) -> bool:
        return self.outage is not None and self.outage.start <= second < self.outage.end

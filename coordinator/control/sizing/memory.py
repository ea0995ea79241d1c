"""All that one round leaves for the next."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from operator import attrgetter
from typing import NamedTuple

from coordinator.control.sizing.assignment import Group
from coordinator.control.sizing.forecast import Forecast
from coordinator.control.sizing.margin import Margin
from coordinator.control.sizing.no_gain import Gain
from coordinator.control.sizing.offsets import Offsets
from coordinator.control.sizing.resizes import Learned, Resizes
from coordinator.control.sizing.speed import Speedometer
from coordinator.control.sizing.stalls import Stalls
from tidegate.model.plan import Reason, Resize

NOTHING_LEARNED = Learned()


class SteadyState(NamedTuple):
    """The rules' last finding that the size is right, and the inputs that it depends on."""

    reason: Reason
    terms: tuple[object, ...]
    load: float


@dataclass(slots=True)
class Memory:
    """A round fills in a copy, and never changes the one that it was given."""

    learned: Learned = NOTHING_LEARNED
    offsets: Offsets | None = None
    oldest_arrival: float = -math.inf
    """By the last leader's plan. No event in the backlog that it left can be older."""
    group: Group = Group()  # noqa: RUF009
    stalls: Stalls | None = None
    speedometer: Speedometer = Speedometer()  # noqa: RUF009
    resizes: Resizes = Resizes()  # noqa: RUF009
    forecast: Forecast = Forecast()  # noqa: RUF009
    margin: Margin = Margin()  # noqa: RUF009
    gain: Gain = Gain()  # noqa: RUF009
    notices: Mapping[str, tuple[float, Reason]] = field(default_factory=dict)
    """Alerts about something that happened once, and when each runs out."""
    time: float | None = None
    """The time of the last reading that had offsets in it."""
    clock_offset: float = 0.0
    """What is added to the wall clock, so that no time in here ever goes back."""
    interval: float = 0.0
    """The seconds between two readings."""
    staleness: float = 0.0
    """How old a fresh commit is when it is read, estimated as the lowest recent delay. It rises slowly."""
    blind_since: float | None = None
    unsettled_until: float = -math.inf
    quiet_for: float = 0.0
    """The seconds since an event last arrived."""
    overloaded_for: float = 0.0
    """For how long the load has been more than the partitions can carry."""
    idle: float = 0.0
    """Consumer-seconds that a smaller size would have saved so far."""
    steady: SteadyState | None = None
    restarting: bool = False
    """A move has just ended, so nothing runs and the size can be chosen afresh."""
    unapplied: tuple[int, bool, float] | None = None
    """The size that an HPA keeps against ours, whether ours is larger, and since when."""
    wanted: int | None = None
    last_resize: Resize | None = None

    def is_unsettled(self, wall_clock: float) -> bool:
        return wall_clock + self.clock_offset < self.unsettled_until

    def copy(self) -> "Memory":
        return Memory(*_fields(self))


_fields = attrgetter(*Memory.__slots__)

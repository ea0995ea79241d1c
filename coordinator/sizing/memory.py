"""All that one round leaves for the next."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from coordinator.sizing.flow import Partition
from coordinator.sizing.forecast import Forecast, Outlook
from coordinator.sizing.gain import Gain
from coordinator.sizing.learning import Learned, Study
from coordinator.sizing.offsets import Mark, Track
from coordinator.sizing.rules import Surplus
from tidegate.model.plan import Reason, Resize


@dataclass(slots=True, kw_only=True)
class Memory:
    """A round fills in a copy, and never changes the one that it was given."""

    learned: Learned = field(default_factory=Learned)
    study: Study = field(default_factory=Study)
    tracks: Mapping[Partition, Track] = field(default_factory=dict)
    forecast: Forecast = field(default_factory=Forecast)
    outlook: Outlook | None = None
    arrivals: tuple[Mark, ...] = ()
    gain: Gain = field(default_factory=Gain)
    surplus: Surplus = field(default_factory=Surplus)
    notices: Mapping[str, tuple[float, Reason]] = field(default_factory=dict)
    """Alerts about something that happened once, and when each runs out."""
    time: float | None = None
    """Of the last reading that had offsets in it."""
    blind_since: float | None = None
    unsettled_until: float = float("-inf")
    quiet_for: float = 0.0
    calm_for: float = 0.0
    """Since the size changed, or a backlog was seen."""
    skew: float = 0.0
    """Seconds by which the oldest event is older than it would be if all were handled in order."""
    waiting_at_commit: int = 0
    losing_for: int = 0
    """Commits in a row at which more was waiting than at the one before."""
    grew_while_still: bool = False
    restarting: bool = False
    """A move has just ended, so nothing runs and the size can be chosen afresh."""
    wanted: int | None = None
    last_resize: Resize | None = None

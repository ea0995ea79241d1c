"""The seam between sizing and whatever runs a virtual cluster's consumers."""

from dataclasses import dataclass
from typing import Protocol

from tidegate.model.plan import Reason
from tidegate.model.reports import Fleet


@dataclass(frozen=True, slots=True, kw_only=True)
class Consumers:
    """What a scaler knows of a virtual cluster's consumers."""

    running: int | None
    starting: int = 0
    asked: int | None = None
    """The size in force, where that is kept outside the plan."""
    applied: int | None = None
    """The size that was really set, where something else applies ours."""
    resizable: bool = True
    rolling_out: bool = False
    speed: float | None = None
    least_speed: float | None = None
    cpu_limit: int | None = None
    batch_overhead: float = 0.0
    splits_partitions: bool = False
    alerts: tuple[Reason, ...] = ()


class Scaler(Protocol):
    def observe(self, name: str, fleet: Fleet) -> Consumers: ...

    def processes(self, consumers: int) -> int:
        """How many processes the agents must run for this many consumers."""

"""What nodes, consumers and Spark drivers say about themselves."""

from dataclasses import dataclass, field

from tidegate.model.plan import Reason
from tidegate.model.reading import Measure, Speed, Whole


@dataclass(frozen=True, slots=True)
class ConsumerReport:
    """From one of our own consumer processes to its agent."""

    ready: bool = False
    speed: Speed | None = None
    alerts: tuple[Reason, ...] = ()
    last_words: str | None = None
    """Why it is exiting."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ServiceReport:
    """One virtual cluster's processes on one node."""

    units: Whole = 1
    """What each process takes."""
    running: Whole = 0
    starting: Whole = 0
    """Started but not yet ready, or waiting for a restart."""
    crashes: Whole = 0
    """Since the agent started."""
    speed: Speed | None = None
    cannot_start: str | None = None
    """Why more of them should go to another node."""
    alerts: tuple[Reason, ...] = ()

    @property
    def present(self) -> int:
        return self.running + self.starting


@dataclass(frozen=True, slots=True, kw_only=True)
class RecorderHealth:
    waiting_files: int = 0
    """Files that are not yet compacted."""
    stored_bytes: int = 0
    problem: str | None = None

    @property
    def healthy(self) -> bool:
        return self.problem is None


@dataclass(frozen=True, slots=True, kw_only=True)
class NodeReport:
    units: Whole
    cpu: Measure = 0.0
    memory: Measure = 0.0
    problem: str | None = None
    """Why the node is not healthy."""
    leaving: bool = False
    plan_version: int = 0
    virtual_clusters: dict[str, ServiceReport] = field(default_factory=dict)
    """One for each virtual cluster that has a consumer in this node's config."""
    recorder: RecorderHealth = RecorderHealth()

    @property
    def healthy(self) -> bool:
        return self.problem is None

    @property
    def units_used(self) -> int:
        return sum(each.units * each.present for each in self.virtual_clusters.values())


@dataclass(frozen=True, slots=True, kw_only=True)
class DriverReport:
    executors: Whole
    speed: Speed | None = None
    batch_overhead: Measure = 0.0
    splits_partitions: bool = False
    alerts: tuple[Reason, ...] = ()


@dataclass(frozen=True, slots=True)
class Fleet:
    nodes: dict[str, NodeReport] = field(default_factory=dict)
    drivers: dict[str, DriverReport] = field(default_factory=dict)
    unreadable: tuple[str, ...] = ()
    """What was wrong with each report that could not be read."""

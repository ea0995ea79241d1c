"""What nodes, consumers, Spark drivers, workloads and pools say about themselves."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from tidegate.config.fields import Count
from tidegate.model.audit import AuditSummary
from tidegate.model.plan import Reason
from tidegate.model.reading import Measure, Speed, Whole
from tidegate.model.reasons import Code
from tidegate.model.waits import IngestionReport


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
    stopping: Whole = 0
    crashes: Whole = 0
    """Since the agent started."""
    speed: Speed | None = None
    cannot_start: str | None = None
    """Why more of them should go to another node."""
    alerts: tuple[Reason, ...] = ()
    ordinals: tuple[Count, ...] = ()
    """Those that it uses or has been given. The first is the one most worth keeping."""
    outdated: Whole = 0
    """Processes that were started before their consumer changed."""
    roll: Literal["trying", "joining", "stopped"] | None = None
    """A new process has yet to prove itself, a new command may not have joined yet, or they have failed."""

    @property
    def present(self) -> int:
        return self.running + self.starting


@dataclass(frozen=True, slots=True, kw_only=True)
class RecorderHealth:
    waiting_files: int = 0
    """Files that are not yet uploaded."""
    waiting_bytes: int = 0
    problem: str | None = None

    @property
    def healthy(self) -> bool:
        return self.problem is None


@dataclass(frozen=True, slots=True, kw_only=True)
class WorkerReport:
    """A node's Spark worker."""

    up: bool = True
    executors: Whole = 0
    cores_used: Whole = 0


@dataclass(frozen=True, slots=True)
class AgentId:
    """Tells two agents of one name apart."""

    host: str
    home: str
    pid: int
    pid_space: str | None = None
    """The same for processes that can see each other's ids."""

    def __str__(self) -> str:
        return f"{self.host} (process {self.pid}, home {self.home})"


@dataclass(frozen=True, slots=True, kw_only=True)
class NodeReport:
    units: Whole
    zone: str | None = None
    machine: str | None = None
    """Its id in its pool, where that is known to it."""
    cpu: Measure = 0.0
    memory: Measure = 0.0
    problem: str | None = None
    """Why the node is not healthy."""
    leaving: bool = False
    """It is stopping its processes of its own accord."""
    interrupted: bool = False
    """EC2 is about to take it back."""
    at_risk: bool = False
    """EC2 recommends rebalancing, since it may soon take it back."""
    warm: bool = False
    """It is in a warm pool, so it takes no work."""
    plan_version: int = 0
    later_plan: str | None = None
    """Why it cannot read its newest plan, if that is from a later release."""
    serves: dict[str, Whole] = field(default_factory=dict)
    """Each virtual cluster that has a consumer in its config, and the units that one process takes."""
    virtual_clusters: dict[str, ServiceReport] = field(default_factory=dict)
    """Those that it runs, or that have something to report."""
    spark_worker: WorkerReport | None = None
    recorder: RecorderHealth = RecorderHealth()
    ingestion: IngestionReport | None = None
    """None if it runs no ingestion workers."""
    alerts: tuple[Reason, ...] = ()
    """About the agent itself: its config file, its home, its name and its threads."""
    agent: AgentId | None = None
    beat: int = 0
    """Counts the reports, so that a live agent's never stays the same."""

    @property
    def healthy(self) -> bool:
        return self.problem is None

    @property
    def units_used(self) -> int:
        if self.spark_worker:
            return self.spark_worker.cores_used
        return sum(service.units * service.present for service in self.virtual_clusters.values())

    @property
    def empty(self) -> bool:
        busy = any(service.present or service.stopping for service in self.virtual_clusters.values())
        return not busy and not self.ingestion and not (self.spark_worker and self.spark_worker.up)


@dataclass(frozen=True, slots=True, kw_only=True)
class DriverReport:
    executors: Whole
    """The pipeline counts only those that are warm."""
    speed: Speed | None = None
    least_speed: Measure | None = None
    """A lower bound on the speed, from batches that are too small to measure it."""
    batch_overhead: Measure = 0.0
    splits_partitions: bool = False
    cpu_limit: Whole | None = None
    """The most executors that the machines have CPU for, where that is known."""
    resizes: bool = True
    """False for a driver that only reports, and never resizes itself."""
    application: str | None = None
    """Spark's id for it."""
    time: Measure = 0.0
    """By the driver's clock. A standby takes over when this stands still."""
    alerts: tuple[Reason, ...] = ()


def driver_report(*, cannot_resize: str | None, alerts: tuple[Reason, ...], **figures: Any) -> DriverReport:
    """With the reason why it cannot be resized, if there is one, among its alerts."""
    obstacle = (Reason(Code.CANNOT_RESIZE, cannot_resize),) if cannot_resize else ()
    return DriverReport(**figures, alerts=alerts + obstacle)


@dataclass(frozen=True, slots=True, kw_only=True)
class WorkloadReport:
    """A Deployment, or any other resource with a scale subresource."""

    replicas: int
    ready: int
    rolling_out: bool = False
    autoscaler: str | None = None
    """The HorizontalPodAutoscaler that resizes it."""
    pods: int | None = None
    """All that exist, a StatefulSet's terminating ones too. None while its status is out of date."""
    first_ordinal: int = 0
    """The number in the name of a StatefulSet's first pod."""
    old_pods: int = 0
    """Those that a rollout has yet to replace."""
    stalled: str | None = None
    """Why its rollout does not go on."""
    tolerance: tuple[float, float] = (0.1, 0.1)
    """The shares by which its HPA lets the size be too large, and too small."""
    manager: str | None = None
    """The field manager that last wrote its replicas."""
    through_scale: bool = False
    """Whether that was through the scale subresource, as autoscalers do."""
    resets: int = 0
    """How often something else has lately overwritten the size."""
    reset_by: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Machine:
    id: str
    state: Literal["booting", "running", "leaving"] = "running"
    instance_type: str | None = None
    weight: int = 1
    protected: bool = True
    """Whether it has scale-in protection."""
    outdated: str | None = None
    """How it differs from what its pool would launch now."""
    launched: float | None = None
    held: bool = False
    """A lifecycle hook of ours keeps it from its next state."""


@dataclass(frozen=True, slots=True)
class FailedLaunch:
    id: str
    cause: str
    time: float | None = None
    tries_elsewhere: bool = False
    """The pool has other zones, which it tries by itself."""


@dataclass(frozen=True, slots=True, kw_only=True)
class PoolReport:
    """Sizes are sums of weights, as in an Auto Scaling group."""

    machines: tuple[Machine, ...] = ()
    desired: int = 0
    least: int = 0
    most: int
    weight: int = 1
    """The weight of the next machine to be launched."""
    failure: FailedLaunch | None = None
    reserve: tuple[Machine, ...] = ()
    """Machines in a warm pool or on standby, which the sizes leave out."""
    max_age: float | None = None
    """The pool's own limit on a machine's age."""
    problems: tuple[str, ...] = ()
    """Why some details could not be read."""


@dataclass(frozen=True, slots=True, kw_only=True)
class JobReport:
    """From a large job, about its executors on the Spark cluster."""

    wanted: Count
    running: Count = 0
    started: bool = False
    """It can no longer run on its own machine instead."""


@dataclass(frozen=True)
class Fleet:
    nodes: dict[str, NodeReport] = field(default_factory=dict)
    drivers: dict[str, DriverReport] = field(default_factory=dict)
    unreadable: tuple[str, ...] = ()
    """What was wrong with each report that could not be read."""
    workloads: dict[str, WorkloadReport | str] = field(default_factory=dict)
    """By virtual cluster. A text says why one could not be read."""
    pools: dict[str, PoolReport | str] = field(default_factory=dict)
    audits: dict[str, AuditSummary] = field(default_factory=dict)
    """The latest of each kind."""
    later: tuple[str, ...] = ()
    """The same as `unreadable`, for the reports that are from a later release."""
    jobs: dict[str, JobReport] = field(default_factory=dict)
    stopped: frozenset[str] = frozenset()
    """The nodes whose agents have been stopped in the last few minutes."""

    @cached_property
    def services(self) -> dict[str, dict[str, ServiceReport]]:
        """By virtual cluster, and then by node."""
        found: dict[str, dict[str, ServiceReport]] = {}
        for node, report in self.nodes.items():
            for name, service in report.virtual_clusters.items():
                found.setdefault(name, {})[node] = service
        return found

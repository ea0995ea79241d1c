"""What should run where, with a reason for every number."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal

from pydantic import computed_field

from tidegate.common.codec import Time
from tidegate.config.fields import Count
from tidegate.config.topics import Offshoot, TopicText
from tidegate.model.overrides import EVERYTHING, Override
from tidegate.model.reasons import Code

# Topics reach consumers' environments, so a forged plan must not be able to put other text there.
Topics = tuple[TopicText, ...]
Stage = Literal["coming", "ready", "silent", "draining", "terminating"]


@dataclass(frozen=True, slots=True)
class Reason:
    """A stable code for programs, and a sentence with the figures in it for people."""

    code: str
    """A `Code`, unless another release wrote it."""
    text: str
    command: str | None = None
    """What to run next."""


def unknown_format(problem: object) -> Reason:
    return Reason(
        Code.UNKNOWN_FORMAT, f"{problem} Sizes stay as they are, until a release runs that reads it."
    )


@dataclass(frozen=True, slots=True)
class Resize:
    time: Time
    before: int
    after: int
    reasons: tuple[Reason, ...]


@dataclass(frozen=True, slots=True)
class Holding:
    """What one node may be using, until it reports otherwise."""

    ordinals: tuple[Count, ...] = ()
    turn: bool = False
    silent_since: Time | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class VirtualClusterPlan:
    consumers: Count
    """How many are wanted."""
    running: int | None = None
    lag: int | None = None
    lost: int = 0
    """Offsets that retention removed unread."""
    delay: float | None = None
    max_delay: float
    arrival_rate: float | None = None
    handled_rate: float | None = None
    speed: float | None = None
    """Events a second that one consumer can handle."""
    startup: float | None = None
    pause: float | None = None
    catch_up_seconds: float | None = None
    """While events are late: the time until they no longer are. None if that is not in sight."""
    observe_only: bool = False
    reasons: tuple[Reason, ...] = ()
    alerts: tuple[Reason, ...] = ()
    last_resize: Resize | None = None
    holdings: dict[str, Holding] = field(default_factory=dict)
    """By node."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Growth:
    """A worker pool's latest scale-up, kept in order to judge whether it helped."""

    before: int
    pages: float | None
    arrived: Time | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class WorkerPoolPlan:
    units: Count
    """How many are wanted. They are placed wherever consumers leave room."""
    wait: float | None = None
    max_wait: float
    waiting: int | None = None
    workers: int = 0
    busy: int = 0
    by_connector: dict[str, float] = field(default_factory=dict)
    by_tenant: dict[str, float] = field(default_factory=dict)
    """The longest waits."""
    reasons: tuple[Reason, ...] = ()
    alerts: tuple[Reason, ...] = ()
    growth: Growth | None = None
    pressed_since: Time | None = None
    waiting_then: int | None = None
    calm_since: Time | None = None
    rests_until: Time | None = None
    """No scale-up starts before this, because the last one gained nothing."""


@dataclass(frozen=True, slots=True, kw_only=True)
class JobPlan:
    """A large job's share of the Spark cluster."""

    executors: Count
    running: int = 0
    reasons: tuple[Reason, ...] = ()


@dataclass(frozen=True, slots=True)
class Assignment:
    processes: Count
    """Consumers, or 1 for a Spark driver."""
    topics: Topics = ()
    offshoot: Offshoot | None = None
    """Set for a virtual cluster that is in no config. It runs its home's consumer."""
    ordinals: tuple[Count, ...] = ()
    """One for each process. A leader of an earlier release gives none."""
    turn: bool = False
    """This node may replace its outdated processes. One node has the turn at a time."""
    max_delay: float | None = None
    """For handlers, which count their late events."""

    def with_processes(self, processes: int) -> "Assignment":
        return Assignment(processes, self.topics, self.offshoot, max_delay=self.max_delay)


@dataclass(frozen=True, slots=True)
class NodePlan:
    virtual_clusters: dict[str, Assignment] = field(default_factory=dict)
    version: int = field(default=0, compare=False)
    """The plan in which this node's share last changed."""
    drain: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class PoolNode:
    stage: Stage
    since: Time
    units: int
    price: float
    name: str | None = None
    """The name that its agent reports, once it has."""
    inherited: bool = False
    """It was there before tidegate was, so it may be running something else."""
    cause: Reason | None = None
    """Why it is leaving."""
    replacing: bool = False
    """It works on, while room is made for its work elsewhere."""


@dataclass(frozen=True, slots=True, kw_only=True)
class BackOff:
    failures: int
    until: Time
    cause: str


@dataclass(frozen=True, slots=True, kw_only=True)
class PoolPlan:
    nodes: dict[str, PoolNode] = field(default_factory=dict)
    """By machine id."""
    has_been_read: bool = False
    launching: Count = 0
    """Nodes that are asked for, and have no machine yet."""
    asked_at: Time | None = None
    back_off: BackOff | None = None
    last_failure: str | None = None
    """The id of the last failed launch that was acted on."""
    failing_since: Time | None = None
    """When a launch was first seen to fail, if no machine has come since."""
    out_of_service: tuple[str, ...] = ()
    """Machines whose agents report, but that are not in service: booting, warm, or on standby."""
    surplus_since: Time | None = None
    cost: float = 0.0
    """The hourly cost of all nodes but those being terminated."""
    reasons: tuple[Reason, ...] = ()
    alerts: tuple[Reason, ...] = ()

    def count(self, *stages: Stage) -> int:
        return sum(node.stage in stages for node in self.nodes.values())

    @property
    def coming(self) -> int:
        return self.count("coming") + self.launching


@dataclass(frozen=True, slots=True, kw_only=True)
class Move:
    tenant: TopicText
    source: str
    target: str
    since: Time
    reason: Reason
    stage: Literal["proposed", "preparing", "stopping"] = "stopping"
    """While it prepares, both groups work off their backlog, so that the stop makes nothing late."""
    obstacle: str | None = None
    """Why it stays in `preparing`. That is no stage of its own, as an earlier release could not read one."""
    watched: bool = True
    """False if the source only crashed before it, so that there is nothing to go back to."""

    @property
    def goes_back(self) -> bool:
        """It undoes a move whose groups did not start."""
        return self.reason.code == Code.MOVE_FAILED


@dataclass(frozen=True, slots=True, kw_only=True)
class Standing:
    """Where one tenant is, and how it has behaved. A quiet tenant at home has none."""

    away: str | None = None
    """The virtual cluster that serves it in place of its home."""
    calm_since: Time | None = None
    strikes: tuple[Time, ...] = ()
    """When it last made its neighbours late."""
    evictions: int = 0
    moved_at: Time | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Roster:
    """All that is known of one virtual cluster's own tenants beyond what the config says."""

    adopted: tuple[TopicText, ...] = ()
    """New tenants that were placed here."""
    standings: dict[TopicText, Standing] = field(default_factory=dict)
    move: Move | None = None
    failure: Reason | None = None
    rests_until: Time | None = None
    """No move starts by itself before this."""
    trial: Move | None = None
    """The last move, from its hand-over until both groups have started or it has been undone."""
    undone: Move | None = None
    """The last move that was undone, until one succeeds."""
    setbacks: int = 0
    """How many in a row were undone."""


def offshoots_in(rosters: Mapping[str, Roster]) -> Iterator[Offshoot]:
    for home, roster in rosters.items():
        for tenant, standing in roster.standings.items():
            if standing.away == (offshoot := Offshoot(home, tenant)).name:
                yield offshoot


def paused_among(
    names: Iterable[str], overrides: Iterable[Override], rosters: Mapping[str, Roster]
) -> dict[str, Override]:
    """A pause of a home holds its offshoots too."""
    pauses = {override.subject: override for override in overrides if override.kind == "pause"}
    homes = {offshoot.name: offshoot.home for offshoot in offshoots_in(rosters)}
    return {
        name: pause
        for name in (names if pauses else ())
        if (pause := pauses.get(name) or pauses.get(homes.get(name, name)) or pauses.get(EVERYTHING))
    }


def moves_under_way(rosters: Mapping[str, Roster]) -> dict[str, Move]:
    """By the tenant's home."""
    return {
        home: roster.move
        for home, roster in rosters.items()
        if roster.move and roster.move.stage == "stopping"
    }


def stopped_for_moves(rosters: Mapping[str, Roster]) -> set[str]:
    return {name for move in moves_under_way(rosters).values() for name in (move.source, move.target)}


@dataclass(frozen=True, slots=True, kw_only=True)
class Plan:
    version: int = 0
    """Rises each time that a size or a placement changes. 0 for a plan that was never published."""
    time: Time
    virtual_clusters: dict[str, VirtualClusterPlan] = field(default_factory=dict)
    worker_pools: dict[str, WorkerPoolPlan] = field(default_factory=dict)
    jobs: dict[str, JobPlan] = field(default_factory=dict)
    nodes: dict[str, NodePlan] = field(default_factory=dict)
    lost_nodes: dict[str, Time] = field(default_factory=dict)
    """Those that have lately stopped reporting unannounced, and when."""
    pools: dict[str, PoolPlan] = field(default_factory=dict)
    rosters: dict[str, Roster] = field(default_factory=dict)
    tenants: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """Those that each virtual cluster serves now."""
    overrides: tuple[Override, ...] = ()
    alerts: tuple[Reason, ...] = ()
    """Those that concern no single virtual cluster or pool."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def moves(self) -> tuple[Move, ...]:
        return tuple(roster.move for roster in self.rosters.values() if roster.move)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def cost(self) -> float | None:
        """The hourly cost of all pools."""
        return round(sum(pool.cost for pool in self.pools.values()), 6) if self.pools else None

    @property
    def has_alerts(self) -> bool:
        owners: tuple[VirtualClusterPlan | WorkerPoolPlan | PoolPlan, ...] = (
            *self.worker_pools.values(),
            *self.virtual_clusters.values(),
            *self.pools.values(),
        )
        return bool(self.alerts) or any(owner.alerts for owner in owners)

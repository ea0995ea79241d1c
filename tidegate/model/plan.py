"""What should run where, with a reason for every number."""

from dataclasses import dataclass, field
from typing import Annotated

from pydantic import Field

from tidegate.model.codec import Time
from tidegate.model.fields import Count
from tidegate.model.topics import TOPIC_NAME

# Topics reach consumers' environments, so a forged plan must not be able to put other text there.
Topics = tuple[Annotated[str, Field(pattern=f"^{TOPIC_NAME}$")], ...]


@dataclass(frozen=True, slots=True)
class Reason:
    """A stable code for programs, and a sentence with the figures in it for people."""

    code: str
    text: str
    command: str | None = None
    """What to run next."""


@dataclass(frozen=True, slots=True)
class Resize:
    time: Time
    before: int
    after: int
    reasons: tuple[Reason, ...]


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


@dataclass(frozen=True, slots=True)
class Assignment:
    processes: Count
    """Consumers, or 1 for a Spark driver."""
    topics: Topics = ()


@dataclass(frozen=True, slots=True)
class NodePlan:
    virtual_clusters: dict[str, Assignment] = field(default_factory=dict)
    version: int = field(default=0, compare=False)
    """The plan in which this node's share last changed."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Plan:
    version: int = 0
    """Rises each time that a size or a placement changes. 0 for a plan that was never published."""
    time: Time
    virtual_clusters: dict[str, VirtualClusterPlan] = field(default_factory=dict)
    nodes: dict[str, NodePlan] = field(default_factory=dict)
    alerts: tuple[Reason, ...] = ()
    """Those that concern no single virtual cluster."""

    @property
    def has_alerts(self) -> bool:
        return bool(self.alerts) or any(each.alerts for each in self.virtual_clusters.values())

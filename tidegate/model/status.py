"""A region at a glance: what `status` shows, and what the daemon serves and exports."""

from dataclasses import dataclass, field

from tidegate.model.audit import AuditSummary
from tidegate.model.plan import Plan, Reason
from tidegate.model.reports import NodeReport


@dataclass(frozen=True, slots=True, kw_only=True)
class Status:
    region: str | None = None
    plan: Plan | None = None
    leader: str | None = None
    dry_run: bool = False
    nodes: dict[str, NodeReport] = field(default_factory=dict)
    audits: dict[str, AuditSummary] = field(default_factory=dict)
    alerts: tuple[Reason, ...] = ()
    """Those that are not in the plan, such as that it is stale."""

    @property
    def has_alerts(self) -> bool:
        return bool(self.alerts) or (self.plan is not None and self.plan.has_alerts)

"""The daemon's Prometheus metrics. Their names and labels are public API."""

from collections import Counter as Tally
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict
from typing import Any, get_args

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from tidegate.model.audit import AuditSummary, latest_of
from tidegate.model.overrides import Kind
from tidegate.model.plan import Plan, Stage, moves_under_way
from tidegate.model.status import Status

# Metric name: (help, the attribute that holds the value). An unknown value has no sample.
Table = Mapping[str, tuple[str, str]]
VIRTUAL_CLUSTER: Table = {
    "lag_offsets": ("Offsets not yet handled.", "lag"),
    "lost_offsets": ("Offsets that retention removed unread.", "lost"),
    "delay_seconds": ("Age of the oldest event not yet handled.", "delay"),
    "max_delay_seconds": ("The delay to keep.", "max_delay"),
    "arrival_rate": ("Offsets written each second.", "arrival_rate"),
    "handled_rate": ("Offsets committed each second.", "handled_rate"),
    "consumer_speed": ("Offsets that one consumer can handle each second.", "speed"),
    "consumers_wanted": ("Consumers in the plan.", "consumers"),
    "consumers_running": ("Consumers that are running.", "running"),
    "observe_only": ("1 if the wanted size is only advice.", "observe_only"),
}
NODE: Table = {
    "node_units": ("Units that the node has.", "units"),
    "node_units_used": ("Units that its processes take.", "units_used"),
    "node_cpu_ratio": ("CPU use, averaged over 30 seconds.", "cpu"),
    "node_healthy": ("1 if the node may start processes.", "healthy"),
}
RECORDER: Table = {
    "recorder_healthy": ("1 if none of the node's trace files is stuck.", "healthy"),
    "recorder_waiting_files": ("Trace files that are not yet uploaded.", "waiting_files"),
    "recorder_waiting_bytes": ("Their size.", "waiting_bytes"),
}
WORKER_POOL: Table = {
    "job_wait_seconds": ("The longest wait, of the jobs that could run or have just started.", "wait"),
    "job_max_wait_seconds": ("The wait to keep.", "max_wait"),
    "jobs_waiting": ("Ingestion jobs that could run, and have no worker.", "waiting"),
    "workers": ("Ingestion workers on all nodes.", "workers"),
    "workers_busy": ("Those that run a job.", "busy"),
    "worker_units_wanted": ("Units of nodes in the plan.", "units"),
}
AUDIT: Table = {
    "audit_timestamp_seconds": ("When the last audit of this kind ended: recent, daily or manual.", "time"),
    "audit_repaired_events": ("Events that it put back.", "repaired"),
}


class Exposition:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self._leader = Gauge("tidegate_leader", "1 if this daemon holds the lock.", registry=registry)
        self._rounds = Histogram(
            "tidegate_round_seconds",
            "Time that a round takes.",
            buckets=(0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30),
            registry=registry,
        )
        self._last_round = Gauge(
            "tidegate_last_round_timestamp_seconds", "When a round last ended.", registry=registry
        )
        self._decisions = Counter(
            "tidegate_decisions",
            "Decisions, by their last reason and by what they did: grow, shrink or hold.",
            ("virtual_cluster", "reason", "action"),
            registry=registry,
        )
        self._drift = Gauge(
            "tidegate_thresholds_drift", "Thresholds that differ from the file's.", registry=registry
        )
        self._invalid = Gauge(
            "tidegate_thresholds_invalid", "1 while Consul's thresholds are refused.", registry=registry
        )

    def follow_status(self, status: Callable[[], Status]) -> None:
        self.registry.register(_StatusCollector(status))

    def follow_leadership(self, leads: Callable[[], bool]) -> None:
        self._leader.set_function(leads)

    def count_round(self, seconds: float) -> None:
        self._rounds.observe(seconds)
        self._last_round.set_to_current_time()

    def count_decision(self, virtual_cluster: str, reason: str, change: int) -> None:
        action = "grow" if change > 0 else "shrink" if change < 0 else "hold"
        self._decisions.labels(virtual_cluster, reason, action).inc()

    def forget(self, virtual_cluster: str) -> None:
        """Offshoots come and go, and their series must not pile up."""
        for sample in next(iter(self._decisions.collect())).samples:
            if sample.labels["virtual_cluster"] == virtual_cluster and sample.name.endswith("_total"):
                self._decisions.remove(*sample.labels.values())

    def show_thresholds(self, drift: int, *, valid: bool) -> None:
        self._drift.set(drift)
        self._invalid.set(not valid)

    def render(self) -> bytes:
        return generate_latest(self.registry)


class _StatusCollector:
    """Builds series from the status at each scrape, so that none outlives its virtual cluster or node."""

    def __init__(self, status: Callable[[], Status]) -> None:
        self._status = status

    def collect(self) -> Iterator[Metric]:
        status = self._status()
        virtual_clusters = status.plan.virtual_clusters if status.plan else {}
        recorders = {node: report.recorder for node, report in status.nodes.items()}
        yield from _gauges(VIRTUAL_CLUSTER, "virtual_cluster", virtual_clusters)
        yield from _gauges(NODE, "node", status.nodes)
        yield from _fleet(status.plan or Plan(time=0))
        yield from _gauges(RECORDER, "node", recorders)
        yield from _audits(status.audits)
        yield from _ingestion(status)
        yield GaugeMetricFamily(
            "tidegate_plan_version", "Version of the plan.", status.plan.version if status.plan else 0
        )

        crashes = CounterMetricFamily(
            "tidegate_consumer_crashes", "Processes that ended unasked.", labels=("virtual_cluster", "node")
        )
        for node, report in status.nodes.items():
            for name, service in report.virtual_clusters.items():
                crashes.add_metric((name, node), service.crashes)
        yield crashes

        raised = Tally(
            ("", alert.code) for alert in (*status.alerts, *(status.plan.alerts if status.plan else ()))
        )
        raised.update((name, alert.code) for name, own in virtual_clusters.items() for alert in own.alerts)
        plan = status.plan or Plan(time=0)
        raised.update(("", each.code) for own in plan.pools.values() for each in own.alerts)
        raised.update(("", each.code) for own in plan.worker_pools.values() for each in own.alerts)
        alerts = GaugeMetricFamily(
            "tidegate_alerts",
            "Alerts that are raised now. Those of the region and its pools have no virtual_cluster.",
            labels=("virtual_cluster", "code"),
        )
        for labels, count in raised.items():
            alerts.add_metric(labels, count)
        yield alerts


def _fleet(plan: Plan) -> Iterator[Metric]:
    yield from _gauges(
        {"pool_cost_per_hour": ("What its nodes cost, at the config's prices.", "cost")}, "pool", plan.pools
    )
    nodes = GaugeMetricFamily("tidegate_pool_nodes", "A pool's nodes, by stage.", labels=("pool", "stage"))
    for name, pool in plan.pools.items():
        for stage in get_args(Stage):
            nodes.add_metric((name, stage), pool.coming if stage == "coming" else pool.count(stage))
    yield nodes
    overrides = GaugeMetricFamily("tidegate_overrides", "Orders in force, by kind.", labels=("kind",))
    for kind in get_args(Kind):
        overrides.add_metric((kind,), sum(each.kind == kind for each in plan.overrides))
    yield overrides
    yield GaugeMetricFamily(
        "tidegate_moves_under_way", "Tenants that are being moved.", len(moves_under_way(plan.rosters))
    )
    away = sum(each.away is not None for own in plan.rosters.values() for each in own.standings.values())
    yield GaugeMetricFamily("tidegate_tenants_away", "Tenants that are served away from their home.", away)


def _ingestion(status: Status) -> Iterator[Metric]:
    pools = status.plan.worker_pools if status.plan else {}
    yield from _gauges(WORKER_POOL, "worker_pool", pools)
    for label in ("connector", "tenant"):
        waits = GaugeMetricFamily(
            f"tidegate_{label}_job_wait_seconds",
            f"The longest wait, for the ten worst {label}s.",
            labels=("worker_pool", label),
        )
        for name, own in pools.items():
            for each, wait in getattr(own, f"by_{label}").items():
                waits.add_metric((name, each), wait)
        yield waits
    workers = GaugeMetricFamily(
        "tidegate_node_workers", "A node's ingestion workers.", labels=("node", "worker_pool")
    )
    for node, report in status.nodes.items():
        for name, crew in report.ingestion.crews.items() if report.ingestion else ():
            workers.add_metric((node, name), crew.workers)
    yield workers


def _audits(audits: Mapping[str, AuditSummary]) -> Iterator[Metric]:
    yield from _gauges(AUDIT, "audit", audits)
    books = GaugeMetricFamily(
        "tidegate_audit_events", "The books of the audit's window.", labels=("audit", "pipeline", "outcome")
    )
    for kind, summary in audits.items():
        for pipeline, own in summary.books.items():
            for outcome, count in asdict(own).items():
                books.add_metric((kind, pipeline, outcome), count)
    yield books
    missing = GaugeMetricFamily(
        "tidegate_missing_events",
        "Events that audits have found missing, and that are not yet accounted for.",
        labels=("tenant", "pipeline", "cause", "action"),
    )
    for each in latest_of(audits).open:
        missing.add_metric((each.tenant, each.pipeline, each.cause, each.action), each.events)
    yield missing


def _gauges(table: Table, label: str, subjects: Mapping[str, Any]) -> Iterator[Metric]:
    for name, (documentation, attribute) in table.items():
        family = GaugeMetricFamily(f"tidegate_{name}", documentation, labels=(label,))
        for subject, source in subjects.items():
            if (value := getattr(source, attribute)) is not None:
                family.add_metric((subject,), float(value))
        yield family

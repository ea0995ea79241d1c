"""The tables of `status` and `plan`."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from coordinator.views.text import plain, table
from tidegate.model.plan import Plan, Reason, VirtualClusterPlan
from tidegate.model.reports import NodeReport
from tidegate.model.status import Status
from tidegate.model.units import say_duration, say_number


def status_view(status: Status) -> RenderableType:
    role = "dry run" if status.dry_run else f"leader {status.leader}" if status.leader else "no leader"
    version = f"plan {status.plan.version}" if status.plan and status.plan.version else "no plan published"
    parts: list[RenderableType] = [plain(f"{version}, {role}", "dim")]
    if status.plan:
        parts.append(_virtual_clusters(status.plan))
    if status.nodes:
        parts += ["", _nodes(status.nodes)]
    if alerts := list(_alerts(status.plan, status.alerts)):
        parts += ["", *alerts]
    return Group(*parts)


def plan_view(plan: Plan) -> RenderableType:
    reasons = (
        plain(f"{name}: {' '.join(each.text for each in own.reasons)}")
        for name, own in plan.virtual_clusters.items()
    )
    return Group(_virtual_clusters(plan), "", *reasons, *_alerts(plan, ()))


def _virtual_clusters(plan: Plan) -> Table:
    headers = ("VIRTUAL CLUSTER", ">IN/S", ">OUT/S", ">LAG", ">DELAY", ">RUNNING", ">WANTED", "WHY")
    return table(headers, (_virtual_cluster(name, own) for name, own in plan.virtual_clusters.items()))


def _virtual_cluster(name: str, own: VirtualClusterPlan) -> list[str | Text]:
    late = own.delay is not None and own.delay > own.max_delay
    return [
        name,
        *(_known(figure, say_number) for figure in (own.arrival_rate, own.handled_rate, own.lag)),
        plain(f"{_known(own.delay, say_duration)}/{say_duration(own.max_delay)}", "red" if late else ""),
        _known(own.running, say_number),
        plain(f"({own.consumers})" if own.observe_only else str(own.consumers), "bold"),
        own.reasons[-1].code if own.reasons else "",
    ]


def _known(figure: float | None, say: Callable[[float], str]) -> str:
    return "?" if figure is None else say(figure)


def _nodes(nodes: Mapping[str, NodeReport]) -> Table:
    def row(name: str, report: NodeReport) -> list[str | Text]:
        runs = ", ".join(
            f"{served} x{each.present}" for served, each in report.virtual_clusters.items() if each.present
        )
        state = "leaving" if report.leaving else "ok" if report.healthy else plain("unhealthy", "red")
        recorder = "ok" if report.recorder.healthy else plain("failing", "red")
        return [
            name,
            f"{report.units_used}/{report.units}",
            f"{report.cpu:.0%}",
            state,
            recorder,
            runs or "-",
        ]

    return table(
        ("NODE", ">UNITS", ">CPU", "STATE", "RECORDER", "PROCESSES"), (row(*item) for item in nodes.items())
    )


def _alerts(plan: Plan | None, others: Sequence[Reason]) -> Iterator[Text]:
    for alert in (*others, *(plan.alerts if plan else ())):
        yield plain(f"! {alert.code}: {alert.text}", "yellow")
    for name, own in (plan.virtual_clusters if plan else {}).items():
        for alert in own.alerts:
            yield plain(f"! {name}: {alert.code}: {alert.text}", "yellow")

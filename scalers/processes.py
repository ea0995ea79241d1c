"""Consumers that are processes, which the agents start and stop."""

from statistics import fmean

from scalers.base import Consumers
from tidegate.model.plan import Reason
from tidegate.model.reports import Fleet, ServiceReport


def services(name: str, fleet: Fleet) -> dict[str, ServiceReport]:
    return {
        node: report.virtual_clusters[name]
        for node, report in fleet.nodes.items()
        if name in report.virtual_clusters
    }


def node_alerts(name: str, fleet: Fleet) -> tuple[Reason, ...]:
    return tuple(
        Reason(alert.code, f"On node {node}: {alert.text}")
        for node, service in services(name, fleet).items()
        for alert in service.alerts
    )


class Processes:
    def observe(self, name: str, fleet: Fleet) -> Consumers:
        reports = services(name, fleet).values()
        speeds = [report.speed for report in reports if report.speed for _ in range(report.running)]
        return Consumers(
            running=sum(report.running for report in reports),
            starting=sum(report.starting for report in reports),
            speed=fmean(speeds) if speeds else None,
            alerts=node_alerts(name, fleet),
        )

    def processes(self, consumers: int) -> int:
        return consumers

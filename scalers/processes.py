"""Consumers that are processes, which the agents start and stop."""

from statistics import fmean

from scalers.base import Consumers
from tidegate.model.plan import Reason
from tidegate.model.reports import Fleet


def node_alerts(name: str, fleet: Fleet) -> tuple[Reason, ...]:
    return tuple(
        Reason(alert.code, f"On node {node}: {alert.text}")
        for node, service in fleet.services.get(name, {}).items()
        for alert in service.alerts
    )


class Processes:
    def observe(self, name: str, fleet: Fleet) -> Consumers:
        reports = fleet.services.get(name, {}).values()
        speeds = [report.speed for report in reports if report.speed for _ in range(report.running)]
        return Consumers(
            running=sum(report.running for report in reports),
            starting=sum(report.starting for report in reports),
            speed=fmean(speeds) if speeds else None,
            alerts=node_alerts(name, fleet),
        )

    def processes(self, consumers: int) -> int:
        return consumers

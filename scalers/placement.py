"""Which node runs which processes. A pure function of what is wanted and what nodes report."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from tidegate.model.plan import Assignment, NodePlan
from tidegate.model.reports import NodeReport


class Placement(NamedTuple):
    nodes: dict[str, NodePlan]
    unplaced: dict[str, int]
    """Processes that no node can take, by virtual cluster."""


def place(
    wanted: Mapping[str, Assignment], reports: Mapping[str, NodeReport], previous: Mapping[str, NodePlan]
) -> Placement:
    """Processes stay where they are if they can. Earlier entries of `wanted` get free room first."""
    board = _Board(reports)
    for name, assignment in wanted.items():
        board.keep(name, assignment.processes, previous)
    unplaced = {}
    for name, assignment in wanted.items():
        if missing := board.fill(name, assignment.processes):
            unplaced[name] = missing
    nodes = {
        node: NodePlan(
            {
                name: Assignment(count, wanted[name].topics)
                for name, count in board.counts[node].items()
                if count
            }
        )
        for node in reports
    }
    return Placement(nodes, unplaced)


def why_not(name: str, report: NodeReport) -> str | None:
    """Why a node takes no more of a virtual cluster's processes, whatever room it has."""
    if report.leaving:
        return "it is shutting down"
    if name not in report.virtual_clusters:
        return f"its config has no consumer for {name}"
    return report.virtual_clusters[name].cannot_start or report.problem


class _Board:
    def __init__(self, reports: Mapping[str, NodeReport]) -> None:
        self._reports = reports
        self.counts: dict[str, Counter[str]] = {node: Counter() for node in reports}
        self._free = {node: report.units for node, report in reports.items()}

    def keep(self, name: str, wanted: int, previous: Mapping[str, NodePlan]) -> None:
        for node, report in self._reports.items():
            service = report.virtual_clusters.get(name)
            if service is None or report.leaving:
                continue
            present = service.present
            # A node that has no plan yet may be running an earlier one, from before Consul was emptied.
            planned = (
                previous[node].virtual_clusters.get(name, Assignment(0)).processes
                if node in previous
                else present
            )
            working = service.running if service.cannot_start else present if report.problem else planned
            self._add(node, name, min(planned, working, self._free[node] // service.units))
        holders = [node for node, counts in self.counts.items() if counts[name]]
        for _ in range(sum(self.counts[node][name] for node in holders) - wanted):
            self._add(max(holders, key=lambda node: self._dispensable(node, name)), name, -1)

    def fill(self, name: str, wanted: int) -> int:
        """Place what is missing, and return how many found no node that is likely to start them."""
        missing = wanted - sum(counts[name] for counts in self.counts.values())
        if not missing:
            return 0
        reports = {node: each for node, each in self._reports.items() if name in each.virtual_clusters}
        willing = [node for node, report in reports.items() if why_not(name, report) is None]
        missing = self._spread(name, missing, willing)
        # With nowhere better to go they stay where they fail, so that those agents keep trying.
        self._spread(
            name, missing, [node for node, each in reports.items() if each.healthy and not each.leaving]
        )
        return missing

    def _spread(self, name: str, missing: int, nodes: list[str]) -> int:
        def preference(node: str) -> tuple[bool, int, int, float, str]:
            count, report = self.counts[node][name], self._reports[node]
            return count >= report.virtual_clusters[name].present, count, -self._free[node], report.cpu, node

        while missing and (roomy := [node for node in nodes if self._fits(node, name)]):
            self._add(min(roomy, key=preference), name, 1)
            missing -= 1
        return missing

    def _dispensable(self, node: str, name: str) -> tuple[bool, bool, int, float, str]:
        count, report = self.counts[node][name], self._reports[node]
        return count > 0, count > report.virtual_clusters[name].running, count, report.cpu, node

    def _fits(self, node: str, name: str) -> bool:
        return self._free[node] >= self._reports[node].virtual_clusters[name].units

    def _add(self, node: str, name: str, count: int) -> None:
        self.counts[node][name] += count
        self._free[node] -= count * self._reports[node].virtual_clusters[name].units

"""What is wrong with the nodes that report, and which have stopped reporting unannounced. Pure."""

from collections.abc import Iterator, Mapping

from tidegate.model.plan import Plan, Reason
from tidegate.model.reasons import Code
from tidegate.model.reports import Fleet

LOST_FOR = 1800.0  # seconds for which it is shown, as nothing says whether a node is meant to return


def lost_nodes(plan: Plan, fleet: Fleet, in_force: Plan | None) -> dict[str, float]:
    """When each was first missed. A pool has alerts of its own for its nodes."""
    if in_force is None:
        return {}
    pooled = {node.name for pool in in_force.pools.values() for node in pool.nodes.values()}
    expected = {node: plan.time for node, share in in_force.nodes.items() if not share.drain}
    return {
        node: since
        for node, since in sorted((expected | in_force.lost_nodes).items())
        if node not in plan.nodes
        and not (node in fleet.nodes or node in fleet.stopped or node in pooled)
        and abs(plan.time - since) <= LOST_FOR
    }


def node_alerts(fleet: Fleet, lost: Mapping[str, float]) -> Iterator[Reason]:
    for node in lost:
        text = f"Node {node} has stopped reporting. It or its agent may be dead, or cut off from Consul."
        yield Reason(Code.NODE_LOST, text)
    for node, report in fleet.nodes.items():
        if report.problem:
            yield Reason(Code.NODE_UNHEALTHY, f"Node {node} starts nothing new: {report.problem}.")
        if report.ingestion and report.ingestion.problem:
            yield Reason(Code.INGESTION_UNHEALTHY, f"On node {node}: {report.ingestion.problem}")
        if report.recorder.problem:
            yield Reason(Code.RECORDER_UNHEALTHY, f"On node {node}: {report.recorder.problem}")
    for problem in fleet.unreadable:
        yield Reason(Code.UNREADABLE_REPORT, problem)

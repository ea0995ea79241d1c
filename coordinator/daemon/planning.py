"""The second step of a round: sizes from the rules, then a node for every process. Pure."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from coordinator.daemon.observe import Lags, combine, known_topics, scaler_for
from coordinator.sizing.decide import Decision, decide
from coordinator.sizing.memory import Memory
from scalers.placement import Placement, place, why_not
from tidegate.model.config import Config
from tidegate.model.plan import Assignment, NodePlan, Plan, Reason
from tidegate.model.reading import Reading
from tidegate.model.reports import Fleet
from tidegate.model.thresholds import ThresholdSet


@dataclass(frozen=True, kw_only=True)
class Observation:
    lags: Lags
    fleet: Fleet | None = None
    """None in a dry run, which does without Consul."""
    in_force: Plan | None = None
    settling: bool = False
    """Just after Consul comes back, a node with no report is more likely slow than dead."""


def reading_of(config: Config, seen: Observation, thresholds: ThresholdSet) -> Reading:
    return combine(config, seen.lags, seen.fleet, thresholds, seen.in_force)


def plan_round(
    config: Config, seen: Observation, thresholds: ThresholdSet, memories: Mapping[str, Memory]
) -> Decision:
    thresholds = thresholds.only(config.virtual_clusters)
    plan, memories = decide(reading_of(config, seen, thresholds), thresholds, memories)
    plan = _marked_as_advice(plan, config, seen.fleet)
    if seen.fleet is None:
        return Decision(plan, memories)

    previous = seen.in_force.nodes if seen.in_force else {}
    if seen.settling and previous.keys() - seen.fleet.nodes.keys():
        placement = Placement(previous, {})
    else:
        wanted = _wanted_processes(
            config, plan, thresholds, seen.fleet, known_topics(seen.lags, seen.in_force), previous
        )
        placement = place(wanted, seen.fleet.nodes, previous)
    virtual_clusters = {
        name: replace(
            own, alerts=_joined(own.alerts, tuple(_consumer_alerts(name, config, seen.fleet, placement)))
        )
        for name, own in plan.virtual_clusters.items()
    }
    plan = replace(
        plan, virtual_clusters=virtual_clusters, nodes=placement.nodes, alerts=tuple(_node_alerts(seen.fleet))
    )
    return Decision(plan, memories)


def versioned(plan: Plan, previous: Plan | None) -> Plan:
    """The version rises only when something must be done about the plan."""

    def sizes(of: Plan) -> dict[str, int]:
        return {name: each.consumers for name, each in of.virtual_clusters.items() if not each.observe_only}

    earlier = previous.nodes if previous else {}
    unchanged = previous is not None and sizes(previous) == sizes(plan) and earlier == plan.nodes
    version = (previous.version if previous else 0) + (not unchanged)
    nodes = {
        node: earlier[node] if earlier.get(node) == own else replace(own, version=version)
        for node, own in plan.nodes.items()
    }
    return replace(plan, version=version, nodes=nodes)


def _marked_as_advice(plan: Plan, config: Config, fleet: Fleet | None) -> Plan:
    """A virtual cluster that nothing can resize is only observed."""
    marked = {
        name: own if fleet and scaler_for(name, config, fleet) else replace(own, observe_only=True)
        for name, own in plan.virtual_clusters.items()
    }
    return replace(plan, virtual_clusters=marked)


def _wanted_processes(
    config: Config,
    plan: Plan,
    thresholds: ThresholdSet,
    fleet: Fleet,
    topics: Mapping[str, tuple[str, ...]],
    previous: Mapping[str, NodePlan],
) -> dict[str, Assignment]:
    wanted = {}
    for name in sorted(plan.virtual_clusters, key=lambda name: -thresholds.virtual_clusters[name].priority):
        if (scaler := scaler_for(name, config, fleet)) is None:
            continue
        own = plan.virtual_clusters[name]
        present = _present(name, fleet, previous)
        if own.observe_only or name not in topics:
            processes = present
        elif topics[name] or not config.virtual_clusters[name].selects_topics:
            processes = scaler.processes(own.consumers)
        else:
            processes = 0  # there is nothing to read yet
        if name in topics or present:
            wanted[name] = Assignment(processes, topics.get(name, ()))
    return wanted


def _present(name: str, fleet: Fleet, previous: Mapping[str, NodePlan]) -> int:
    if previous:
        return sum(node.virtual_clusters.get(name, Assignment(0)).processes for node in previous.values())
    services = (report.virtual_clusters.get(name) for report in fleet.nodes.values())
    return sum(service.present for service in services if service)


def _joined(from_rules: tuple[Reason, ...], from_nodes: tuple[Reason, ...]) -> tuple[Reason, ...]:
    """Where both raise the same alert, the nodes know the cause."""
    known = {alert.code for alert in from_nodes}
    return (*(alert for alert in from_rules if alert.code not in known), *from_nodes)


def _consumer_alerts(name: str, config: Config, fleet: Fleet, placement: Placement) -> Iterator[Reason]:
    if scaler := scaler_for(name, config, fleet):
        yield from scaler.observe(name, fleet).alerts[:10]
    if missing := placement.unplaced.get(name):
        causes = [f"{node}: {why_not(name, report) or 'it is full'}" for node, report in fleet.nodes.items()]
        cause = "; ".join(causes[:5]) or "no agent reports. Start one with `tidegate agent`"
        yield Reason("unschedulable", f"No node can start {missing} of its processes ({cause}).")


def _node_alerts(fleet: Fleet) -> Iterator[Reason]:
    for node, report in fleet.nodes.items():
        if report.problem:
            yield Reason("node_unhealthy", f"Node {node} starts nothing new: {report.problem}.")
        if report.recorder.problem:
            yield Reason("recorder_unhealthy", f"On node {node}: {report.recorder.problem}")
    for problem in fleet.unreadable:
        yield Reason("unreadable_report", problem)

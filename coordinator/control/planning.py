"""The second step of a round: sizes, a node for every process, and then pools and moves. Pure."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from coordinator.control.assigning import assign, unschedulable, until_replaced, wanted_processes
from coordinator.control.joining import Joining, only_joined
from coordinator.control.node_alerts import lost_nodes, node_alerts
from coordinator.control.nodes.planner import not_in_service, plan_pools, room_to_come, unhurried
from coordinator.control.readings import KafkaSnapshot, combine, known_topics, worker_readings
from coordinator.control.sizing.decide import Decision, decide
from coordinator.control.sizing.memory import Memory
from coordinator.control.sizing.virtual_cluster import Hold
from coordinator.control.tenancy.handover import holds_for_moves, thresholds_for
from coordinator.control.tenancy.room import Room
from coordinator.control.tenants import room_awaited, still_with_room, with_tenancy
from scalers.consumers import Consumers, consumers_in
from tidegate.config.schema import Config
from tidegate.config.thresholds import Thresholds, ThresholdSet
from tidegate.model.audit import audit_alerts
from tidegate.model.overrides import EVERYTHING, Overrides
from tidegate.model.plan import JobPlan, Plan, PoolPlan, Reason, Roster, offshoots_in, paused_among
from tidegate.model.reading import Reading
from tidegate.model.reasons import Code
from tidegate.model.reports import Fleet
from tidegate.model.waits import Waits

MAX_CONSUMER_ALERTS = 10


@dataclass(frozen=True, kw_only=True)
class Observation:
    lags: KafkaSnapshot
    waits: Mapping[str, Waits | str] = field(default_factory=dict)
    fleet: Fleet | None = None
    """None in a dry run, which does without Consul."""
    in_force: Plan | None = None
    earlier: Plan | None = None
    """The last round's plan, where that was not published."""
    rosters: Mapping[str, Roster] = field(default_factory=dict)
    """The rosters by which the lag was read."""
    overrides: Overrides = field(default_factory=Overrides)
    failures: Mapping[str, str] = field(default_factory=dict)
    """Why a virtual cluster's last resize failed."""
    settling: bool = False
    """Just after Consul comes back, a node with no report is more likely slow than dead."""
    joining: Mapping[str, Joining] = field(default_factory=dict)
    """What earlier rounds have shown of how each command's processes join their group."""
    asked: Mapping[str, int] = field(default_factory=dict)
    """Sizes that have come into force since the rest was observed."""
    held: frozenset[str] = frozenset()
    """The pools and worker pools whose plans stay as they are, by their keys in the config."""


class Inputs(NamedTuple):
    """All that a plan was decided from."""

    seen: Observation
    thresholds: ThresholdSet
    memories: Mapping[str, Memory]


def reading_of(config: Config, seen: Observation, thresholds: ThresholdSet) -> Reading:
    config, thresholds = _with_offshoots(config, thresholds, seen.rosters)
    return _reading(config, seen, _consumers(config, seen), thresholds)


def plan_round(
    config: Config, seen: Observation, thresholds: ThresholdSet, memories: Mapping[str, Memory]
) -> Decision:
    everything, limits = _with_offshoots(config, thresholds, seen.rosters)
    earlier, topics = seen.in_force or Plan(time=0), known_topics(seen.lags, seen.in_force)
    room = Room(everything, limits, earlier, seen.fleet or Fleet(), topics)
    seen = replace(seen, rosters=still_with_room(seen.rosters, room))
    plan, memories, homeless = _sizes_and_places(everything, seen, limits, memories, earlier.pools)
    if seen.fleet is not None and config.pools:
        frozen = EVERYTHING in seen.overrides.of("pause") or homeless is None
        _, processes, executors = room_awaited(replace(room, plan=plan))
        # To a pool, the executors that moves wait for are like those of one more job.
        demand = replace(plan, jobs=plan.jobs | {"": JobPlan(executors=executors)})
        homeless = Counter(homeless) + Counter(processes)
        pools = plan_pools(everything, demand, seen.fleet, seen.in_force, homeless, frozen=frozen)
        plan = replace(plan, pools=pools)
    held = {name: pool for name, pool in earlier.pools.items() if f"pools.{name}" in seen.held}
    room = replace(room, plan=replace(plan, pools=plan.pools | held))
    plan = with_tenancy(config, room, seen.lags, seen.in_force, memories, settling=seen.settling)
    return Decision(plan, memories)


def revised(
    config: Config, last: Inputs, latest: Decision, thresholds: ThresholdSet, overrides: Overrides
) -> Inputs:
    """What to decide from when thresholds or overrides change between two rounds.

    A virtual cluster that the change concerns goes on from the latest decision, as in a next round.
    Every other repeats that decision from the same inputs, so that it takes no second step on one reading.
    """
    plan = latest.plan
    in_force = replace(last.seen.in_force or Plan(time=0), nodes=plan.nodes, lost_nodes=plan.lost_nodes)
    before = replace(last.seen, in_force=in_force, rosters=plan.rosters)
    after = replace(before, overrides=overrides)
    old, new = _terms(config, before, last.thresholds), _terms(config, after, thresholds)
    concerned = {
        name: planned for name, planned in plan.virtual_clusters.items() if old.get(name) != new.get(name)
    }
    asked = {name: planned.consumers for name, planned in concerned.items() if not planned.observe_only}
    return Inputs(
        replace(after, asked={**after.asked, **asked}),
        thresholds,
        {**last.memories, **{name: latest.memories[name] for name in concerned}},
    )


def plan_again(config: Config, inputs: Inputs, latest: Plan) -> Decision:
    """Decide from `revised` inputs. What the last round began for pools and moves stands."""
    everything, limits = _with_offshoots(config, inputs.thresholds, latest.rosters)
    plan, memories, _ = _sizes_and_places(everything, inputs.seen, limits, inputs.memories, latest.pools)
    return Decision(replace(plan, pools=latest.pools, tenants=latest.tenants), memories)


def versioned(plan: Plan, previous: Plan | None) -> Plan:
    """The version rises only when something must be done about the plan."""

    def sizes(of: Plan) -> dict[str, int]:
        units = {name: pool.units for name, pool in of.worker_pools.items()}
        units |= {f"job {name}": job.executors for name, job in of.jobs.items()}
        return units | {
            name: planned.consumers
            for name, planned in of.virtual_clusters.items()
            if not planned.observe_only
        }

    earlier = previous.nodes if previous else {}
    unchanged = previous is not None and sizes(previous) == sizes(plan) and earlier == plan.nodes
    # A leader that died while it wrote may have left a node's version ahead of the plan's.
    latest = max(
        (previous.version if previous else 0, *(node_plan.version for node_plan in earlier.values()))
    )
    version = latest + (not unchanged)
    nodes = {
        node: earlier[node] if earlier.get(node) == node_plan else replace(node_plan, version=version)
        for node, node_plan in plan.nodes.items()
    }
    return replace(plan, version=version, nodes=nodes)


def _consumers(config: Config, seen: Observation) -> dict[str, Consumers]:
    found = consumers_in(config, seen.fleet) if seen.fleet else {}
    return only_joined(config, found, seen.lags.groups, seen.joining)


def _reading(
    config: Config, seen: Observation, consumers: Mapping[str, Consumers], thresholds: ThresholdSet
) -> Reading:
    reading = combine(config, seen.lags, consumers, thresholds, seen.in_force, seen.asked)
    fleet = None if seen.settling else seen.fleet
    return replace(reading, worker_pools=worker_readings(seen.waits, fleet, seen.in_force))


def _with_offshoots(
    config: Config, thresholds: ThresholdSet, rosters: Mapping[str, Roster]
) -> tuple[Config, ThresholdSet]:
    limits = thresholds_for(thresholds.only(config.virtual_clusters), rosters)
    return config.with_offshoots(offshoots_in(rosters)), limits


def _terms(
    config: Config, seen: Observation, thresholds: ThresholdSet
) -> dict[str, tuple[Thresholds, Hold | None]]:
    """What people have set for each virtual cluster."""
    config, thresholds = _with_offshoots(config, thresholds, seen.rosters)
    holds = _holds(config, seen, {})
    return {name: (limits, holds.get(name)) for name, limits in thresholds.virtual_clusters.items()}


def _sizes_and_places(
    config: Config,
    seen: Observation,
    thresholds: ThresholdSet,
    memories: Mapping[str, Memory],
    pools: Mapping[str, PoolPlan],
) -> tuple[Plan, dict[str, Memory], dict[str, int] | None]:
    """Also returns the processes that have no room, or None if nodes are not all seen."""
    fleet, consumers = seen.fleet, _consumers(config, seen)
    reading = _reading(config, seen, consumers, thresholds)
    holds, jobs = _holds(config, seen, consumers), fleet.jobs if fleet else {}
    plan, memories = decide(reading, thresholds, memories, holds, seen.earlier or seen.in_force, jobs=jobs)
    sizes = {
        name: planned
        if name in consumers and consumers[name].resizable
        else replace(planned, observe_only=True)
        for name, planned in plan.virtual_clusters.items()
    }
    for name, busy in seen.lags.busy.items():
        if isinstance(busy, str) and sizes[name].running:
            alert = Reason(Code.BUSY_UNKNOWN, f"Its busy share is unknown, so sizing ignores it. {busy}")
            sizes[name] = replace(sizes[name], alerts=(*sizes[name].alerts, alert))
    before = seen.in_force.worker_pools if seen.in_force else {}
    held = {name: pool for name, pool in before.items() if f"worker_pools.{name}" in seen.held}
    plan = replace(plan, worker_pools=plan.worker_pools | held)
    plan = replace(plan, virtual_clusters=sizes, rosters=dict(seen.rosters), overrides=seen.overrides.entries)
    if fleet is None:
        return plan, memories, None

    previous = seen.in_force.nodes if seen.in_force else {}
    raised = {name: list(found.alerts[:MAX_CONSUMER_ALERTS]) for name, found in consumers.items()}
    for name in seen.failures.keys() & raised.keys():
        raised[name].append(Reason(Code.RESIZE_FAILED, seen.failures[name], "tidegate doctor"))
    nodes, homeless = previous, None
    if not (seen.settling and previous.keys() - fleet.nodes.keys()):
        ordered = seen.overrides.of("drain").keys()
        drained = ordered | _leaving(pools) | not_in_service(config, fleet, seen.in_force)
        wanted = wanted_processes(
            config, plan, thresholds, fleet, known_topics(seen.lags, seen.in_force), previous
        )
        more = room_to_come(config, fleet, seen.in_force, plan.time)
        nodes, unplaced, homeless = assign(config, wanted, thresholds, fleet, previous, drained, more)
        patient = unhurried(pools, config.fleet, plan.time) - ordered
        nodes = until_replaced(config, wanted, fleet, nodes, patient, consumers)
        for name, missing in unplaced.items():
            # Room that a pool is about to supply is no cause for alarm. The rules say when it is overdue.
            if not more or missing > homeless.get(name, 0):
                raised[name].append(unschedulable(name, wanted[name], missing, fleet, drained))
    for name, alerts in raised.items():
        if alerts:
            sizes[name] = replace(sizes[name], alerts=_merged_alerts(sizes[name].alerts, alerts))
    plan = replace(plan, virtual_clusters=sizes, nodes=nodes)
    lost, audits = lost_nodes(plan, fleet, seen.in_force), fleet.audits if config.traces_kafka else {}
    regional = (*node_alerts(fleet, lost), *audit_alerts(audits, plan.time))
    return replace(plan, lost_nodes=lost, alerts=regional), memories, homeless


def _holds(config: Config, seen: Observation, consumers: Mapping[str, Consumers]) -> dict[str, Hold]:
    """A later kind of hold replaces an earlier one: unknown pods, then pauses, pins and moves."""
    unknown = Hold(Reason(Code.UNKNOWN, "Its pods cannot be counted, so the size stays as it is."))
    holds = {name: unknown for name, found in consumers.items() if found.running is None}
    for name, pause in paused_among(config.virtual_clusters, seen.overrides.entries, seen.rosters).items():
        whom = "--all" if pause.subject == EVERYTHING else pause.subject
        holds[name] = Hold(Reason(Code.PAUSED, str(pause), f"tidegate resume {whom}"))
    for name, pin in seen.overrides.of("pin").items():
        holds[name] = Hold(
            Reason(Code.PINNED, str(pin), f"tidegate resume {name}"), pin.consumers, name not in holds
        )
    return holds | holds_for_moves(seen.rosters)


def _leaving(pools: Mapping[str, PoolPlan]) -> set[str]:
    nodes = (node for pool in pools.values() for node in pool.nodes.values())
    return {node.name for node in nodes if node.name and node.stage in ("draining", "terminating")}


def _merged_alerts(from_rules: tuple[Reason, ...], from_nodes: list[Reason]) -> tuple[Reason, ...]:
    """Where both raise the same alert, the nodes know the cause."""
    known = {alert.code for alert in from_nodes}
    return (*(alert for alert in from_rules if alert.code not in known), *from_nodes)

"""The one decision function. The daemon and `plan` both call it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from coordinator.sizing.budget import Claim, share
from coordinator.sizing.limits import Proposal
from coordinator.sizing.virtual_cluster import Assessment, Memory, assess
from tidegate.model.plan import Plan, Resize, VirtualClusterPlan
from tidegate.model.reading import Reading, VirtualClusterReading
from tidegate.model.thresholds import ThresholdSet

_MISSING = VirtualClusterReading(problem="The reading has nothing on this virtual cluster.")


class Decision(NamedTuple):
    plan: Plan
    memories: dict[str, Memory]


def decide(reading: Reading, thresholds: ThresholdSet, memories: Mapping[str, Memory]) -> Decision:
    seen = {name: reading.virtual_clusters.get(name, _MISSING) for name in thresholds.virtual_clusters}
    assessed = {
        name: assess(seen[name], own, memories.get(name) or Memory(), reading.time)
        for name, own in thresholds.virtual_clusters.items()
    }
    plans, remembered = {}, {}
    for name, proposal in _within_budget(assessed, thresholds).items():
        own, (_, size, flow, speed, memory) = thresholds.virtual_clusters[name], assessed[name]
        memory = remembered[name] = _after(memory, proposal, size, seen[name], reading.time)
        plans[name] = VirtualClusterPlan(
            consumers=proposal.consumers,
            running=seen[name].consumers,
            lag=flow.lag if flow else None,
            lost=flow.lost if flow else 0,
            delay=flow.delay if flow else None,
            max_delay=own.max_delay,
            arrival_rate=memory.arrival_rate if flow else None,
            handled_rate=flow.handled_rate if flow else None,
            speed=speed,
            observe_only=own.observe_only,
            reasons=proposal.reasons,
            alerts=proposal.alerts,
            last_resize=memory.last_resize,
        )
    return Decision(Plan(time=reading.time, virtual_clusters=plans), remembered)


def _within_budget(assessed: Mapping[str, Assessment], thresholds: ThresholdSet) -> dict[str, Proposal]:
    proposals = {name: each.proposal for name, each in assessed.items()}
    if (budget := thresholds.budget.consumers) is None:
        return proposals
    claims = {}
    for name, each in assessed.items():
        own = thresholds.virtual_clusters[name]
        if not own.observe_only:
            blind = each.flow is None or each.flow.unreadable  # so others' demand must not shrink it
            minimum = max(own.min_consumers, each.size if blind else 0)
            claims[name] = Claim(each.proposal.consumers, minimum, own.priority, each.size)
    for name, granted in share(budget, claims).items():
        if granted < claims[name].wanted:
            text = f"{claims[name].wanted} are wanted, but its share of the budget of {budget} is {granted}."
            proposals[name] = proposals[name].moved_to(granted, "over_budget", text, alert=True)
    return proposals


def _after(memory: Memory, proposal: Proposal, size: int, seen: VirtualClusterReading, now: float) -> Memory:
    """Advice that nobody follows stands, and so keeps the idle time that earned it."""
    if proposal.consumers == size:
        return replace(memory, wanted=size)
    followed = seen.asked is not None
    repeated = proposal.consumers == memory.wanted
    return replace(
        memory,
        wanted=proposal.consumers,
        idle=0.0 if followed else memory.idle,
        last_resize=memory.last_resize
        if repeated
        else Resize(now, size, proposal.consumers, proposal.reasons),
    )

"""The one decision function. The daemon, `plan` and `simulate` all call it."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import NamedTuple

from coordinator.sizing.budget import Claim, share
from coordinator.sizing.limits import Proposal
from coordinator.sizing.memory import Memory
from coordinator.sizing.rules import Surplus
from coordinator.sizing.virtual_cluster import Assessment, Hold, assess
from tidegate.model.plan import Plan, Resize
from tidegate.model.reading import Reading, VirtualClusterReading
from tidegate.model.thresholds import ThresholdSet

_MISSING = VirtualClusterReading(problem="The reading has nothing on this virtual cluster.")


class Decision(NamedTuple):
    plan: Plan
    memories: dict[str, Memory]


def decide(
    reading: Reading,
    thresholds: ThresholdSet,
    memories: Mapping[str, Memory],
    holds: Mapping[str, Hold] | None = None,
) -> Decision:
    holds = holds or {}
    seen = {name: reading.virtual_clusters.get(name, _MISSING) for name in thresholds.virtual_clusters}
    assessed = {
        name: assess(name, seen[name], own, memories.get(name) or Memory(), reading.time, holds.get(name))
        for name, own in thresholds.virtual_clusters.items()
    }
    plans = {}
    for name, proposal in _within_budget(assessed, thresholds, holds).items():
        _, size, _, figures, memory = assessed[name]
        _note_size(memory, proposal, size, reading.time, followed=seen[name].asked is not None)
        plans[name] = replace(
            figures,
            consumers=proposal.consumers,
            observe_only=thresholds.virtual_clusters[name].observe_only,
            reasons=proposal.reasons,
            alerts=proposal.alerts,
            last_resize=memory.last_resize,
        )
    remembered = {name: each.memory for name, each in assessed.items()}
    return Decision(Plan(time=reading.time, virtual_clusters=plans), remembered)


def _within_budget(
    assessed: Mapping[str, Assessment], thresholds: ThresholdSet, held: Collection[str]
) -> dict[str, Proposal]:
    proposals = {name: each.proposal for name, each in assessed.items()}
    if (budget := thresholds.budget.consumers) is None:
        return proposals
    claims = {
        name: Claim(each.proposal.consumers, each.minimum, own.priority, each.size)
        for name, each in assessed.items()
        if not (own := thresholds.virtual_clusters[name]).observe_only
    }
    command = f"tidegate config set budget.consumers={sum(claim.wanted for claim in claims.values())}"
    taken = sum(claims.pop(name).wanted for name in held if name in claims)
    for name, granted in share(max(budget - taken, 0), claims).items():
        if granted < claims[name].wanted:
            text = f"{claims[name].wanted} are wanted, but its share of the budget of {budget} is {granted}."
            proposals[name] = proposals[name].moved_to(granted, "over_budget", text, command, alert=True)
    return proposals


def _note_size(memory: Memory, proposal: Proposal, size: int, now: float, *, followed: bool) -> None:
    """Advice that nobody follows stands, and so keeps the idle time that earned it."""
    if proposal.consumers != size:
        if proposal.consumers != memory.wanted:
            memory.last_resize = Resize(now, size, proposal.consumers, proposal.reasons)
        if followed:
            memory.surplus = Surplus()
    memory.wanted = proposal.consumers

"""Not buying what cannot help."""

from coordinator.sizing.gain import Ceiling
from coordinator.sizing.limits import Proposal
from coordinator.sizing.memory import Memory
from coordinator.sizing.observation import Observed
from tidegate.model.reading import VirtualClusterReading
from tidegate.model.units import say_duration, say_number

OVERDUE_STARTUPS, OVERDUE_SECONDS = 3, 120.0


def only_what_helps(
    proposal: Proposal, seen: VirtualClusterReading, memory: Memory, observed: Observed, size: int, now: float
) -> Proposal:
    if (ceiling := memory.gain.ceiling) and observed.calm and proposal.consumers >= ceiling.trial.before:
        return proposal.moved_to(ceiling.trial.before, "no_gain", _no_gain(ceiling, now), alert=True)

    running, orders = seen.consumers or 0, memory.study.resizes.orders
    waited = now - orders[0].time if orders else 0.0
    if waited > max(OVERDUE_STARTUPS * observed.startup, OVERDUE_SECONDS):
        text = f"{size - running} of {size} have not started in {say_duration(waited)}, so it adds no more."
        return proposal.moved_to(
            min(proposal.consumers, size), "unschedulable", text, "tidegate status", alert=True
        )

    if observed.demand.standing_still and proposal.consumers > size > 0:
        # One doubling, or the size for the load, shows whether more help. The backlog must not
        # multiply it for as long as an outage lasts.
        stalled = max(track.stalled for track in observed.flow.tracks)
        doubled = size if seen.asked is not None and memory.grew_while_still else 2 * size
        load = observed.demand.arriving / observed.speed if observed.speed else 0.0
        most = max(doubled, observed.capacity.size_for(load))
        memory.grew_while_still = True
        if proposal.consumers > most:
            text = (
                f"Nothing has been committed for {say_duration(stalled)}, so it goes no further than {most}."
            )
            return proposal.moved_to(most, "standing_still", text)
    memory.grew_while_still &= observed.demand.standing_still
    return proposal


def _no_gain(ceiling: Ceiling, now: float) -> str:
    trial = ceiling.trial
    return (
        f"Going from {trial.before} to {trial.after} took throughput from {say_number(trial.throughput)} to "
        f"{say_number(ceiling.measured)} events/s, so the limit is elsewhere, such as in the destination. "
        f"It stays at {trial.before}, and tries again in {say_duration(ceiling.until - now)}."
    )

"""One virtual cluster's round: the size that follows from its reading, within its limits."""

import copy
from dataclasses import replace
from typing import NamedTuple

from coordinator.sizing import alerts, limits
from coordinator.sizing.flow import is_stalled
from coordinator.sizing.forecast import Outlook
from coordinator.sizing.futility import only_what_helps
from coordinator.sizing.learning import Study
from coordinator.sizing.limits import Proposal
from coordinator.sizing.memory import Memory
from coordinator.sizing.observation import Observed, observe, timings, unsettle, usable_speed
from coordinator.sizing.projection import Backlog, Workforce
from coordinator.sizing.rules import Situation, Surplus, judge
from tidegate.model.plan import Reason, VirtualClusterPlan
from tidegate.model.reading import VirtualClusterReading
from tidegate.model.thresholds import Thresholds
from tidegate.model.units import say_count, say_duration, say_number, write_share

LOSING_COMMITS = 3
PROBE_AFTER_DELAYS, PROBE_STEP = 5, 0.15
MOST_CAUTION = 0.25


class Assessment(NamedTuple):
    proposal: Proposal
    size: int
    """The size in force."""
    minimum: int
    """What the budget must serve first."""
    figures: VirtualClusterPlan
    memory: Memory


class Hold(NamedTuple):
    """Something other than the rules sets the size."""

    reason: Reason
    consumers: int | None = None
    """By default, the size in force."""
    learns: bool = False


def assess(
    name: str,
    seen: VirtualClusterReading,
    thresholds: Thresholds,
    earlier: Memory,
    now: float,
    hold: Hold | None,
) -> Assessment:
    memory = copy.copy(earlier)
    size = next((each for each in (seen.asked, seen.consumers, memory.wanted) if each is not None), 0)
    restarting, memory.restarting = memory.restarting, False
    if seen.partitions is None or (seen.partitions and all(each.end is None for each in seen.partitions)):
        found = _blind(name, seen, thresholds, memory, size, now)
    else:
        afresh = restarting and hold is None and (memory.learned.speed or thresholds.rate)
        learns = hold is None or hold.learns
        found = _by_the_rules(name, seen, thresholds, memory, 0 if afresh else size, now, learns=learns)
    if hold is None:
        return found
    if not hold.learns:
        memory.study = Study(speed=memory.study.speed.disturbed())
    memory.surplus, proposal = Surplus(), found.proposal
    consumers = found.size if hold.consumers is None else hold.consumers
    # What the rules ran into on their way to another size is beside the point.
    kept = tuple(each for each in proposal.alerts if each not in proposal.reasons)
    return found._replace(proposal=Proposal(consumers, (hold.reason,), kept))


def _by_the_rules(
    name: str,
    seen: VirtualClusterReading,
    thresholds: Thresholds,
    memory: Memory,
    size: int,
    now: float,
    *,
    learns: bool,
) -> Assessment:
    observed = observe(seen, thresholds, memory, size, now, learns=learns)
    flow = observed.flow
    if not flow.partitions:  # none is started while there is nothing to read, and that wait is no start-up
        memory.study = Study()
    proposal, needed = _propose(seen, thresholds, memory, observed, size, now)
    proposal = only_what_helps(proposal, seen, memory, observed, size, now)
    if flow.partitions and not seen.splits_partitions:
        proposal = limits.within_partitions(proposal, flow, observed.speed)
    least = limits.minimum(thresholds, now, observed.lead)
    if not observed.calm:
        least = max(least, min(size, limits.most_consumers(thresholds)))
        if proposal.consumers < size and seen.rolling_out:
            proposal = proposal.moved_to(
                size, "rollout", f"Its pods are being replaced, so the size stays at {size}."
            )
        elif proposal.consumers < size:
            text = f"Part of Kafka is or was just unavailable, so the size stays at {size}."
            proposal = proposal.moved_to(size, "unknown", text)
    proposal = limits.within_thresholds(
        name, proposal, thresholds, least, short=needed > limits.most_consumers(thresholds)
    )

    delay, catch_up = flow.delay, None
    raised = [
        *(each for _, each in memory.notices.values()),
        *alerts.conditions(flow, observed.demand, observed.speed),
    ]
    if delay is not None and delay > thresholds.max_delay:
        at_work = size if seen.consumers is None else min(size, seen.consumers)
        catch_up = _catch_up(observed, memory.outlook, proposal.consumers, at_work, thresholds.max_delay)
        raised.append(alerts.late(flow, delay, thresholds.max_delay, catch_up))
    figures = VirtualClusterPlan(
        consumers=0,
        running=seen.consumers,
        lag=flow.lag,
        lost=sum([track.lost for track in flow.tracks]),
        delay=delay,
        max_delay=thresholds.max_delay,
        arrival_rate=flow.arriving,
        handled_rate=flow.handling,
        speed=None if observed.speed_is_a_floor else observed.speed,
        startup=memory.learned.startup,
        pause=memory.learned.pause,
        catch_up_seconds=catch_up,
    )
    return Assessment(proposal.with_alerts(*raised), size, least, figures, memory)


def _blind(
    name: str, seen: VirtualClusterReading, thresholds: Thresholds, memory: Memory, size: int, now: float
) -> Assessment:
    if memory.blind_since is None:
        memory.blind_since = now if memory.time is None else memory.time
    memory.surplus = Surplus()
    unsettle(memory, thresholds, now)
    size = size if seen.asked is not None else max(size, memory.wanted or 0)
    alert = Reason("unknown_lag", seen.problem or "The reading has no partitions.")
    if seen.partitions:
        named = ", ".join(f"{each.topic}:{each.partition}" for each in seen.partitions[:3])
        alert = Reason("unreadable_partition", f"No partition can be read: {named}.")
    proposal = Proposal(
        size, (Reason("unknown", f"The lag is unknown, so the size stays at {size}."),), (alert,)
    )
    if size < thresholds.fallback_consumers and (blind := now - memory.blind_since) > thresholds.max_delay:
        text = f"The lag has been unknown for {say_duration(blind)}, so it rises to its fallback size."
        proposal = proposal.moved_to(thresholds.fallback_consumers, "fallback", text, alert=True)
    least = limits.minimum(thresholds, now, sum(timings(memory, thresholds.max_delay)))
    proposal = limits.within_thresholds(name, proposal, thresholds, least, short=False)
    speed, is_a_floor = usable_speed(memory, seen, thresholds)
    figures = VirtualClusterPlan(
        consumers=0,
        running=seen.consumers,
        max_delay=thresholds.max_delay,
        speed=None if is_a_floor else speed,
    )
    return Assessment(proposal, size, proposal.consumers, figures, memory)


def _propose(
    seen: VirtualClusterReading,
    thresholds: Thresholds,
    memory: Memory,
    observed: Observed,
    size: int,
    now: float,
) -> tuple[Proposal, int]:
    """Also returns the size that the delay alone asks for."""
    waiting, outlook = observed.flow.waiting, memory.outlook
    if verdict := _at_rest(thresholds, memory, observed, size):
        return Proposal(verdict[0], (verdict[1],)), verdict[0]
    if seen.consumers is None and seen.asked is None:
        return Proposal(
            size, (Reason("unknown", f"The group's members cannot be counted, so the size stays at {size}."),)
        ), size
    if outlook is None or observed.speed is None or len(memory.arrivals) < 2 or not observed.interval:
        return _first_step(observed, size, waiting, has_rates=outlook is not None)

    verdict_now = judge(
        _situation(seen, thresholds, memory, observed, outlook, observed.speed, size, now), memory.surplus
    )
    consumers, reason, needed, memory.surplus = verdict_now
    proposal = Proposal(consumers, (reason,))
    if thresholds.headroom and consumers > needed and consumers != size:
        proposal = proposal.moved_to(
            consumers, "headroom", f"{write_share(thresholds.headroom)} headroom makes that {consumers}."
        )
    if observed.speed_is_a_floor:
        proposal = _feeling_its_way(proposal, thresholds, memory, observed, size)
    if (hot := len(observed.demand.hot)) and proposal.consumers < (kept := max(hot, min(size, hot + 1))):
        proposal = proposal.moved_to(
            kept, "hot_partition", f"A hot partition needs a consumer, so {kept} stay."
        )
    return proposal, needed


def _at_rest(
    thresholds: Thresholds, memory: Memory, observed: Observed, size: int
) -> tuple[int, Reason] | None:
    """Zero is for a virtual cluster that is quiet, and that can wake in time."""
    quiet_enough = memory.quiet_for >= max(thresholds.max_delay, 2 * observed.startup)
    if observed.flow.waiting or (size and not (quiet_enough and thresholds.min_consumers == 0)):
        return None
    waking = observed.startup + observed.pause
    if waking > thresholds.max_delay and memory.learned.startup is not None:
        return None
    return 0, Reason("idle", "Nothing is waiting or arriving, so no consumer needs to run.")


def _first_step(observed: Observed, size: int, waiting: int, *, has_rates: bool) -> tuple[Proposal, int]:
    if size == 0:
        return Proposal(
            1, (Reason("wake", f"{say_count(waiting, 'event')} waiting, and no consumer runs."),)
        ), 1
    if has_rates and observed.speed is None:
        reason = Reason(
            "learning",
            f"A consumer's speed is not known yet. It is learned once the {size} have had work to do.",
        )
    else:
        reason = Reason("first_reading", f"Rates need a second reading, so the size stays at {size}.")
    return Proposal(size, (reason,)), size


def _situation(
    seen: VirtualClusterReading,
    thresholds: Thresholds,
    memory: Memory,
    observed: Observed,
    outlook: Outlook,
    speed: float,
    size: int,
    now: float,
) -> Situation:
    resizes, capacity, flow = memory.study.resizes, observed.capacity, observed.flow
    if not seen.speed:
        speed /= 1 + min(memory.study.speed.spread, MOST_CAUTION)
    running = count = min(size if seen.consumers is None else seen.consumers, size)
    coming = []
    for order in resizes.orders:
        count += order.consumers
        coming.append((max(order.time + observed.startup - now, 0.0), capacity.of(count) * speed))
    working = capacity.of(running) * speed
    paused_for = max(resizes.changed + observed.pause - now, 0.0)
    idled = (
        flow.handling is not None
        and flow.handling < (working + outlook.latest) / 2
        and not observed.demand.standing_still
    )
    most = limits.most_consumers(thresholds)
    return Situation(
        size=size,
        running=running,
        speed=speed,
        capacity=capacity,
        workforce=Workforce(working, paused_for, coming, observed.pause),
        backlog=Backlog(observed.demand.waiting, memory.arrivals),
        outlook=outlook,
        max_delay=thresholds.max_delay,
        deadline=observed.deadline,
        wariness=observed.wariness,
        startup=observed.startup,
        pause=observed.pause,
        interval=observed.interval,
        headroom=thresholds.headroom,
        most=most,
        underused=idled and resizes.pause is None and not flow.saturated,
        followed=seen.asked is not None,
        losing=seen.asked is None and memory.losing_for >= LOSING_COMMITS,
        resizes_per_hour=resizes.per_hour,
    )


def _feeling_its_way(
    proposal: Proposal, thresholds: Thresholds, memory: Memory, observed: Observed, size: int
) -> Proposal:
    """With no speed to go by, it at most doubles, and it tries a few fewer after a long calm."""
    at_least = f"A consumer's speed is known only to be {say_number(observed.speed or 0)} events/s or more."
    if proposal.consumers > size and not any(track.behind for track in observed.flow.tracks):
        return Proposal(size, (Reason("learning", f"{at_least} No commit has fallen behind."),))
    if proposal.consumers > (doubled := max(2 * size, 1)):
        return proposal.moved_to(doubled, "learning", f"{at_least} So it goes no further than {doubled}.")
    if proposal.consumers == size > 1 and memory.calm_for >= PROBE_AFTER_DELAYS * max(
        thresholds.max_delay, observed.lead
    ):
        fewer = size - max(int(size * PROBE_STEP), 1)
        return proposal.moved_to(
            fewer, "learning", f"{at_least} {size} have kept up for a while, so it tries {fewer}."
        )
    return (
        proposal if proposal.consumers != size else replace(proposal, reasons=(Reason("learning", at_least),))
    )


def _catch_up(
    observed: Observed, outlook: Outlook | None, consumers: int, at_work: int, max_delay: float
) -> float | None:
    demand = observed.demand
    if outlook is None or observed.speed is None or demand.hot or demand.stuck or demand.standing_still:
        return None
    if is_stalled(observed.flow.oldest):  # the sum of the lags can then shrink while the delay grows
        return None
    gaining = observed.capacity.of(consumers) * observed.speed - outlook.near
    overdue = max(demand.waiting - outlook.near * max_delay, 0.0)
    return overdue / gaining + (observed.startup if consumers > at_work else 0.0) if gaining > 0 else None

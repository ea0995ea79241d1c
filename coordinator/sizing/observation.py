"""The first half of a virtual cluster's round: what the reading says, and what it teaches."""

import math
from typing import NamedTuple

from coordinator.sizing import alerts, gain, projection
from coordinator.sizing.capacity import Capacity
from coordinator.sizing.flow import Demand, Flow, demand, follow
from coordinator.sizing.forecast import Horizons, look_ahead
from coordinator.sizing.learning import learn
from coordinator.sizing.memory import Memory
from coordinator.sizing.offsets import Context, Mark
from coordinator.sizing.projection import Backlog
from coordinator.sizing.rules import Surplus
from tidegate.model.reading import VirtualClusterReading
from tidegate.model.thresholds import Thresholds

USUAL_STARTUP, USUAL_PAUSE = 30.0, 5.0
HELD_BACK, PAUSES_HELD_BACK = 0.04, 0.13  # of the delay, and of the pause
WARINESS_HOLDS_BACK = 0.3  # of the delay, at most
BATCH_SHARE = 0.25  # of the delay; Spark's work shows only when a batch ends
SETTLING = 120.0  # seconds after Kafka was last in trouble
NOTICE_SECONDS = 900.0


class Observed(NamedTuple):
    flow: Flow
    demand: Demand
    capacity: Capacity
    speed: float | None
    speed_is_a_floor: bool
    """No speed was given or measured, so this is only the most that a consumer was seen to handle."""
    startup: float
    pause: float
    interval: float
    deadline: float
    wariness: float
    """Rises from 0 to 1 as the share of late events nears and passes its goal."""
    calm: bool

    @property
    def lead(self) -> float:
        return self.interval + self.startup + self.pause


def timings(memory: Memory, max_delay: float) -> tuple[float, float]:
    """The start-up time and the pause: as learned, or else as they usually are."""
    startup, pause = memory.learned.startup, memory.learned.pause
    return (
        min(USUAL_STARTUP, max_delay / 2) if startup is None else startup,
        min(USUAL_PAUSE, max_delay / 10) if pause is None else pause,
    )


def late_goal(lead: float, max_delay: float) -> float:
    """The share of events that may be late. It is higher where more consumers cannot come in time."""
    return 0.01 if lead > max_delay else 0.001


def unsettle(memory: Memory, thresholds: Thresholds, now: float) -> None:
    memory.unsettled_until = now + max(SETTLING, thresholds.max_delay)


def usable_speed(
    memory: Memory, seen: VirtualClusterReading, thresholds: Thresholds
) -> tuple[float | None, bool]:
    """What one consumer gets through in a second, less what Spark's batches lose to their fixed time."""
    floor = memory.study.speed.at_least
    speed = memory.learned.speed or max(thresholds.rate or 0.0, floor)
    usable = speed * max(1 - seen.batch_overhead / (thresholds.max_delay / 3), 0.25)
    return usable or None, memory.learned.speed is None and thresholds.rate is None


def observe(
    seen: VirtualClusterReading,
    thresholds: Thresholds,
    memory: Memory,
    size: int,
    now: float,
    *,
    learns: bool,
) -> Observed:
    """Brings `memory` up to date."""
    max_delay = thresholds.max_delay
    elapsed = 0.0 if memory.time is None else max(now - memory.time, 0.0)
    patience = max(min(max_delay / 2, 60.0), memory.learned.startup or 0.0)
    context = Context(now, bool(seen.consumers), thresholds.start_from == "latest", patience)
    memory.tracks, flow = follow(memory.tracks, seen.partitions or (), context)
    after_a_gap, memory.time, memory.blind_since = memory.blind_since is not None, now, None
    if flow.unreadable or seen.under_replicated:
        unsettle(memory, thresholds, now)
    calm = learns and not seen.rolling_out and now >= memory.unsettled_until

    speed, _ = usable_speed(memory, seen, thresholds)
    wanted = demand(flow, speed, max_delay, splits_partitions=seen.splits_partitions)
    capacity = Capacity() if seen.splits_partitions else Capacity(flow.partitions, wanted.largest_share)
    if elapsed or memory.study.resizes.size is None:
        _learn(
            memory,
            seen,
            flow,
            wanted,
            capacity,
            size,
            now,
            elapsed,
            estimate=memory.learned.speed or thresholds.rate,
            calm=calm,
        )
    unknown_before, (speed, is_a_floor) = speed is None, usable_speed(memory, seen, thresholds)
    if unknown_before:
        wanted = demand(flow, speed, max_delay, splits_partitions=seen.splits_partitions)

    # Advice is not tied to the pace at which the readings were taken, and an outage is no round.
    interval = min(elapsed, max_delay / 4) if seen.asked is None or after_a_gap else elapsed
    startup, pause = timings(memory, max_delay)
    held_back = HELD_BACK * max_delay + PAUSES_HELD_BACK * pause + memory.skew
    held_back += BATCH_SHARE * max_delay if seen.batch_overhead else 0.0
    lead = interval + startup + pause
    wariness = min(max(memory.forecast.margin.late_share / late_goal(lead, max_delay) - 0.5, 0.0), 1.0)
    held_back += wariness * min(max(max_delay - held_back - lead, 0.0), WARINESS_HOLDS_BACK * max_delay)
    deadline = max(max_delay - held_back, max_delay / 4)
    observed = Observed(
        flow, wanted, capacity, speed, is_a_floor, startup, pause, interval, deadline, wariness, calm
    )
    if elapsed and flow.arriving is not None:
        _follow_load(memory, observed, max_delay, now, elapsed)
    elif not memory.arrivals:
        memory.arrivals = (Mark(now, memory.forecast.total),)
    notices = {code: each for code, each in memory.notices.items() if each[0] > now}
    memory.notices = notices | {each.code: (now + NOTICE_SECONDS, each) for each in alerts.happenings(flow)}
    return observed


def _learn(
    memory: Memory,
    seen: VirtualClusterReading,
    flow: Flow,
    wanted: Demand,
    capacity: Capacity,
    size: int,
    now: float,
    elapsed: float,
    *,
    estimate: float | None,
    calm: bool,
) -> None:
    before = memory.study
    teaches = calm and not (wanted.standing_still and before.resizes.pause is None)
    memory.learned, memory.study = learn(
        memory.learned, before, seen, flow, size, now, elapsed, estimate=estimate, calm=teaches
    )
    was, running = before.resizes.running, memory.study.resizes.running or 0
    if not calm:
        memory.gain = memory.gain._replace(trial=None)
        return
    if was is not None and was != running:
        memory.surplus = Surplus()
        growth = capacity.of(running) / capacity.of(was) if was else 1.0
        memory.gain = gain.on_resize(memory.gain, was, running, before.speed.throughput, growth)
    if memory.gain.trial or memory.gain.ceiling:
        memory.gain = gain.review(memory.gain, memory.study.speed, running, now)
    memory.calm_for = (
        memory.calm_for + elapsed if was == running and not any(t.behind for t in flow.tracks) else 0.0
    )


def _follow_load(memory: Memory, observed: Observed, max_delay: float, now: float, elapsed: float) -> None:
    flow, wanted = observed.flow, observed.demand
    late_events = (flow.handling or 0.0) * elapsed if wanted.delay > max_delay and observed.calm else 0.0
    horizons = Horizons(observed.lead, observed.lead - observed.deadline, max_delay)
    memory.forecast, memory.outlook = look_ahead(
        memory.forecast, wanted.arriving, late_events, now, elapsed, horizons
    )
    memory.arrivals = projection.remember(memory.arrivals, Mark(now, memory.forecast.total), max_delay)
    memory.quiet_for = 0.0 if flow.arriving else memory.quiet_for + elapsed

    in_order = Backlog(wanted.waiting, memory.arrivals).age()
    skew = 0.0 if in_order is None else min(wanted.delay - in_order, max_delay / 2)
    memory.skew = max(skew, memory.skew * math.exp(-elapsed / max_delay))
    if flow.handling:
        memory.losing_for = memory.losing_for + 1 if wanted.waiting > memory.waiting_at_commit else 0
        memory.waiting_at_commit = wanted.waiting

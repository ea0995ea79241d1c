"""One virtual cluster's round: what the reading says, what it teaches, and the size that follows."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

from coordinator.sizing import limits
from coordinator.sizing.learning import Learned, Study, blend, learn
from coordinator.sizing.limits import Proposal
from coordinator.sizing.offsets import Flow, Partition, Track, follow
from coordinator.sizing.rules import Situation, judge
from tidegate.model.plan import Reason, Resize
from tidegate.model.reading import VirtualClusterReading
from tidegate.model.thresholds import Thresholds
from tidegate.model.units import say_count, say_duration

USUAL_STARTUP = 30.0
USUAL_PAUSE = 3.0


@dataclass(frozen=True, slots=True, kw_only=True)
class Memory:
    """All that one round leaves for the next."""

    learned: Learned = field(default_factory=Learned)
    study: Study = field(default_factory=Study)
    tracks: dict[Partition, Track] = field(default_factory=dict)
    time: float | None = None
    arrival_rate: float | None = None
    idle: float = 0.0
    wanted: int | None = None
    last_resize: Resize | None = None


class Assessment(NamedTuple):
    proposal: Proposal
    size: int
    """The size in force."""
    flow: Flow | None
    speed: float | None
    memory: Memory


def assess(seen: VirtualClusterReading, thresholds: Thresholds, memory: Memory, now: float) -> Assessment:
    size = next((each for each in (seen.asked, seen.consumers, memory.wanted) if each is not None), 0)
    if seen.partitions is None or (seen.partitions and all(each.end is None for each in seen.partitions)):
        return _blind(seen, thresholds, memory, size)

    elapsed = 0.0 if memory.time is None else max(now - memory.time, 0.0)
    tracks, flow = follow(memory.tracks, seen.partitions, now)
    learned, study = learn(memory.learned, memory.study, seen, flow, now, elapsed)
    arrival_rate = _smoothed(memory.arrival_rate, flow, elapsed, thresholds.max_delay / 4)
    memory = replace(memory, learned=learned, study=study, tracks=tracks, time=now, arrival_rate=arrival_rate)
    speed = _speed(memory, seen, thresholds)

    if arrival_rate is None or (seen.consumers is None and seen.asked is None):
        proposal = _too_early(seen, flow, size)
    else:
        proposal, idle = _sized(seen, thresholds, memory, flow, size, speed, elapsed)
        memory = replace(memory, idle=idle)
    if flow.unreadable and proposal.consumers < size:
        proposal = proposal.moved_to(
            size, "unknown", f"Some partitions cannot be read, so the size stays at {size}."
        )
    falling_behind = proposal.reasons[0].code == "falling_behind"
    proposal = limits.within_thresholds(proposal, thresholds, falling_behind=falling_behind)
    return Assessment(proposal.with_alerts(*_alerts(flow, thresholds)), size, flow, speed, memory)


def _blind(seen: VirtualClusterReading, thresholds: Thresholds, memory: Memory, size: int) -> Assessment:
    if seen.asked is None:
        size = max(size, memory.wanted or 0)
    held = Proposal(
        size,
        (Reason("unknown", f"The lag is unknown, so the size stays at {size}."),),
        (Reason("unknown_lag", seen.problem or "No partition could be read."),),
    )
    proposal = limits.within_thresholds(held, thresholds, falling_behind=False)
    return Assessment(proposal, size, None, _speed(memory, seen, thresholds), replace(memory, idle=0.0))


def _too_early(seen: VirtualClusterReading, flow: Flow, size: int) -> Proposal:
    if seen.consumers is None and seen.asked is None:
        text = f"The group's members cannot be counted, so the size stays at {size}."
        return Proposal(size, (Reason("unknown", text),))
    if size == 0 and flow.lag:
        return Proposal(
            1, (Reason("wake", f"{say_count(flow.lag, 'event')} waiting, and no consumer runs."),)
        )
    return Proposal(
        size, (Reason("first_reading", f"Rates need a second reading, so the size stays at {size}."),)
    )


def _sized(
    seen: VirtualClusterReading,
    thresholds: Thresholds,
    memory: Memory,
    flow: Flow,
    size: int,
    speed: float | None,
    elapsed: float,
) -> tuple[Proposal, float]:
    core = limits.without_headroom(size, thresholds.headroom)
    startup = memory.learned.startup
    verdict = judge(
        Situation(
            size=core,
            running=size if seen.consumers is None else seen.consumers,
            arrival_rate=memory.arrival_rate or 0.0,
            lag=flow.lag,
            delay=flow.delay or 0.0,
            max_delay=thresholds.max_delay,
            speed=speed,
            startup=min(USUAL_STARTUP, thresholds.max_delay / 2) if startup is None else startup,
            pause=min(USUAL_PAUSE, thresholds.max_delay / 10),
            interval=elapsed,
            idle=memory.idle,
        )
    )
    proposal = Proposal(verdict.consumers, (verdict.reason,))
    if verdict.reason.code != "learning":
        proposal = limits.with_headroom(proposal, thresholds.headroom)
    else:
        proposal = replace(proposal, consumers=size)
    if flow.partitions and not seen.splits_partitions:
        proposal = limits.within_partitions(proposal, flow.partitions, verdict.consumers)
    return proposal, verdict.idle


def _smoothed(mean: float | None, flow: Flow, elapsed: float, memory: float) -> float | None:
    if flow.arrival_rate is None:
        return mean
    return flow.arrival_rate if mean is None else blend(mean, flow.arrival_rate, elapsed, memory)


def _speed(memory: Memory, seen: VirtualClusterReading, thresholds: Thresholds) -> float | None:
    """What one consumer gets through in a second, less what Spark's batches lose to their fixed time."""
    speed = memory.learned.speed or thresholds.rate
    if speed is None:
        return None
    if memory.learned.speed is None:
        speed = max(speed, memory.study.best_throughput)
    return speed * max(1 - seen.batch_overhead / (thresholds.max_delay / 3), 0.25)


def _alerts(flow: Flow, thresholds: Thresholds) -> list[Reason]:
    alerts = []
    if flow.unreadable:
        named = ", ".join(f"{topic}:{partition}" for topic, partition in flow.unreadable[:5])
        text = f"{say_count(len(flow.unreadable), 'partition')} cannot be read: {named}."
        alerts.append(Reason("unreadable_partition", text))
    if flow.lost:
        alerts.append(
            Reason("data_lost", f"Retention removed {say_count(flow.lost, 'offset')} before they were read.")
        )
    if flow.delay is not None and flow.delay > thresholds.max_delay:
        waited, allowed = say_duration(flow.delay), say_duration(thresholds.max_delay)
        text = f"The oldest event has waited {waited}, of {allowed} allowed."
        alerts.append(Reason("late", text))
    if not flow.partitions:
        alerts.append(Reason("no_topics", "No topic matches. Check its tenants, topic_pattern and group."))
    return alerts

"""What is learned about a virtual cluster's consumers by watching them."""

import math
from dataclasses import dataclass, replace

from coordinator.sizing.offsets import Flow
from tidegate.model.reading import Measure, Speed, VirtualClusterReading

SPEED_MEMORY = 120.0  # seconds
LEAST_EVIDENCE = 2  # rounds


@dataclass(frozen=True, slots=True)
class Learned:
    """Kept in Consul, so that a new leader starts with it."""

    speed: Speed | None = None
    """Offsets a second that one consumer handles while it has work."""
    startup: Measure | None = None
    """Seconds from asking for a consumer until it runs."""
    pause: Measure | None = None
    """Seconds for which a resize stops the whole group."""


@dataclass(frozen=True, slots=True)
class Study:
    """Measurements under way."""

    running: int | None = None
    asked_at: float | None = None
    busy_rounds: int = 0
    handled: float = 0.0
    consumer_seconds: float = 0.0
    throughput: float = 0.0
    """A running mean of what one consumer handles, busy or not."""
    best_throughput: float = 0.0
    """The speed is at least this."""


def blend(mean: float, sample: float, elapsed: float, memory: float) -> float:
    return mean + (sample - mean) * -math.expm1(-elapsed / memory)


def learn(
    learned: Learned, study: Study, seen: VirtualClusterReading, flow: Flow, now: float, elapsed: float
) -> tuple[Learned, Study]:
    learned, study = _learn_startup(learned, study, seen, now, elapsed)
    steady = seen.consumers == study.running and not flow.unreadable
    study = replace(study, running=seen.consumers)
    if seen.speed is not None:
        return replace(learned, speed=seen.speed), study
    if not (steady and seen.consumers and flow.handled_rate is not None):
        return learned, replace(study, busy_rounds=0, handled=0.0, consumer_seconds=0.0)
    return _learn_speed(learned, study, flow, seen.consumers, elapsed)


def _learn_startup(
    learned: Learned, study: Study, seen: VirtualClusterReading, now: float, elapsed: float
) -> tuple[Learned, Study]:
    if seen.asked is None or seen.consumers is None:
        return learned, study
    if seen.consumers < seen.asked:
        return learned, study if study.asked_at is not None else replace(study, asked_at=now - elapsed)
    if study.running is not None and seen.consumers > study.running:
        took = elapsed if study.asked_at is None else now - study.asked_at
        learned = replace(learned, startup=took if learned.startup is None else (learned.startup + took) / 2)
    return learned, replace(study, asked_at=None)


def _learn_speed(
    learned: Learned, study: Study, flow: Flow, running: int, elapsed: float
) -> tuple[Learned, Study]:
    """An idle consumer's throughput is only the arrival rate, so it may raise the speed, never lower it."""
    handled_rate = flow.handled_rate or 0.0
    throughput = blend(study.throughput, handled_rate / running, elapsed, SPEED_MEMORY / 4)
    study = replace(study, throughput=throughput, best_throughput=max(study.best_throughput, throughput))
    if not flow.saturated:
        study = replace(study, busy_rounds=0, handled=0.0, consumer_seconds=0.0)
        outdone = learned.speed is not None and throughput > learned.speed
        return replace(learned, speed=throughput) if outdone else learned, study
    kept = math.exp(-elapsed / SPEED_MEMORY)
    study = replace(
        study,
        busy_rounds=study.busy_rounds + 1,
        handled=study.handled * kept + handled_rate * elapsed,
        consumer_seconds=study.consumer_seconds * kept + running * elapsed,
    )
    if handled_rate and study.busy_rounds >= LEAST_EVIDENCE:
        learned = replace(learned, speed=study.handled / study.consumer_seconds)
    return learned, study

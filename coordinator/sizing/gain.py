"""Undoing a scale-up that gained nothing, as when the destination is the limit."""

from typing import NamedTuple

from coordinator.sizing.speed import SpeedStudy

LEAST_GROWTH = 1.2  # a smaller gain would be lost in the noise
LEAST_GAIN = 0.2  # of what was expected
VERDICT_AFTER = 30.0  # seconds of undisturbed work
FIRST_RETRY, LONGEST_RETRY = 600.0, 3600.0
RECOVERED = 1.3


class Trial(NamedTuple):
    before: int
    throughput: float
    after: int
    expected: float


class Ceiling(NamedTuple):
    trial: Trial
    measured: float
    until: float


class Gain(NamedTuple):
    trial: Trial | None = None
    ceiling: Ceiling | None = None
    retry_after: float = FIRST_RETRY


def on_resize(gain: Gain, before: int, after: int, throughput: float | None, growth: float) -> Gain:
    """`growth` is the factor by which the new size should be faster."""
    if after < before or not before:
        return gain._replace(trial=None)
    if trial := gain.trial:  # they arrive one by one, and are judged together
        return gain._replace(trial=trial._replace(after=after, expected=trial.expected * growth))
    return gain._replace(trial=Trial(before, throughput, after, throughput * growth) if throughput else None)


def review(gain: Gain, study: SpeedStudy, running: int, now: float) -> Gain:
    throughput = study.throughput or 0.0
    if ceiling := gain.ceiling:
        if study.measured >= VERDICT_AFTER and throughput > RECOVERED * max(
            ceiling.measured, ceiling.trial.throughput
        ):
            return Gain()
        if running > ceiling.trial.before:  # the wait starts once it has been undone
            return gain._replace(ceiling=ceiling._replace(until=now + gain.retry_after))
        return gain if now < ceiling.until else Gain(retry_after=min(2 * gain.retry_after, LONGEST_RETRY))
    if (trial := gain.trial) is None or study.measured < VERDICT_AFTER:
        return gain
    gained = throughput - trial.throughput >= LEAST_GAIN * (trial.expected - trial.throughput)
    if gained or not study.saturated or trial.expected < LEAST_GROWTH * trial.throughput:
        return Gain(retry_after=FIRST_RETRY if gained else gain.retry_after)
    if study.busy_for < VERDICT_AFTER:
        return gain
    return Gain(None, Ceiling(trial, throughput, now + gain.retry_after), gain.retry_after)

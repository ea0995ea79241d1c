"""The arrival rate to expect. Simple guesses compete, and each counts by how right it has been."""

import math
from statistics import fmean
from typing import NamedTuple

from coordinator.sizing.cycles import BIN, Cycle
from coordinator.sizing.offsets import weight
from coordinator.sizing.surprises import Surprises

MEANS = (45.0, 180.0, 720.0, 2880.0)  # the memory of each running mean, in seconds
TREND = 0.35  # of the horizon, as ramps flatten
NEAR, FAR = 0.25, 3.5  # horizons, in lead times
SCORE_MEMORY = 14400.0
SHARPNESS = 12  # how strongly the best guess outweighs the others
CHECKS = 8  # in each horizon
ERROR_MEMORY = 7200.0
PEAK_MEMORY = 86400.0

# The margin, for where more consumers cannot start within the delay.
UNCOVERED_SHARE = 0.007
ERROR_SCALE, LEVEL_SCALE, PEAK_SCALE = 0.17, 0.032, 0.002
FIRST_MARGIN, FIRST_CYCLE_MARGIN = 0.6, 1.6
LATE_GOAL, LATE_WIDENING = 0.005, 0.12
RIDE_OUT_SHARE = 0.8  # of the delay
HEAVIEST = 8.0  # times the usual rate; a flood that comes once must not set the margin for days
LEAST_CYCLE_MARGIN = 1.5
CYCLE_MUST_SAVE = 0.8
SKILL, SKILL_DOWN = 8.0, 0.125


class Check(NamedTuple):
    time: float
    total: float
    guesses: tuple[float, ...]


class Waiting(NamedTuple):
    """Guesses that wait for the future to judge them."""

    checks: tuple[Check, ...] = ()
    judged: float | None = None
    age: float = 0.0

    def step(self, check: Check, horizon: float, elapsed: float) -> "tuple[Waiting, Check | None, float]":
        """Also returns the check that has come due, and the time that it stands for."""
        checks, due = self.checks, None
        while checks and check.time - checks[0].time >= horizon - elapsed / 2:
            due, checks = checks[0], checks[1:]
        if not checks or check.time - checks[-1].time >= horizon / CHECKS:
            checks = (*checks, check)
        if due is None:
            return Waiting(checks, self.judged, self.age), None, 0.0
        span = elapsed if self.judged is None else check.time - self.judged
        return Waiting(checks, check.time, self.age + span), due, span


class Contest(NamedTuple):
    waiting: Waiting = Waiting()
    errors: tuple[float, ...] = (0.0,) * (len(MEANS) + 3)
    """Of the latest rate, each running mean, the trend and the cycle."""

    def step(self, check: Check, horizon: float, elapsed: float, level: float) -> "Contest":
        waiting, due, span = self.waiting.step(check, horizon, elapsed)
        if due is None:
            return Contest(waiting, self.errors)
        actual, share = _rate_between(due, check), weight(span, SCORE_MEMORY, waiting.age)
        norm = level + actual + 1e-9
        pairs = zip(self.errors, due.guesses, strict=True)
        return Contest(
            waiting,
            tuple([error + ((actual - guess) ** 2 / norm - error) * share for error, guess in pairs]),
        )

    def blend(self, guesses: tuple[float, ...]) -> float:
        best = min(self.errors) + 1e-12
        weights = [(best / (error + 1e-12)) ** SHARPNESS for error in self.errors]
        return float(sum([each * guess for each, guess in zip(weights, guesses, strict=True)]) / sum(weights))

    @property
    def trusts_trend(self) -> bool:
        return self.errors[-2] < min(self.errors[:-2])

    @property
    def skill(self) -> float:
        """From 0, where the latest rate is the best guess, to 1, where it says nothing."""
        return max(1 - (min(self.errors) + 1e-12) / (self.errors[0] + 2e-12), 0.0) if self.errors[0] else 0.0


class Outlook(NamedTuple):
    """Rates, in offsets a second."""

    latest: float
    near: float
    to_grow_for: float
    to_shrink_for: float
    high: float
    """What nearly every event's surroundings have stayed under."""
    error: float
    skill: float
    cycle: float | None
    """The period in seconds, while one is trusted."""


class Margin(NamedTuple):
    waiting: Waiting = Waiting()
    error: float = 0.0
    peak: float = 0.0
    plain: Surprises = Surprises()
    cyclic: Surprises = Surprises()
    mean_highs: tuple[float, float] = (0.0, 0.0)
    events: float = 0.0
    late_events: float = 0.0

    @property
    def late_share(self) -> float:
        return self.late_events / self.events if self.events else 0.0


class Forecast(NamedTuple):
    total: float = 0.0
    age: float = 0.0
    means: tuple[float, ...] = (0.0,) * len(MEANS)
    cycle: Cycle = Cycle()
    near: Contest = Contest()
    far: Contest = Contest()
    margin: Margin = Margin()


class Horizons(NamedTuple):
    lead: float
    """From one reading until consumers asked for at the next are working."""
    exposure: float
    """How much of that lies beyond the delay, so that events not yet seen could be late."""
    max_delay: float


def look_ahead(
    before: Forecast, rate: float, late_events: float, now: float, elapsed: float, horizons: Horizons
) -> tuple[Forecast, Outlook]:
    total, age, cycle = (
        before.total + rate * elapsed,
        before.age + elapsed,
        before.cycle.observe(rate, elapsed),
    )
    means = tuple(
        [
            mean + (rate - mean) * weight(elapsed, memory, age)
            for mean, memory in zip(before.means, MEANS, strict=True)
        ]
    )
    lately = 2 * max(rate, *means[:2])  # so that one flood does not hold the slow means up for hours
    common = (rate, *[min(mean, lately) for mean in means])
    slope = (means[0] - means[1]) / (MEANS[1] - MEANS[0])  # each mean trails a ramp by its memory
    contests, rates = [], []
    for contest, horizon in ((before.near, NEAR * horizons.lead), (before.far, FAR * horizons.lead)):
        earlier = cycle.ahead(horizon)
        trend = min(max(means[0] + slope * (MEANS[0] + TREND * horizon), 0.8 * min(rate, means[0])), lately)
        guesses = (*common, trend, fmean(map(fmean, earlier)) if earlier else common[2])
        contests.append(contest.step(Check(now, total, guesses), horizon, elapsed, means[-1]))
        rates.append(contests[-1].blend(guesses))
    (near, far), skill = rates, contests[1].skill ** SKILL
    rides_out = 0 < cycle.period * BIN <= horizons.lead + horizons.max_delay
    if rides_out:  # the cycle is too short to follow
        near = far = cycle.steady_rate(horizons.max_delay * RIDE_OUT_SHARE)
    to_grow_for = far if far > near and contests[1].trusts_trend else near + skill * (far - near)

    margin = before.margin
    kept = math.exp(-elapsed / PEAK_MEMORY)
    margin = margin._replace(
        events=margin.events * kept + rate * elapsed, late_events=margin.late_events * kept + late_events
    )
    cyclic = max(to_grow_for, _cycle_peak(cycle, horizons)) if cycle.period else math.nan
    margin, high = _with_margin(margin, Check(now, total, (near, cyclic)), means[-1], elapsed, horizons)
    if rides_out and horizons.exposure > 0:
        high = max(map(fmean, cycle.ahead(horizons.exposure)))
    outlook = Outlook(
        latest=rate,
        near=near,
        to_grow_for=to_grow_for,
        to_shrink_for=near + skill**SKILL_DOWN * (far - near),
        high=high,
        error=margin.error,
        skill=skill,
        cycle=cycle.period * BIN or None,
    )
    return Forecast(total, age, means, cycle, contests[0], contests[1], margin), outlook


def _cycle_peak(cycle: Cycle, horizons: Horizons) -> float:
    """The busiest stretch, as long as the exposure, that earlier cycles had within the lead time."""
    if horizons.exposure <= 0:
        return 0.0
    width, starts = max(round(horizons.exposure / BIN), 1), math.ceil(horizons.lead / BIN) + 1
    earlier = cycle.ahead((starts + width - 1) * BIN)
    return max(sum(bins[at : at + width]) for bins in earlier for at in range(starts)) / width


def _with_margin(
    margin: Margin, now: Check, level: float, elapsed: float, horizons: Horizons
) -> tuple[Margin, float]:
    """Surprises are kept against the plain forecast and against the cycle. The cheaper bound is used."""
    near, cyclic = now.guesses
    scales = (
        ERROR_SCALE * margin.error + LEVEL_SCALE * level + PEAK_SCALE * margin.peak + 1e-9,
        cyclic + 0.1 * level + 1e-9,
    )
    check = Check(now.time, now.total, (near, cyclic, *scales))
    waiting, due, span = margin.waiting.step(check, max(horizons.exposure, 30.0), elapsed)
    _, error, peak, plain, seasonal, mean_highs, events, late_events = margin
    if due:
        actual = _rate_between(due, check)
        error += (abs(actual - due.guesses[0]) - error) * weight(span, ERROR_MEMORY, waiting.age)
        peak = max(peak * math.exp(-span / PEAK_MEMORY), actual)
        if horizons.exposure > 0:
            counted = min(actual, HEAVIEST * level) * span
            plain = plain.add((actual - due.guesses[0]) / due.guesses[2], counted, span)
            if not math.isnan(due.guesses[1]):
                seasonal = seasonal.add((actual - due.guesses[1]) / due.guesses[3], counted, span)

    high = near
    if horizons.exposure > 0:
        uncovered = UNCOVERED_SHARE * min(max(horizons.exposure / horizons.max_delay, 0.05), 1)
        widened = 1 + LATE_WIDENING * min(margin.late_share / LATE_GOAL, 4)

        def bound(base: float, surprises: Surprises, scale: float, first: float) -> float:
            extra = max(
                surprises.exceeded_by(uncovered) * scale * widened, first * base * surprises.inexperience
            )
            return min(base + extra, 2 * max(peak, near))

        high = bound(near, plain, scales[0], FIRST_MARGIN)
        if not math.isnan(cyclic):
            highs = (
                high,
                max(bound(cyclic, seasonal, scales[1], FIRST_CYCLE_MARGIN), LEAST_CYCLE_MARGIN * cyclic),
            )
            share = -math.expm1(-elapsed / ERROR_MEMORY)
            mean_highs = (
                mean_highs[0] + (highs[0] - mean_highs[0]) * share,
                mean_highs[1] + (highs[1] - mean_highs[1]) * share,
            )
            high = highs[mean_highs[1] < CYCLE_MUST_SAVE * mean_highs[0]]
    return Margin(waiting, error, peak, plain, seasonal, mean_highs, events, late_events), high


def _rate_between(earlier: Check, later: Check) -> float:
    return (later.total - earlier.total) / (later.time - earlier.time)

"""The arrival rate to expect. Simple guesses compete, and each counts by how right it has been."""

import math
from statistics import fmean
from typing import NamedTuple

from coordinator.sizing.checks import Check, Checks
from coordinator.sizing.cycles import BIN, Cycle
from coordinator.sizing.margin import Expected, Margin, high_rate
from coordinator.sizing.offsets import weight

MEANS = (45.0, 180.0, 720.0, 2880.0)  # the memory of each running mean, in seconds
NEAR, FAR = 0.25, 3.5  # horizons, in lead times
TREND = 0.35  # of the horizon, as ramps flatten
SCORE_MEMORY = 14400.0
SHARPNESS = 12  # how strongly the best guess outweighs the others
# Growth goes by the near forecast unless the far one is very skilled. Shrinking heeds the far one readily.
SKILL_TO_GROW = 8.0
LONGEST_RIDDEN_OUT = 3600.0  # seconds
RIDE_OUT_SHARE = 0.8  # of the delay
Guesses = tuple[float, ...]
"""The latest rate, each running mean, the trend and the cycle."""


class Contest(NamedTuple):
    checks: Checks[Guesses] = Checks()
    errors: tuple[float, ...] = (0.0,) * (len(MEANS) + 3)

    def step(self, now: Check[Guesses], horizon: float, elapsed: float, level: float) -> "Contest":
        checks, judged = self.checks.step(now, horizon, elapsed)
        if judged is None:
            return Contest(checks, self.errors)
        share, norm = weight(judged.span, SCORE_MEMORY, checks.age), level + judged.actual + 1e-9
        misses = [(judged.actual - guess) ** 2 / norm for guess in judged.guess]
        return Contest(
            checks, tuple(old + (new - old) * share for old, new in zip(self.errors, misses, strict=True))
        )

    def blend(self, guesses: Guesses) -> float:
        best = min(self.errors) + 1e-12
        weights = [(best / (error + 1e-12)) ** SHARPNESS for error in self.errors]
        return sum(each * guess for each, guess in zip(weights, guesses, strict=True)) / sum(weights)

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
    """What to stay ready for, until more consumers could come."""
    error: float
    skill: float
    cycle: float | None
    """The period in seconds, while one is trusted."""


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
    lead, exposure, max_delay = horizons
    total, age = before.total + rate * elapsed, before.age + elapsed
    cycle = before.cycle.observe(rate, elapsed)
    pairs = zip(before.means, MEANS, strict=True)
    means = tuple(mean + (rate - mean) * weight(elapsed, memory, age) for mean, memory in pairs)

    def compete(contest: Contest, horizon: float) -> tuple[Contest, float]:
        guesses = _guesses(rate, means, cycle, horizon)
        contest = contest.step(Check(now, total, guesses), horizon, elapsed, means[-1])
        return contest, contest.blend(guesses)

    near_contest, near = compete(before.near, NEAR * lead)
    far_contest, far = compete(before.far, FAR * lead)
    too_short_to_follow = 0 < cycle.period * BIN <= min(lead + max_delay, LONGEST_RIDDEN_OUT)
    if too_short_to_follow:
        near = far = cycle.steady_rate(max_delay * RIDE_OUT_SHARE)
    skill = far_contest.skill**SKILL_TO_GROW
    to_grow_for = far if far > near and far_contest.trusts_trend else near + skill * (far - near)

    cyclic = max(to_grow_for, _cycle_peak(cycle, horizons)) if cycle.period else None
    margin = before.margin.counting(rate * elapsed, late_events, elapsed)
    margin, high = high_rate(
        margin, Check(now, total, Expected(near, cyclic, means[-1])), elapsed, exposure, max_delay
    )
    if too_short_to_follow and exposure > 0:
        high = max(map(fmean, cycle.ahead(exposure)))
    outlook = Outlook(
        latest=rate,
        near=near,
        to_grow_for=to_grow_for,
        to_shrink_for=near + far_contest.skill * (far - near),
        high=high,
        error=margin.error,
        skill=skill,
        cycle=cycle.period * BIN or None,
    )
    return Forecast(total, age, means, cycle, near_contest, far_contest, margin), outlook


def _guesses(rate: float, means: tuple[float, ...], cycle: Cycle, horizon: float) -> Guesses:
    most = 2 * max(rate, *means[:2])  # so that one flood does not hold the slow means up for hours
    slope = (means[0] - means[1]) / (MEANS[1] - MEANS[0])  # each mean trails a ramp by its memory
    trend = max(means[0] + slope * (MEANS[0] + TREND * horizon), 0.8 * min(rate, means[0]))
    earlier = cycle.ahead(horizon)
    return (
        rate,
        *[min(each, most) for each in (*means, trend)],
        fmean(map(fmean, earlier)) if earlier else means[1],
    )


def _cycle_peak(cycle: Cycle, horizons: Horizons) -> float:
    """The busiest stretch, as long as the exposure, that earlier cycles had within the lead time."""
    if horizons.exposure <= 0:
        return 0.0
    width, starts = max(round(horizons.exposure / BIN), 1), math.ceil(horizons.lead / BIN) + 1
    earlier = cycle.ahead((starts + width - 1) * BIN)
    return max(sum(bins[at : at + width]) for bins in earlier for at in range(starts)) / width

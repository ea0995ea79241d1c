"""The rate to stay ready for, where more consumers cannot start within the delay.

Surprises are kept against the plain forecast and against the load's cycle. The cheaper bound is used.
"""

import math
from typing import NamedTuple

from coordinator.sizing.checks import Check, Checks
from coordinator.sizing.offsets import weight
from coordinator.sizing.surprises import Surprises

ERROR_MEMORY, LONG_MEMORY = 7200.0, 86400.0  # seconds
SHORTEST_HORIZON = 30.0
UNCOVERED_SHARE = 0.007  # of events
ERROR_SCALE, LEVEL_SCALE, PEAK_SCALE = 0.17, 0.032, 0.002  # what an overshoot is measured against
FIRST_MARGIN, FIRST_CYCLE_MARGIN, LEAST_CYCLE_MARGIN = 0.6, 1.6, 0.5
HEAVIEST = 8.0  # times the usual rate; a flood that comes once must not set the margin for days
CYCLE_MUST_SAVE = 0.8
WIDENING_PER_LATE_SHARE, MOST_WIDENING = 24.0, 0.48


class Baseline(NamedTuple):
    rate: float
    scale: float


class Margin(NamedTuple):
    checks: Checks[tuple[Baseline, Baseline | None]] = Checks()
    error: float = 0.0
    """How far the plain forecast is off, on average."""
    peak: float = 0.0
    plain: Surprises = Surprises()
    cyclic: Surprises = Surprises()
    mean_plain_bound: float = 0.0
    mean_cyclic_bound: float = 0.0
    events: float = 0.0
    late_events: float = 0.0

    @property
    def late_share(self) -> float:
        return self.late_events / self.events if self.events else 0.0

    def counting(self, events: float, late_events: float, elapsed: float) -> "Margin":
        kept = math.exp(-elapsed / LONG_MEMORY)
        return self._replace(
            events=self.events * kept + events, late_events=self.late_events * kept + late_events
        )


class Expected(NamedTuple):
    plain: float
    cyclic: float | None
    level: float
    """The rate over the last hour or so."""


def high_rate(
    before: Margin, now: Check[Expected], elapsed: float, exposure: float, max_delay: float
) -> tuple[Margin, float]:
    rate, cycle_rate, level = now.guess
    plain = Baseline(rate, ERROR_SCALE * before.error + LEVEL_SCALE * level + PEAK_SCALE * before.peak + 1e-9)
    cyclic = None if cycle_rate is None else Baseline(cycle_rate, cycle_rate + 0.1 * level + 1e-9)
    margin = _after_judging(before, Check(now.time, now.total, (plain, cyclic)), elapsed, exposure, level)
    if exposure <= 0:
        return margin, rate

    uncovered = UNCOVERED_SHARE * min(max(exposure / max_delay, 0.05), 1)
    widened = 1 + min(WIDENING_PER_LATE_SHARE * margin.late_share, MOST_WIDENING)

    def bound(base: Baseline, surprises: Surprises, first_margin: float) -> float:
        learned = surprises.exceeded_by(uncovered) * base.scale * widened
        extra = max(learned, first_margin * base.rate * surprises.inexperience)
        return min(base.rate + extra, 2 * max(margin.peak, rate))

    by_plain = bound(plain, margin.plain, FIRST_MARGIN)
    if cyclic is None:
        return margin, by_plain
    by_cycle = max(bound(cyclic, margin.cyclic, FIRST_CYCLE_MARGIN), (1 + LEAST_CYCLE_MARGIN) * cyclic.rate)
    share = -math.expm1(-elapsed / ERROR_MEMORY)
    margin = margin._replace(
        mean_plain_bound=margin.mean_plain_bound + (by_plain - margin.mean_plain_bound) * share,
        mean_cyclic_bound=margin.mean_cyclic_bound + (by_cycle - margin.mean_cyclic_bound) * share,
    )
    return (
        margin,
        by_cycle if margin.mean_cyclic_bound < CYCLE_MUST_SAVE * margin.mean_plain_bound else by_plain,
    )


def _after_judging(
    margin: Margin,
    now: Check[tuple[Baseline, Baseline | None]],
    elapsed: float,
    exposure: float,
    level: float,
) -> Margin:
    checks, judged = margin.checks.step(now, max(exposure, SHORTEST_HORIZON), elapsed)
    if judged is None:
        return margin._replace(checks=checks)
    (plain, cyclic), actual, span = judged

    def with_this(surprises: Surprises, base: Baseline | None) -> Surprises:
        if base is None or exposure <= 0:
            return surprises
        return surprises.add((actual - base.rate) / base.scale, min(actual, HEAVIEST * level) * span, span)

    return margin._replace(
        checks=checks,
        error=margin.error
        + (abs(actual - plain.rate) - margin.error) * weight(span, ERROR_MEMORY, checks.age),
        peak=max(margin.peak * math.exp(-span / LONG_MEMORY), actual),
        plain=with_this(margin.plain, plain),
        cyclic=with_this(margin.cyclic, cyclic),
    )

"""How far arrivals have run past their forecast, and so how much margin covers nearly every event."""

import math
from typing import NamedTuple

SMALLEST = 0.02
STEP = 0.11  # between the bins' logarithms
BINS = 80
MEMORY = 86400.0  # seconds
FIRST_MARGIN_FADES = 1800.0


class Surprises(NamedTuple):
    """A fading histogram of overshoots, each weighted by the events that came with it."""

    weights: tuple[float, ...] = (0.0,) * BINS
    total: float = 0.0
    age: float = 0.0
    unit: float = 1.0
    """What an event weighs now. Raising this fades the past without touching every bin."""

    def add(self, overshoot: float, events: float, elapsed: float) -> "Surprises":
        weights, total, unit = self.weights, self.total, self.unit * math.exp(min(elapsed / MEMORY, 10))
        if unit > 1e6:
            weights, total, unit = tuple(each / unit for each in weights), total / unit, 1.0
        if overshoot > SMALLEST:
            at = min(int(math.log(overshoot / SMALLEST) / STEP), BINS - 1)
            weights = (*weights[:at], weights[at] + events * unit, *weights[at + 1 :])
        return Surprises(weights, total + events * unit, self.age + elapsed, unit)

    def exceeded_by(self, share: float) -> float:
        """The overshoot that only this share of events came with."""
        allowed = share * self.total
        for at in range(BINS - 1, -1, -1):
            allowed -= self.weights[at]
            if allowed < 0:
                return SMALLEST * math.exp((at + 1) * STEP)
        return 0.0

    @property
    def inexperience(self) -> float:
        return math.exp(-self.age / FIRST_MARGIN_FADES)

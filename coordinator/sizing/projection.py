"""Two curves from now on: the work that falls due, and the work that gets done. Both are in offsets."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from coordinator.sizing.offsets import Mark

MOST_MARKS = 48


def remember(arrivals: tuple[Mark, ...], mark: Mark, max_delay: float) -> tuple[Mark, ...]:
    """The running total of arrivals, back to one delay ago."""
    if len(arrivals) > 1 and mark.time - arrivals[-2].time < max_delay / MOST_MARKS:
        arrivals = arrivals[:-1]
    while len(arrivals) > 1 and arrivals[1].time <= mark.time - max_delay:
        arrivals = arrivals[1:]
    return (*arrivals, mark)


class Backlog(NamedTuple):
    waiting: float
    arrivals: Sequence[Mark]
    """At least two, and the last is now."""

    def due(self, seconds: float, delay: float, rate: float) -> float:
        """What must be done in `seconds` for nothing to wait past `delay`, if `rate` goes on arriving."""
        if seconds >= delay:
            return self.waiting + rate * (seconds - delay)
        marks = self.arrivals
        cutoff = marks[-1].time + seconds - delay
        at = min(max(bisect_right(marks, (cutoff,)), 1), len(marks) - 1)
        (began, before), (ended, after) = marks[at - 1], marks[at]
        arrived = before + (after - before) * (cutoff - began) / (ended - began)
        return self.waiting - (marks[-1].total - arrived)

    def age(self) -> float | None:
        """Of the oldest event, if all were handled in order. None if that is before the first mark."""
        marks = self.arrivals
        done = marks[-1].total - self.waiting
        if not self.waiting:
            return 0.0
        for (began, before), (ended, after) in pairwise(marks):
            if before <= done < after:
                return marks[-1].time - began - (ended - began) * (done - before) / (after - before)
        return None


class Workforce(NamedTuple):
    rate: float
    """What the running consumers handle in a second."""
    paused_for: float
    coming: Sequence[tuple[float, float]]
    """For consumers on their way: the seconds until they run, and the group's rate from then on."""
    pause: float

    def done(self, seconds: float) -> float:
        done, working_from, rate = 0.0, self.paused_for, self.rate
        for arrives, then in self.coming:
            if arrives >= seconds:
                break
            done += rate * max(arrives - working_from, 0.0)
            working_from, rate = max(working_from, arrives + self.pause), then
        return done + rate * max(seconds - working_from, 0.0)

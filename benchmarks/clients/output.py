"""The tables to study a run by, and the figures that it is judged by."""

import math
from collections.abc import Iterator, Sequence
from statistics import median
from typing import NamedTuple

from benchmarks.clients import keda
from benchmarks.clients.cases import LATE_GOAL, SPEED, Case
from benchmarks.clients.load import TICKS_A_SECOND, Ticks
from benchmarks.clients.results import Measured, Result, wakes
from benchmarks.report import Figure
from coordinator.views.text import console, table

COST_ERROR_GOAL = 0.15
MIN_WAKES = 2
COLUMNS = 24


class Outcome(NamedTuple):
    measured: Measured
    predicted: Result

    @property
    def cost_error(self) -> float:
        return abs(self.predicted.cost / self.measured.cost - 1) if self.measured.cost else math.inf


class Comparison(NamedTuple):
    case: Case
    load: Ticks
    settings: keda.Settings
    ours: Outcome
    baseline: Outcome

    @property
    def sides(self) -> dict[str, Outcome]:
        return {"tidegate": self.ours, "KEDA rule": self.baseline}


def print_sizes(comparison: Comparison) -> None:
    """A column is the mean over a stretch. The lines below have every resize."""
    case, load = comparison.case, comparison.load
    seconds = len(load) // TICKS_A_SECOND
    step = -(-seconds // COLUMNS)
    stretches = [range(start, min(start + step, seconds)) for start in range(0, seconds, step)]
    work = load.reshape(seconds, -1).sum(axis=1) / SPEED
    rows = [["work", *(f"{work[stretch].mean():.1f}" for stretch in stretches)]]
    for name, outcome in comparison.sides.items():
        for label, result in ((name, outcome.measured), ("  simulated", outcome.predicted)):
            means = (sum(map(result.size_at, stretch)) / len(stretch) for stretch in stretches)
            rows.append([label, *(f"{mean:.1f}" for mean in means)])
    print(
        f"\n{case.name}: {load.sum():,} events on {len(case.topic_partitions)} partitions, {case.client}, "
        f"{case.assignor}, max_delay {case.max_delay}s. KEDA: {comparison.settings}."
    )
    console().print(table(("SECOND", *(f">{stretch.start}" for stretch in stretches)), rows))
    for name, outcome in comparison.sides.items():
        print(f"{name}: " + ", ".join(f"{size} at {second:.0f}s" for second, size in outcome.measured.sizes))


def print_results(comparisons: Sequence[Comparison]) -> None:
    headers = ("CASE", "SIZED BY", ">COST", ">SIMULATED", ">LATE", ">SIMULATED", ">DELAY p99", ">WORST")
    rows = [
        [
            *(comparison.case.name, name, f"{real.cost:.3f}", f"{simulated.cost:.3f}"),
            *(f"{real.late:.2%}", f"{simulated.late:.2%}", _delay(real.p99), _delay(real.worst)),
            f"{real.speed:.2f}" if real.speed else "-",
            _spread(real.startups, comparison.case.startup + comparison.case.pause),
            _spread(real.pauses, comparison.case.pause),
        ]
        for comparison in comparisons
        for name, (real, simulated) in comparison.sides.items()
    ]
    print(
        f"\nStart-up and pause: the median, the longest and what the simulator took. Speed should be {SPEED}."
    )
    console().print(table((*headers, ">SPEED", ">START-UP", ">PAUSE"), rows), "")


def figures(comparison: Comparison) -> Iterator[Figure]:
    name, share = comparison.case.name, "{:.2%}".format
    ours, theirs = comparison.ours.measured, comparison.baseline.measured
    rule = "the KEDA rule" + (f", {theirs.late:.1%} late" if theirs.late >= LATE_GOAL else "")
    yield Figure(f"{name}: late", ours.late, "the KEDA rule", theirs.late, LATE_GOAL, share)
    yield Figure(f"{name}: cost", ours.cost, rule, theirs.cost, theirs.cost, "{:.3f}".format)
    errors = comparison.ours.cost_error, comparison.baseline.cost_error
    yield Figure(
        f"{name}: error of the simulated cost", errors[0], "the KEDA rule", errors[1], COST_ERROR_GOAL, share
    )
    if not comparison.case.min_consumers:
        short = [max(MIN_WAKES - wakes(side.sizes), 0) for side in (ours, theirs)]
        yield Figure(f"{name}: wakes short of {MIN_WAKES}", short[0], "the KEDA rule", short[1], 1, str)


def _delay(seconds: float) -> str:
    return f"{seconds:.1f}s" if math.isfinite(seconds) else "unhandled"


def _spread(seconds: Sequence[float], assumed: int) -> str:
    return f"{median(seconds):.1f} / {max(seconds):.1f} / {assumed}s" if seconds else "-"

"""Printing a benchmark's figures, and judging them."""

import sys
from collections.abc import Callable, Sequence
from typing import NamedTuple

from coordinator.views.text import console, table


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1000:.0f} ms"


def seconds(value: float) -> str:
    return f"{value:.2f} s"


class Figure(NamedTuple):
    name: str
    measured: float
    baseline: str
    baseline_measured: float
    goal: float | None
    """The figure must be below this. None for one that is only reported."""
    say: Callable[[float], str] = milliseconds
    as_rate: bool = False
    """It is a time, and `say` gives it as a rate."""


def conclude(benchmark: str, figures: Sequence[Figure]) -> None:
    goals = {each.name: each.measured < each.goal for each in figures if each.goal is not None}
    missed = [name for name, met in goals.items() if not met]
    rows = (
        [
            each.name,
            each.say(each.measured),
            "-" if each.goal is None else f"{'>' if each.as_rate else '<'} {each.say(each.goal)}",
            each.baseline,
            each.say(each.baseline_measured),
            f"x{(each.measured / each.baseline_measured) ** (-1 if each.as_rate else 1):.2f}"
            if each.baseline_measured
            else "-",
        ]
        for each in figures
    )
    console().print(table(("FIGURE", ">MEASURED", ">GOAL", "BASELINE", ">MEASURED", ">RATIO"), rows))
    print(f"{benchmark}: " + (f"missed {'; '.join(missed)}" if missed else f"all {len(goals)} goals met"))
    sys.exit(bool(missed))

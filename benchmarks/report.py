"""Printing a benchmark's figures, and judging them."""

import sys
from collections.abc import Sequence
from typing import NamedTuple

from coordinator.views.text import console, table


class Figure(NamedTuple):
    name: str
    seconds: float
    baseline: str
    baseline_seconds: float
    goal_seconds: float


def conclude(benchmark: str, figures: Sequence[Figure]) -> None:
    missed = [figure.name for figure in figures if figure.seconds >= figure.goal_seconds]
    rows = (
        [
            each.name,
            f"{each.seconds * 1000:.0f} ms",
            f"< {each.goal_seconds * 1000:.0f} ms",
            each.baseline,
            f"{each.baseline_seconds * 1000:.0f} ms",
            f"x{each.seconds / each.baseline_seconds:.1f}",
        ]
        for each in figures
    )
    console().print(table(("FIGURE", ">MEASURED", ">GOAL", "BASELINE", ">MEASURED", ">RATIO"), rows))
    print(f"{benchmark}: " + (f"missed {'; '.join(missed)}" if missed else f"all {len(figures)} goals met"))
    sys.exit(bool(missed))

"""How long `tidegate simulate` takes, and that the time grows no faster than the trace."""

import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.report import Figure, conclude
from coordinator.cli.options import FINDINGS
from coordinator.sandbox.process import TIDEGATE
from tidegate.model.units import write_time

START = 1_767_571_200
MINUTES_A_DAY = 1440
PATIENCE = 900.0


def write_trace(path: Path, minutes: int) -> None:
    """A daily cycle with noise, and a burst about every six hours."""
    chance = np.random.default_rng(0)
    cycle = 1.2 - np.cos(np.arange(minutes) * 2 * np.pi / MINUTES_A_DAY)
    bursts = np.convolve(chance.random(minutes) < 1 / 360, np.hanning(30))[:minutes]
    counts = 60_000 * cycle * (1 + bursts) * chance.lognormal(0, 0.05, minutes)
    rows = (f"{write_time(START + 60 * minute)},{count:.0f}\n" for minute, count in enumerate(counts))
    path.write_text("timestamp,events\n" + "".join(rows))


def seconds_for(minutes: int) -> float:
    """The whole command, as a user waits for it."""
    with tempfile.TemporaryDirectory() as folder:
        write_trace(trace := Path(folder, "trace.csv"), minutes)
        command = [*TIDEGATE, "simulate", str(trace), "--rate", "50", "--max-delay", "60s", "-o", "json"]
        began = time.perf_counter()
        done = subprocess.run(command, stdout=subprocess.DEVNULL, timeout=PATIENCE, check=False)
        if done.returncode != FINDINGS:
            done.check_returncode()
        return time.perf_counter() - began


def main() -> None:
    bare, short, long = (seconds_for(minutes) for minutes in (10, 3 * MINUTES_A_DAY, 30 * MINUTES_A_DAY))
    say = "{:.1f} s".format
    conclude(
        "simulation",
        [
            Figure("three days", short, "ten minutes", bare, 30, say),
            Figure("thirty days", long, "three days", short, 12 * short, say),
        ],
    )


if __name__ == "__main__":
    main()

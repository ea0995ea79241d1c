"""A consumer that a fixed wait limits, and that logs how long each event really waited."""

import os
import time
from pathlib import Path

from tidegate import Event

WORK_SECONDS = 0.05
FOLDER_VARIABLE = "BENCH_WAITS"


def handle(event: Event) -> None:
    time.sleep(WORK_SECONDS)
    with Path(os.environ[FOLDER_VARIABLE], f"{os.getpid()}.txt").open("a") as log:
        log.write(f"{event.id} {time.time() - event.time.timestamp():.3f}\n")


def logged_waits(folder: Path) -> dict[str, float]:
    """By event. One that was handled twice was done the first time."""
    waits: dict[str, float] = {}
    for path in folder.glob("*.txt"):
        for line in path.read_text().split("\n")[:-1]:
            event, wait = line.split()
            waits[event] = min(float(wait), waits.get(event, float(wait)))
    return waits

"""What the consumers of one group wrote down, and the figures that follow from it."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from coordinator.simulator.load import Floats

BACKLOG_SECONDS = 5.0  # a shorter wait can be a stall of the machine, which consumers make up for


class Line(NamedTuple):
    time: float
    kind: str
    words: Sequence[str]
    """Partitions for `assigned` and `revoked`. Partition, offset and time sent for `handled`."""


Log = Sequence[Line]
"""Of one process."""


def read_logs(folder: Path) -> list[Log]:
    def whole_lines(path: Path) -> Iterator[Line]:
        for text in path.read_text().split("\n")[:-1]:
            time, kind, *words = text.split()
            yield Line(float(time), kind, words)

    return [log for path in folder.glob("*.log") if (log := list(whole_lines(path)))]


def delays(logs: Sequence[Log], sent: int) -> Floats:
    """An event that was handled twice was done the first time. One that never was has waited for ever."""
    first: dict[tuple[str, str], float] = {}
    for line in (line for log in logs for line in log if line.kind == "handled"):
        partition, offset, sent_at = line.words
        first[partition, offset] = min(line.time - float(sent_at), first.get((partition, offset), math.inf))
    return np.concatenate((list(first.values()), np.full(sent - len(first), math.inf)))


def joined_at(log: Log) -> float | None:
    return next((line.time for line in log if line.kind == "assigned" and line.words), None)


def startups(logs: Sequence[Log], asked: Sequence[tuple[float, int]]) -> list[float]:
    """From the growth that asked for each consumer to its first partition."""
    growths = [time for (_, before), (time, after) in pairwise([(0, 0), *asked]) if after > before]
    # The agent can hear of a plan just before we do.
    return [
        joined - max((time for time in growths if time <= log[0].time + 0.5), default=log[0].time)
        for log in logs
        if (joined := joined_at(log))
    ]


def pauses(logs: Sequence[Log]) -> list[float]:
    """Each time that a partition was given up, the time until it had a consumer again."""
    changes = sorted(line for log in logs for line in log if line.kind in ("assigned", "revoked"))
    revoked_at: dict[str, float] = {}
    found = []
    for line in changes:
        if line.kind == "revoked":
            revoked_at |= dict.fromkeys(line.words, line.time)
        else:
            found += [line.time - revoked_at.pop(name) for name in line.words if name in revoked_at]
    return found


def busy_speed(logs: Sequence[Log]) -> float | None:
    """Events a second, for a consumer with work waiting and no rebalance."""
    gaps = [
        after.time - before.time
        for log in logs
        for before, after in pairwise(log)
        if before.kind == after.kind == "handled" and float(after.words[2]) < before.time - BACKLOG_SECONDS
    ]
    return len(gaps) / sum(gaps) if gaps else None

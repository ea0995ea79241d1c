"""A recording of readings, as the load that arrived and as what the real group did with it."""

from array import array
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from coordinator.readings_file import read_readings
from coordinator.simulator.load import Load, check_span
from coordinator.simulator.plant import Sizes
from coordinator.simulator.scenario import Progress, no_progress
from coordinator.simulator.waits import Queue
from tidegate.errors import InputError
from tidegate.model.reading import PartitionReading

OPENING = 4096  # bytes by which a file is recognised


@dataclass(frozen=True)
class RecordedGroup:
    load: Load
    sizes: Sizes
    """Empty if the consumers could never be counted."""
    queues: Sequence[Queue]
    """One for each partition, so that a stuck one is not hidden by the others."""


@dataclass(frozen=True)
class Recording:
    start: float
    seconds: int
    readings: int
    groups: dict[str, RecordedGroup]


class _Offsets:
    """One partition, at the readings in which it could be read."""

    def __init__(self) -> None:
        self._times, self._arrived, self._lags = array("d"), array("d"), array("d")
        self._end: int | None = None
        self._total = 0

    def add(self, second: float, seen: PartitionReading) -> None:
        if seen.end is None:
            return
        if self._end is not None:
            self._total += max(seen.end - self._end, 0)  # an end falls when its topic is made anew
        self._end = seen.end
        position = seen.committed if seen.committed is not None and seen.committed >= 0 else seen.start
        self._times.append(second)
        self._arrived.append(self._total)
        self._lags.append(max(seen.end - (position or 0), 0))

    def queue(self) -> Queue:
        arrived = np.array(self._arrived)
        return Queue(np.array(self._times), arrived, np.maximum.accumulate(arrived - np.array(self._lags)))


def is_recording(path: Path) -> bool:
    if not path.is_file():  # looking into a pipe would use it up
        return False
    with path.open("rb") as file:
        opening = file.read(OPENING).replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n[")
    return opening.startswith(b"{") and b'"virtual_clusters"' in opening


def read_recording(path: Path, show: Progress = no_progress) -> Recording:
    offsets: dict[str, dict[tuple[str, int], _Offsets]] = defaultdict(lambda: defaultdict(_Offsets))
    running: dict[str, dict[int, int]] = defaultdict(dict)
    start, second, readings = 0.0, 0.0, 0
    for reading, done in read_readings(path):
        start = start if readings else reading.time
        second, readings = reading.time - start, readings + 1
        for name, seen in reading.virtual_clusters.items():
            if seen.consumers is not None:
                running[name][round(second)] = seen.consumers
            for partition in seen.partitions or ():
                offsets[name][partition.topic, partition.partition].add(second, partition)
        show(done)
    seconds = round(second)
    check_span(seconds, len(offsets))
    groups = {}
    for name, partitions in offsets.items():
        queues = [queue for each in partitions.values() if len((queue := each.queue()).times) > 1]
        if queues and seconds:
            groups[name] = RecordedGroup(_load(queues, seconds), _sizes(running[name], seconds), queues)
    if not groups:
        raise InputError(f"{path} shows no load: that takes two readings with end offsets, a second apart.")
    return Recording(start, seconds, readings, groups)


def _load(queues: Sequence[Queue], seconds: int) -> Load:
    """What arrived between two readings is spread evenly, however far apart they are."""
    times = np.unique(np.concatenate([queue.times for queue in queues]))
    totals = sum((np.interp(times, each.times, each.arrived) for each in queues), np.zeros(len(times)))
    arrived = np.interp(np.arange(seconds + 1.0), times, totals)
    arrived[0], arrived[-1] = 0.0, totals[-1]
    return Load(arrived, 1)


def _sizes(running: dict[int, int], seconds: int) -> Sizes:
    """The first count stands from second 0, and each stands until the next."""
    sizes: list[tuple[int, int]] = []
    for second, size in running.items():
        if not sizes or (size != sizes[-1][1] and second < seconds):
            sizes.append((second if sizes else 0, size))
    return sizes

"""What a query's progress says: how far it has come, and how fast one executor is."""

import json
import math
from collections import deque
from collections.abc import Iterable, Mapping
from datetime import datetime
from statistics import median
from typing import Any, NamedTuple

Partition = tuple[str, int]
REMEMBERED_SECONDS = 600.0
RECENT = 5
MOST_GROWTH = 4


class Progress(NamedTuple):
    began: float
    seconds: float
    rows: int
    ends: dict[Partition, int]


def parse_offsets(offsets: Mapping[str, Mapping[str, int]]) -> dict[Partition, int]:
    return {(topic, int(number)): offset for topic, own in offsets.items() for number, offset in own.items()}


def write_offsets(offsets: Mapping[Partition, int]) -> str:
    nested: dict[str, dict[int, int]] = {}
    for (topic, number), offset in offsets.items():
        nested.setdefault(topic, {})[number] = offset
    return json.dumps(nested)


def parse_progress(progress: Mapping[str, Any]) -> Progress:
    """Rows are counted in offsets, like lag. Spark's own count doubles when a batch is read twice."""
    ends: dict[Partition, int] = {}
    rows = 0
    for source in progress["sources"]:
        if not source["description"].startswith("Kafka") or not source["endOffset"]:
            continue
        own, starts = parse_offsets(source["endOffset"]), parse_offsets(source["startOffset"] or {})
        rows += sum(end - starts.get(key, end) for key, end in own.items())
        ends |= {key: min(end, ends.get(key, end)) for key, end in own.items()}
    began = datetime.fromisoformat(progress["timestamp"]).timestamp()
    return Progress(began, progress["durationMs"].get("triggerExecution", 0) / 1000, rows, ends)


class _Sample(NamedTuple):
    time: float
    rows: int
    speed: float
    overhead: float
    executors: int

    @property
    def share(self) -> float:
        """One executor's rows."""
        return self.rows / self.executors

    @property
    def seconds(self) -> float:
        return self.share / self.speed


class SpeedMeter:
    """Spark always looks busy, so speed is rows over task time, and a batch's fixed time is kept apart."""

    def __init__(self, cores: int) -> None:
        self._cores = cores
        self._samples: deque[_Sample] = deque(maxlen=1000)
        self._warm: set[str] = set()
        self.speed: float | None = None
        self.batch_overhead = 0.0
        self.worthwhile_rows = 0.0
        """With fewer in a batch, an executor's time goes mostly on its tasks' fixed cost, or may do."""

    def add(self, batch: Progress, task_seconds: float, executors: list[str]) -> None:
        if batch.rows <= 0 or task_seconds <= 0 or not executors:
            return
        cold, self._warm = not self._warm.issuperset(executors), set(executors)
        if cold:  # a new JVM's first tasks mostly load classes
            return
        overhead = max(batch.seconds - task_seconds / (len(executors) * self._cores), 0.0)
        self._samples.append(
            _Sample(
                batch.began, batch.rows, self._cores * batch.rows / task_seconds, overhead, len(executors)
            )
        )
        while self._samples[0].time < batch.began - REMEMBERED_SECONDS:
            self._samples.popleft()
        # Each task has a fixed cost too, so the large batches tell the speed, and even they understate it.
        largest = max(sample.rows for sample in self._samples)
        large = [sample for sample in self._samples if sample.rows >= largest / 2][-RECENT:]
        recent = list(self._samples)[-RECENT:]
        # A small batch that was faster all the same shows that the large ones met an outage.
        self.speed = max(sample.speed for sample in (*large, *recent))
        self.batch_overhead = median(sample.overhead for sample in recent)
        self.worthwhile_rows = _worthwhile_rows(max(large, key=lambda sample: sample.speed), self._samples)


def _worthwhile_rows(large: _Sample, samples: Iterable[_Sample]) -> float:
    """A cap from the speed alone would keep batches small if small batches are why the speed is low."""
    smaller = [sample for sample in samples if sample.share <= large.share / 2][-RECENT:]
    if not smaller:
        return 2 * large.share  # one size cannot tell the fixed cost, so another is tried
    small = min(smaller, key=lambda sample: sample.seconds)
    per_row = (large.seconds - small.seconds) / (large.share - small.share)
    break_even = small.seconds / per_row - small.share if per_row > 0 else math.inf
    return min(break_even, MOST_GROWTH * large.share)

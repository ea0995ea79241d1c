"""What a query's progress says: how far it has come, and how fast one executor is."""

import json
from collections import deque
from collections.abc import Mapping
from datetime import datetime
from statistics import median
from typing import Any, NamedTuple

Partition = tuple[str, int]
REMEMBERED_SECONDS = 600.0
RECENT = 5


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


class SpeedMeter:
    """Spark always looks busy, so speed is rows over task time, and a batch's fixed time is kept apart."""

    def __init__(self, cores: int) -> None:
        self._cores = cores
        self._samples: deque[_Sample] = deque(maxlen=1000)
        self._warm: set[str] = set()
        self.speed: float | None = None
        self.batch_overhead = 0.0

    def add(self, batch: Progress, task_seconds: float, executors: list[str]) -> None:
        if batch.rows <= 0 or task_seconds <= 0 or not executors:
            return
        cold, self._warm = not self._warm.issuperset(executors), set(executors)
        if cold:  # a new JVM's first tasks mostly load classes
            return
        overhead = max(batch.seconds - task_seconds / (len(executors) * self._cores), 0.0)
        self._samples.append(
            _Sample(batch.began, batch.rows, self._cores * batch.rows / task_seconds, overhead)
        )
        while self._samples[0].time < batch.began - REMEMBERED_SECONDS:
            self._samples.popleft()
        # Each task has a fixed cost too, so the large batches tell the speed, and even they understate it.
        largest = max(sample.rows for sample in self._samples)
        telling = [sample.speed for sample in self._samples if sample.rows >= largest / 2]
        self.speed = max(telling[-RECENT:])
        self.batch_overhead = median(sample.overhead for sample in list(self._samples)[-RECENT:])

"""One run of the streaming query, from a new checkpoint and the ledger's offsets."""

import json
import shutil
import tempfile
import threading
from collections.abc import Callable, Mapping
from pathlib import Path

from pyspark.sql import DataFrame, SparkSession

from tidegate.pipeline.pacing import Pace
from tidegate.spark.progress import Partition, parse_offsets, write_offsets

Ranges = dict[Partition, tuple[int, int]]


def offsets_in(ranges: Ranges) -> int:
    return sum(end - first for first, end in ranges.values())


class Stream:
    def __init__(
        self,
        spark: SparkSession,
        options: Mapping[str, str],
        starts: Mapping[Partition, int],
        pace: Pace,
        checkpoints: Path,
        process: Callable[[DataFrame, Ranges], None],
    ) -> None:
        self.pace = pace
        self.failure: Exception | None = None
        self._reached, self._process = dict(starts), process
        self._checkpoint = Path(tempfile.mkdtemp(dir=checkpoints))
        self._in_batch = threading.Lock()
        self._retiring = False
        assigned: dict[str, list[int]] = {}
        for topic, number in starts:
            assigned.setdefault(topic, []).append(number)
        records = spark.readStream.load(
            format="kafka",
            assign=json.dumps(assigned),
            startingOffsets=write_offsets(starts),
            maxOffsetsPerTrigger=pace.most_offsets,
            minPartitions=pace.tasks,
            includeHeaders=True,
            **options,
        )
        self.query = (
            records.writeStream.foreachBatch(self._batch)
            .trigger(processingTime=f"{max(round(pace.trigger_seconds * 1000), 1)} milliseconds")
            .start(checkpointLocation=self._checkpoint.as_uri())
        )

    def retire(self) -> bool:
        """Take no further batch. Returns whether the last one has ended."""
        self._retiring = True
        return not self._in_batch.locked()

    def stop(self) -> None:
        self._retiring = True
        self.query.stop()
        with self._in_batch:  # a batch that was past its last Spark job goes on to its commit
            shutil.rmtree(self._checkpoint, ignore_errors=True)

    def _batch(self, records: DataFrame, number: int) -> None:
        with self._in_batch:
            if self._retiring:
                return  # Spark takes it as done, but this checkpoint is never used again
            try:
                ends = self._ends_of(number)
                ranges = {
                    key: (self._reached[key], end) for key, end in ends.items() if end != self._reached[key]
                }
                if ranges:
                    self._process(records, ranges)
                self._reached |= ends
            except Exception as error:
                self.failure, self._retiring = error, True

    def _ends_of(self, number: int) -> dict[Partition, int]:
        """From Spark's log of planned batches. The rows would not show transaction markers at the end."""
        planned = (self._checkpoint / "offsets" / str(number)).read_text().splitlines()
        if planned[0] != "v1":
            raise NotImplementedError(f"Spark's offset log has format {planned[0]}, not v1.")
        return parse_offsets(json.loads(planned[-1]))

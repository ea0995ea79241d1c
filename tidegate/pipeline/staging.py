"""Writing one attempt at a batch into a hidden folder, where no reader looks."""

import gzip
import re
import uuid
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from pyspark.sql import DataFrame

from tidegate import duck
from tidegate.files import sync
from tidegate.pipeline import frames
from tidegate.stores.ledger import Batch, BatchFile, Partition
from tidegate.tracker import layout


@dataclass(frozen=True, kw_only=True)
class Staging:
    virtual_cluster: str
    node: str
    output: Path
    traces: Path

    @property
    def folder(self) -> Path:
        return self.output / "_staging" / self.virtual_cluster

    def write(self, events: DataFrame, ranges: Mapping[Partition, tuple[int, int]]) -> Batch:
        """Kafka is read once. Traces and parked files are made from what was written, so they agree."""
        attempt = uuid.uuid4().hex
        folder = self.folder / attempt
        events.write.partitionBy("outcome", "tenant", "date").parquet(str(folder / "events"))
        counts = _row_counts(sorted((folder / "events").rglob("*.parquet")))
        outcomes = {
            outcome: {
                path: rows for path, rows in counts.items() if path.parents[2].name == f"outcome={outcome}"
            }
            for outcome in (frames.LOADED, frames.DROPPED, frames.PARKED)
        }
        if counts:
            pattern = re.sub(r"([\\*?\[\]{}])", r"\\\1", str(folder / "events"))
            written = events.sparkSession.read.schema(events.schema).parquet(pattern)
            frames.traces(written, self.virtual_cluster, self.node).write.parquet(str(folder / "traces"))
            if outcomes[frames.PARKED]:
                parked = frames.parked_records(written, self.virtual_cluster)
                parked.write.partitionBy("tenant").json(str(folder / "parked"), compression="gzip")
        files = tuple(self._files(folder, outcomes[frames.LOADED]))
        for path in {each for file in files for each in (file.staged_path, file.staged_path.parent)}:
            sync(path)
        return Batch(
            id=attempt,
            ranges=ranges,
            files=files,
            **{name: sum(own.values()) for name, own in outcomes.items()},
        )

    def _files(self, folder: Path, loaded: Mapping[Path, int]) -> Iterator[BatchFile]:
        def listed(kind: str, staged: Path, home: Path, name: str, events: int) -> BatchFile:
            return BatchFile(kind, staged, home / f"{folder.name}-{name}", events, staged.stat().st_size)

        for number, (path, rows) in enumerate(loaded.items()):
            home = self.output / "events" / path.parents[1].name / path.parent.name
            yield listed("events", path, home, f"{number}.parquet", rows)
        for number, path in enumerate(sorted((folder / "parked").rglob("*.json.gz"))):
            with gzip.open(path) as lines:
                home = self.output / "parked" / path.parent.name
                yield listed("parked", path, home, f"{number}.jsonl.gz", sum(1 for _ in lines))
        for number, (path, rows) in enumerate(
            _row_counts(sorted((folder / "traces").glob("*.parquet"))).items()
        ):
            yield listed("traces", path, layout.incoming(self.traces), f"{number}{layout.PARQUET}", rows)


def _row_counts(files: list[Path]) -> dict[Path, int]:
    if not files:
        return {}
    with duck.connect() as database:
        footers = database.execute(
            "SELECT file_name, num_rows FROM parquet_file_metadata(?)", [duck.literal_paths(files)]
        )
        return {Path(name): rows for name, rows in footers.fetchall()}

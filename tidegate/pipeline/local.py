"""Batches of records that this process has read, run on a Spark of its own."""

import socket
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from tidegate.destinations.parquet import to_parquet
from tidegate.installation import Installation
from tidegate.model.balance import Balance
from tidegate.pipeline.arrow import RECORDS
from tidegate.pipeline.batches import Batches, spark_errors
from tidegate.pipeline.definitions import Definition
from tidegate.pipeline.sources import from_files
from tidegate.spark.launch import local_session
from tidegate.stores.database import Database
from tidegate.stores.ledger import Batch, Owner

STEP_EVENTS, STEP_BYTES = 200_000, 64 * 2**20
BRIEF_EVENTS = 300_000


class LocalBatches(Batches):
    def __init__(
        self,
        installation: Installation,
        database: Database,
        definition: Definition,
        owner: Owner,
        *,
        events: int,
        node: str | None = None,
        rehearsal: bool = False,
    ) -> None:
        node = node or installation.config.node.name or socket.gethostname()
        with spark_errors():
            spark = local_session(brief=events < BRIEF_EVENTS)
            super().__init__(spark, installation, database, definition, owner, node, rehearsal=rehearsal)

    def stage_files(self, files: Sequence[Path], tenants: Sequence[str]) -> Batch:
        """One task for each file."""
        with spark_errors():
            return self.stage(
                from_files(self._spark, self._storage, [[str(each)] for each in files]), tenants
            )

    def stage_records(self, records: pa.Table) -> Batch:
        """In one task, which keeps their order."""
        with tempfile.TemporaryDirectory(prefix="tidegate-") as folder:
            file = spool(records, Path(folder) / "records")
            batch = self.stage_files([file], records["tenant"].unique().to_pylist())
        return replace(batch, outcome=batch.outcome + Balance(received=len(records)))


def spool(records: pa.Table, path: Path) -> Path:
    path.write_bytes(to_parquet(records.select(RECORDS.names), unique=("offset", "key", "value")))
    return path

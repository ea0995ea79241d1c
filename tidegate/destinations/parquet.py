"""Parquet files, in a folder or on S3. They are staged, and appear when their batch has committed."""

import re
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.parquet as pq

from tidegate.destinations.base import ID, POSITION, VERSION, Destination, Table
from tidegate.stores.staging import BatchFile, Staging, staging_folder
from tidegate.stores.storage import Storage, segment

ROWS_FORMAT = 1


def to_parquet(rows: pa.Table, unique: Iterable[str] = (), *, statistics: bool = True) -> memoryview:
    """A dictionary for a column of unlike values is wasted work."""
    names = set(rows.column_names)
    sink = pa.BufferOutputStream()
    pq.write_table(
        rows,
        sink,
        compression="snappy",
        use_dictionary=list(names.difference(unique)),
        write_statistics=statistics and list(names - {"key", "value"}),
        store_schema=False,
    )
    return memoryview(sink.getvalue())


def table_folder(table: Table) -> str:
    name = re.sub(r"^(?=[._])", "t", segment(table.name))  # readers skip such names
    return f"tenant={segment(table.tenant)}/{name}"


class Parquet(Destination):
    batch_size = 1_000_000
    batch_age = 60.0
    longest_name = 100

    def check(self) -> None:
        Storage(self.target.aws).probe(staging_folder(self.target.url))

    def write(self, table: Table, rows: pa.Table) -> None:
        raise TypeError("A file cannot be written twice without doubling its rows, so it is staged instead.")

    def stage(self, table: Table, rows: pa.Table, staging: Staging) -> BatchFile:
        return staging.write(
            "rows",
            to_parquet(rows, unique=(ID, POSITION, VERSION)),
            events=len(rows),
            root=self.target.url,
            folder=f"{table_folder(table)}/date={staging.date}",
            ending=f".v{ROWS_FORMAT}.parquet",
        )

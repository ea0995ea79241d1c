"""Where trace files live, and what they hold.

incoming/NAME.v1.open        JSON Lines that a live recorder appends to, and holds a lock on
incoming/NAME.v1.jsonl       the same, sealed
incoming/NAME.v1.parquet     from a Spark batch
date=DAY/node=NODE/NAME.v1.parquet    compacted, sorted by id
"""

from pathlib import Path

from tidegate.model.trace import TRACE_FORMAT

OPEN, SEALED, PARQUET = (f".v{TRACE_FORMAT}.{ending}" for ending in ("open", "jsonl", "parquet"))
COLUMNS = {
    "format": "INTEGER",
    "id": "VARCHAR",
    "tenant": "VARCHAR",
    "virtual_cluster": "VARCHAR",
    "stage": "VARCHAR",
    "outcome": "VARCHAR",
    "error_type": "VARCHAR",
    "attempt": "INTEGER",
    "node": "VARCHAR",
    "topic": "VARCHAR",
    "partition": "INTEGER",
    "offset": "BIGINT",
    "time_us": "BIGINT",
    "pipeline": "VARCHAR",
    "event_name": "VARCHAR",
    "detail": "VARCHAR",
}


def incoming(directory: Path) -> Path:
    return directory / "incoming"


def incoming_files(directory: Path, *endings: str) -> list[Path]:
    return sorted(path for path in incoming(directory).glob("[!.]*") if path.name.endswith(endings))


def compacted_files(directory: Path) -> list[Path]:
    return sorted(directory.glob(f"date=*/node=*/[!.]*{PARQUET}"))


def sealed_name(path: Path) -> Path:
    return path.with_name(path.name.removesuffix(OPEN) + SEALED)

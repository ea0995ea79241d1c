"""Trace files of either kind, as one DuckDB query."""

from collections.abc import Sequence
from pathlib import Path

from tidegate.duck import literal_paths
from tidegate.tracker import layout

_NAMES = ", ".join(f'"{name}"' for name in layout.COLUMNS)
_TYPES = ", ".join(f"'{name}': '{kind}'" for name, kind in layout.COLUMNS.items())
_NO_ROWS = (
    "SELECT " + ", ".join(f'NULL::{kind} AS "{name}"' for name, kind in layout.COLUMNS.items()) + " LIMIT 0"
)
# By name, since a file lacks the columns that were added after it was written.
_PARQUET = (
    f"SELECT {_NAMES} FROM (({_NO_ROWS}) UNION ALL BY NAME "
    "FROM read_parquet($parquet, hive_partitioning = false, union_by_name = true))"
)
# A crash can cut a file's last line. That line alone is left out.
_LINES = (
    f"SELECT {_NAMES} FROM read_ndjson($lines, columns = {{{_TYPES}}}, ignore_errors = true, "
    "hive_partitioning = false) WHERE time_us IS NOT NULL"
)


def select_from(files: Sequence[Path]) -> tuple[str, dict[str, object]]:
    """The SQL and its parameters. There must be at least one file."""
    parquet = [path for path in files if path.name.endswith(layout.PARQUET)]
    lines = [path for path in files if not path.name.endswith(layout.PARQUET)]
    parts = [part for part in (("parquet", _PARQUET, parquet), ("lines", _LINES, lines)) if part[2]]
    return " UNION ALL ".join(sql for _, sql, _ in parts), {
        name: literal_paths(paths) for name, _, paths in parts
    }

"""Finding all traces of one event."""

import re
from pathlib import Path

import duckdb

from tidegate import duck
from tidegate.errors import FormatError
from tidegate.model.topics import TOPIC_NAME
from tidegate.model.trace import Trace
from tidegate.tracker import layout
from tidegate.tracker.tables import select_from

ATTEMPTS = 5


def find_trail(directory: Path, event_id: str) -> list[Trace]:
    """The traces of the events with this id, or at this `topic:partition:offset`, oldest first."""
    for _ in range(ATTEMPTS):
        files = _all_files(directory)
        try:
            traces = _search(files, event_id) if files else []
        except duckdb.Error as error:
            if all(path.exists() for path in files):
                raise FormatError(f"Cannot read the traces in {directory}: {error}") from None
            continue  # a file was sealed or compacted meanwhile
        if set(files) <= set(_all_files(directory)):
            return traces
    raise FormatError(f"The files in {directory} kept changing during the search. Try again.")


def _all_files(directory: Path) -> list[Path]:
    """In the order in which traces move, so that one that moves meanwhile is met twice and not missed."""
    incoming = layout.incoming_files(directory, layout.OPEN, layout.SEALED, layout.PARQUET)
    return incoming + layout.compacted_files(directory)


def _search(files: list[Path], event_id: str) -> list[Trace]:
    source, parameters = select_from(files)
    condition, parameters["id"] = "id = $id", event_id
    if position := re.fullmatch(rf"({TOPIC_NAME}):(\d{{1,9}}):(\d{{1,18}})", event_id):
        condition += ' OR (topic = $topic AND "partition" = $partition AND "offset" = $offset)'
        parameters |= {"topic": position[1], "partition": int(position[2]), "offset": int(position[3])}
    # A crash during compaction leaves a trace in two files.
    query = (
        f'SELECT DISTINCT * FROM ({source}) WHERE {condition} ORDER BY time_us, topic, "partition", "offset"'
    )
    with duck.connect() as database:
        rows = [
            dict(zip(layout.COLUMNS, row, strict=True))
            for row in database.execute(query, parameters).fetchall()
        ]
    return [
        Trace(time=row["time_us"] / 1e6, **{name: row[name] for name in row.keys() - {"format", "time_us"}})
        for row in rows
    ]

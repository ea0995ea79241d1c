"""Keeps a trace folder in order: seals what crashed writers left, compacts, and deletes old days."""

import fcntl
import logging
import shutil
import threading
import time
import uuid
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import duckdb
from filelock import FileLock, Timeout

from tidegate import duck
from tidegate.files import sync
from tidegate.model.reports import RecorderHealth
from tidegate.tracker import layout
from tidegate.tracker.tables import select_from

log = logging.getLogger(__name__)

EVERY_SECONDS = 30.0
STEP_BYTES = 64 * 2**20  # of input, which bounds the memory that one step takes
SMALL_BYTES = 2 * 2**20
MERGE_AT = 16
_DAY = "strftime(make_timestamp(time_us), '%Y-%m-%d')"


class Upkeep:
    """Any number of processes may look after one folder. They take turns."""

    def __init__(self, directory: Path, keep: float) -> None:
        self._directory, self._keep = directory, keep
        self.health = RecorderHealth()

    def start(self, stop: threading.Event) -> None:
        def repeat() -> None:
            while not stop.is_set():
                self.run(time.time())
                stop.wait(EVERY_SECONDS)

        threading.Thread(target=repeat, name="upkeep", daemon=True).start()

    def run(self, now: float) -> None:
        problem = None
        try:
            self._directory.mkdir(parents=True, exist_ok=True)
            with suppress(Timeout), FileLock(self._directory / ".upkeep.lock", timeout=0):
                self._delete_old_days(now)
                self._seal_abandoned()
                self._compact()
        except (OSError, duckdb.Error) as error:
            problem = f"Upkeep of the traces in {self._directory} failed: {str(error).splitlines()[0]}"
            if problem != self.health.problem:
                log.warning("%s", problem)
        waiting = layout.incoming_files(self._directory, layout.OPEN, layout.SEALED, layout.PARQUET)
        stored = sum(map(_size, waiting + layout.compacted_files(self._directory)))
        self.health = RecorderHealth(waiting_files=len(waiting), stored_bytes=stored, problem=problem)

    def _delete_old_days(self, now: float) -> None:
        oldest = datetime.fromtimestamp(max(now - self._keep, 0), UTC).strftime("date=%Y-%m-%d")
        for day in self._directory.glob("date=????-??-??"):
            if day.name < oldest:
                shutil.rmtree(day)

    def _seal_abandoned(self) -> None:
        for path in layout.incoming_files(self._directory, layout.OPEN):
            with suppress(BlockingIOError, FileNotFoundError), path.open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                path.rename(layout.sealed_name(path))

    def _compact(self) -> None:
        for files in _steps(layout.incoming_files(self._directory, layout.SEALED, layout.PARQUET)):
            self._rewrite(files)
        small: dict[Path, list[Path]] = defaultdict(list)
        for path in layout.compacted_files(self._directory):
            if _size(path) < SMALL_BYTES:
                small[path.parent].append(path)
        for files in small.values():
            if len(files) >= MERGE_AT:
                self._rewrite(next(_steps(files)))

    def _rewrite(self, files: Sequence[Path]) -> None:
        """Inputs go only once the outputs are safe. A crash between leaves copies, which queries drop."""
        source, parameters = select_from(files)
        draft = self._directory / ".draft.parquet"
        with duck.connect(threads=1) as database:
            database.execute(f"CREATE TABLE traces AS {source}", parameters)
            for day, node in database.execute(f"SELECT DISTINCT {_DAY}, node FROM traces").fetchall():
                query = f"SELECT * FROM traces WHERE {_DAY} = ? AND node = ? ORDER BY id"
                database.sql(query, params=[day, node]).write_parquet(str(draft), compression="zstd")
                folder = self._directory / f"date={day}" / f"node={node}"
                folder.mkdir(parents=True, exist_ok=True)
                sync(draft)
                draft.rename(folder / f"{uuid.uuid4().hex}{layout.PARQUET}")
                sync(folder)
        for path in files:
            path.unlink()


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except OSError:
        return 0


def _steps(files: Sequence[Path]) -> Iterator[list[Path]]:
    step: list[Path] = []
    size = 0
    for path in files:
        step.append(path)
        size += _size(path) * (4 if path.name.endswith(layout.PARQUET) else 1)  # Parquet swells in memory
        if size >= STEP_BYTES:
            yield step
            step, size = [], 0
    if step:
        yield step

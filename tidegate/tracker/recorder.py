"""Appends traces to local files. It never fails its caller."""

import fcntl
import json
import logging
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from tidegate.model.event import Event
from tidegate.model.trace import TRACE_FORMAT
from tidegate.tracker import layout

log = logging.getLogger(__name__)

SEAL_SECONDS = 60.0
SEAL_BYTES = 32 * 2**20


class Recorder:
    def __init__(
        self, directory: Path, node: str, virtual_cluster: str, clock: Callable[[], float] = time.time
    ) -> None:
        self._folder, self._clock = layout.incoming(directory), clock
        self._common = {"format": TRACE_FORMAT, "node": node, "virtual_cluster": virtual_cluster}
        self._lines: list[str] = []
        self._open: tuple[Path, BinaryIO, float] | None = None
        self.shed = 0
        """Traces that could not be written."""
        self.problem: str | None = None

    def record(
        self, event: Event, stage: str, outcome: str, attempt: int = 1, error_type: str | None = None
    ) -> None:
        trace = {
            **self._common,
            "id": event.id,
            "tenant": event.tenant,
            "stage": stage,
            "outcome": outcome,
            "error_type": error_type,
            "attempt": attempt,
            "topic": event.topic,
            "partition": event.partition,
            "offset": event.offset,
            "time_us": int(self._clock() * 1e6),
        }
        self._lines.append(json.dumps(trace))

    def flush(self) -> None:
        """Hand what was recorded to the operating system, after which a crash cannot lose it."""
        lines, self._lines = self._lines, []
        try:
            if lines:
                _, file, _ = self._open or self._open_file()
                file.write("\n".join((*lines, "")).encode())
                file.flush()
                self.problem = None
        except OSError as error:
            if self.problem is None:
                log.warning("Traces are being shed: %s", error)
            self.shed += len(lines)
            self.problem = f"cannot write to {self._folder} ({error.strerror})"
            self._seal()  # it may end in half a line
        if self._open and (
            self._clock() - self._open[2] >= SEAL_SECONDS or self._open[1].tell() >= SEAL_BYTES
        ):
            self._seal()

    def close(self) -> None:
        self.flush()
        self._seal()

    def _open_file(self) -> tuple[Path, BinaryIO, float]:
        """The lock tells upkeep that the writer lives, so the file gets its name only once it is locked."""
        self._folder.mkdir(parents=True, exist_ok=True)
        path = self._folder / f"{uuid.uuid4().hex}{layout.OPEN}"
        hidden = path.with_name(f".{path.name}")
        file = hidden.open("xb")
        self._open = path, file, self._clock()
        fcntl.flock(file, fcntl.LOCK_EX)
        hidden.rename(path)
        return self._open

    def _seal(self) -> None:
        if self._open:
            (path, file, _), self._open = self._open, None
            with suppress(OSError):  # if this fails, upkeep seals it
                path.rename(layout.sealed_name(path))
            with suppress(OSError):
                file.close()

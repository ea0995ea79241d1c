"""Uploads a spool's sealed files. The files are the truth, and the book follows them."""

import gzip
import logging
import math
import random
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple

from tidegate.common.back_off import back_off
from tidegate.common.files import sync
from tidegate.common.logs import Outage
from tidegate.errors import ServiceError, ThrottledError
from tidegate.recorder.spool.book import Book, Entry, ForgivingBook
from tidegate.recorder.spool.folder import Spool, is_locked

log = logging.getLogger(__name__)

POLL_SECONDS = 0.25
DYING_SECONDS = 2.0
"""A killed writer's pipe to its shipper can close before the lock on its file is released."""
STEP_FILES = 500
KEEP_UPLOADED = 3600.0
Upload = Callable[[str, bytes], None]
"""Stores the bytes under the key, whole or not at all."""
MAX_AT_ONCE = 8
FIRST_WAIT, MAX_WAIT = 0.5, 30.0


def retry_wait(failures: int, chance: float) -> float:
    """`chance`, from 0 to 1, adds jitter, so that many nodes do not retry together."""
    return back_off(failures, FIRST_WAIT, MAX_WAIT) * (0.5 + chance / 2)


class Pace(NamedTuple):
    at_once: int = 1
    setbacks: int = 0
    not_before: float = 0.0

    def after(self, *, uploaded: int, throttled: bool, now: float, chance: float) -> "Pace":
        """It speeds up by one, and slows down by half. One bad file among good ones slows nothing."""
        if uploaded and not throttled:
            return Pace(min(self.at_once + 1, MAX_AT_ONCE), self.setbacks // 2)
        return Pace(max(self.at_once // 2, 1), self.setbacks + 1, now + retry_wait(self.setbacks + 1, chance))


class Shipper:
    def __init__(
        self,
        spool: Spool,
        book: Book | ForgivingBook,
        upload: Upload,
        clock: Callable[[], float] = time.time,
        has_lock: Callable[[], bool] = lambda: True,
    ) -> None:
        self._spool, self._book, self._upload, self._clock = spool, book, upload, clock
        self._outage = Outage(log, "Uploads work again.")
        self._waiting = {
            entry.key: entry for entry in book.created_between(0, math.inf) if entry.state != "uploaded"
        }
        self._prune_at = 0.0
        self._has_lock = has_lock
        self.pace = Pace()

    @property
    def problem(self) -> str | None:
        return self._book.problem if isinstance(self._book, ForgivingBook) else None

    def run(self, stop: threading.Event) -> None:
        """Also returns if the spool is deleted, as the lock then keeps no other shipper out."""
        while not stop.is_set() and self._has_lock():
            if not self.step():
                stop.wait(POLL_SECONDS)

    def drain(self, timeout: float, *, open_files_too: bool = False) -> bool:
        """Returns whether every sealed file is uploaded."""
        began = time.monotonic()
        while True:
            awaited = (
                ("sealed", "open")
                if open_files_too or time.monotonic() - began < min(DYING_SECONDS, timeout / 2)
                else ("sealed",)
            )
            if not self.step():
                if not any(entry.state in awaited for entry in self._waiting.values()):
                    return True
                time.sleep(POLL_SECONDS)
            if time.monotonic() - began >= timeout:
                return False

    def step(self) -> int:
        """Returns how many files it uploaded."""
        if isinstance(self._book, ForgivingBook):
            self._book.mend()
        self._scan()
        now, uploaded = self._clock(), 0
        # One that keeps failing goes last, so that it holds up no other.
        due = sorted(
            (entry for entry in self._waiting.values() if entry.state == "sealed" and entry.retry_at <= now),
            key=lambda entry: (entry.failures, entry.created),
        )[:STEP_FILES]
        with ThreadPoolExecutor(MAX_AT_ONCE) as threads:
            while due and self._clock() >= self.pace.not_before:
                some, due = due[: self.pace.at_once], due[self.pace.at_once :]
                results = list(threads.map(self._upload_file, some))
                done = sum(map(self._record_result, some, results))
                throttled = any(isinstance(result, ThrottledError) for result in results)
                self.pace = self.pace.after(
                    uploaded=done, throttled=throttled, now=self._clock(), chance=random.random()
                )
                uploaded += done
        self._prune(now)
        return uploaded

    def _scan(self) -> None:
        keys = set(self._spool.waiting())
        if gone := self._waiting.keys() - keys:
            self._book.forget([self._waiting.pop(key) for key in gone])
        for key in keys:
            if (known := self._waiting.get(key)) and known.state == "sealed":
                continue
            with suppress(FileNotFoundError):
                still_open, status = is_locked(self._spool.file(key)), self._spool.file(key).stat()
                if not (known and still_open):
                    before = known or self._book.get(key)
                    created = before.created if before else status.st_mtime
                    self._note(Entry(key, "open" if still_open else "sealed", created, status.st_size))

    def _upload_file(self, entry: Entry) -> int | Exception:
        """Return the number of lines uploaded. Half a line at the end, left by a crash, is left out."""
        try:
            data = self._spool.file(entry.key).read_bytes()
            if whole := data[: data.rfind(b"\n") + 1]:
                self._upload(entry.key, gzip.compress(whole, compresslevel=3, mtime=0))
        except (ServiceError, OSError) as error:
            return error
        return whole.count(b"\n")

    def _record_result(self, entry: Entry, result: int | Exception) -> bool:
        path = self._spool.file(entry.key)
        if isinstance(result, int):
            self._book.put(entry._replace(state="uploaded", lines=result, error=None))
            path.unlink(missing_ok=True)
            del self._waiting[entry.key]
            self._outage.succeeded()
            return True
        if not self._outage.problem:
            self._outage.failed(result)
        with suppress(OSError):
            sync(path)  # it may be here for long
        retry_at = self._clock() + retry_wait(entry.failures + 1, random.random())
        self._note(entry._replace(failures=entry.failures + 1, retry_at=retry_at, error=str(result)))
        return False

    def _note(self, entry: Entry) -> None:
        self._waiting[entry.key] = entry
        self._book.put(entry)

    def _prune(self, now: float) -> None:
        if now >= self._prune_at:
            old = self._book.created_between(0, now - KEEP_UPLOADED)
            self._book.forget([entry for entry in old if entry.state == "uploaded"])
            self._prune_at = now + KEEP_UPLOADED / 60

"""Asks S3 a small question now and then, since a batch cannot tell a slow store from a large file."""

import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from tidegate.common.units import say_duration
from tidegate.errors import ServiceError
from tidegate.model.plan import Reason
from tidegate.model.reasons import Code
from tidegate.stores.objects.staging import staging_folder
from tidegate.stores.objects.storage import Storage

EVERY_SECONDS = 10.0
SLOW_SECONDS, SLOW_ANSWERS = 1.0, 3
SILENT_SECONDS = 10.0  # a batch's own call fails only after three tries of 30 s


class StorageWatch:
    def __init__(self, storage: Storage, root: str, clock: Callable[[], float] = time.monotonic) -> None:
        self._storage, self._root, self._clock = storage, root, clock
        self._asked_at: float | None = None
        self._took = deque([0.0], maxlen=SLOW_ANSWERS)

    def run(self, stop: threading.Event) -> None:
        while not stop.wait(EVERY_SECONDS):
            self.ask()

    def ask(self) -> None:
        self._asked_at = began = self._clock()
        took = 0.0
        with suppress(ServiceError):  # a batch names that cause itself
            self._storage.exists(f"{staging_folder(self._root)}/none")
            took = self._clock() - began
        self._took.append(took)
        self._asked_at = None

    def alerts(self) -> tuple[Reason, ...]:
        if (asked_at := self._asked_at) is not None and self._clock() - asked_at > SILENT_SECONDS:
            text = f"has not answered within {say_duration(SILENT_SECONDS)}"
        elif min(self._took.copy()) > SLOW_SECONDS:
            text = f"takes more than {say_duration(SLOW_SECONDS)} to answer"
        else:
            return ()
        return (Reason(Code.STORAGE_SLOW, f"The storage {self._root} {text}."),)

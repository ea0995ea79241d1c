"""Keeping a report in Consul for as long as this process lives."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from uuid import UUID

from tidegate.common import threads
from tidegate.common.codec import encode
from tidegate.common.logs import Outage
from tidegate.errors import ServiceError
from tidegate.stores.consul.client import Consul
from tidegate.stores.consul.lease import Lease

log = logging.getLogger(__name__)

REPORT_SECONDS = 2.0


class Presence:
    """Reports from a thread of its own, so that a frozen Consul holds up nothing else."""

    def __init__(
        self, consul: Consul, key: str, report: Callable[[], object], *, session_file: Path | None = None
    ) -> None:
        self._consul, self._key, self._report, self._session_file = consul, key, report, session_file
        self._lease = Lease(consul, key)
        self._wake, self._closed = threading.Event(), threading.Event()
        self.outage = Outage(log, f"Reporting to {consul.path(key)} in Consul again.")
        self.established = threading.Event()
        """Set once the key has been ours."""

    def start(self) -> None:
        threads.keep_running(f"report {self._key}", self._keep_reporting, self._closed)

    def report_now(self) -> None:
        self._wake.set()

    def close(self) -> None:
        self._closed.set()
        self._wake.set()
        self._lease.release()

    def _keep_reporting(self) -> None:
        while not self._closed.is_set():
            self._wake.clear()
            try:
                self._report_once()
                self.outage.succeeded()
            except ServiceError as error:
                if not self._closed.is_set():
                    self.outage.failed(error)
            self._wake.wait(REPORT_SECONDS)

    def _report_once(self) -> None:
        file, saved = self._session_file, self._saved_session()
        if saved and self._lease.session is None:
            self._consul.destroy_session(saved)  # a killed predecessor's would hold the key until its TTL
        held = self._lease.hold(encode(self._report()))
        if file and self._lease.session and self._lease.session != saved:
            with suppress(OSError):
                file.write_text(self._lease.session)
        if not held:
            raise ServiceError(
                f"Another process holds {self._consul.path(self._key)} in Consul. Waiting for it to end."
            )
        self.established.set()

    def _saved_session(self) -> str | None:
        with suppress(OSError, ValueError):
            return str(UUID(self._session_file.read_text().strip())) if self._session_file else None
        return None

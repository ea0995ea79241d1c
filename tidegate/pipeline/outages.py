"""Destinations that are down. Their events are parked at once, so that they hold up no one else."""

import logging
import threading
from collections.abc import Mapping
from contextlib import closing

from tidegate.destinations.base import Target
from tidegate.destinations.guarded import Guarded
from tidegate.errors import TidegateError

log = logging.getLogger(__name__)

PROBE_SECONDS = 3.0


def problem_with(target: Target) -> str | None:
    try:
        with closing(Guarded(target)) as destination:
            destination.call(lambda own: own.check())
    except TidegateError as error:
        return str(error)
    return None


class Outages:
    def __init__(self) -> None:
        self._down: dict[str, str] = {}
        self._closed = threading.Event()

    @property
    def down(self) -> Mapping[str, str]:
        """Why, by URL."""
        return self._down.copy()

    def add(self, target: Target, why: str) -> None:
        if target.url not in self._down:
            log.warning("%s", why)
            self._down[target.url] = why
            threading.Thread(target=self._probe, args=[target], name="probe", daemon=True).start()

    def close(self) -> None:
        self._closed.set()

    def _probe(self, target: Target) -> None:
        while not self._closed.wait(PROBE_SECONDS):
            if problem_with(target) is None:
                log.info("%s answers again.", target.url)
                del self._down[target.url]
                return

"""Tells a slow S3 from a large file, by timing only the calls that carry little."""

import math
import time
from collections.abc import Callable
from typing import Any

SLOW_SECONDS = 1.0
SMALL_BYTES = 2**20
MIN_CALLS, MIN_SPELL, FORGOTTEN_AFTER = 3, 20.0, 60.0


class Latency:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._slow_calls, self._since, self._last = 0, -math.inf, -math.inf

    @property
    def slow(self) -> bool:
        """Whether every call has been slow for a while."""
        lasting = self._slow_calls >= MIN_CALLS and self._last - self._since >= MIN_SPELL
        return lasting and self._clock() - self._last < FORGOTTEN_AFTER

    def add(self, seconds: float) -> None:
        now = self._clock()
        if not self._slow_calls or now - self._last >= FORGOTTEN_AFTER:
            self._slow_calls, self._since = 0, now
        self._slow_calls, self._last = (self._slow_calls + 1 if seconds > SLOW_SECONDS else 0), now


def time_calls(s3: Any, latency: Latency) -> None:
    """A download counts until its headers have come."""

    def begin(params: dict[str, Any], context: dict[str, Any], **_: object) -> None:
        if "CopySource" not in params and len(params.get("Body", b"")) <= SMALL_BYTES:
            context["tidegate_began"] = time.monotonic()

    def end(context: dict[str, Any], **_: object) -> None:
        if began := context.get("tidegate_began"):
            latency.add(time.monotonic() - began)

    s3.meta.events.register("provide-client-params.s3", begin)
    s3.meta.events.register("after-call.s3", end)

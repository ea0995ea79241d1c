"""After a freeze, an agent may have been given up for lost, and its plan may name topics that have moved."""

import math

from tidegate.stores.consul.lease import TRUSTED_FOR

MAX_SECONDS = 120.0  # after which it goes by its last plan, as it does whenever Consul is away


class Doubt:
    def __init__(self, now: float) -> None:
        self._stepped, self._since = now, -math.inf

    def step(self, now: float) -> None:
        if now - self._stepped > TRUSTED_FOR:
            self._since = now
        self._stepped = now

    def lasts(self, now: float) -> bool:
        return now - self._since < MAX_SECONDS

    def end(self, asked_at: float) -> None:
        """Consul has confirmed the plan. An answer to a question from before the last thaw proves nothing."""
        if asked_at >= self._since:
            self._since = -math.inf

"""KEDA's Kafka scaler, which the simulator and the real run both step."""

from typing import NamedTuple

import numpy as np

from benchmarks.clients.cases import SPEED, Case
from coordinator.simulator.peers.rules import Keda, Seen
from coordinator.simulator.world import World

POLL_SECONDS = 5  # KEDA's own, for waking. Its default is 30, but our daemon looks this often.
SYNC_SECONDS = 15  # Kubernetes' controller's


class Settings(NamedTuple):
    lag_threshold: int
    window: int
    tolerance: float
    min_consumers: int
    cooldown: int
    """Seconds without lag before it goes to zero, where `min_consumers` is 0."""

    def __str__(self) -> str:
        return (
            f"lag threshold {self.lag_threshold}, window {self.window}s, tolerance {self.tolerance:.0%}, "
            f"at least {self.min_consumers}" + ("" if self.min_consumers else f", cooldown {self.cooldown}s")
        )


class Scaler:
    """KEDA moves between zero and one itself, and leaves the rest to the HorizontalPodAutoscaler."""

    def __init__(self, case: Case, settings: Settings) -> None:
        knobs = {key: np.array([value], float) for key, value in settings._asdict().items()}
        self._rule = Keda(knobs, World(interval=SYNC_SECONDS, partitions=case.usable_consumers), SPEED)
        self._settings, self._lagged_at = settings, 0
        self.size = case.min_consumers

    def poll(self, second: int, lag: int) -> int:
        least = self._settings.min_consumers
        if lag:
            self._lagged_at, self.size = second, max(self.size, 1)
        elif not least and second - self._lagged_at >= self._settings.cooldown:
            self.size = 0
        if self.size and second % SYNC_SECONDS == 0:
            arrived, done, size = np.array([[lag], [0], [self.size]], float)
            self.size = max(int(self._rule.wanted(Seen(second, arrived, done, size, size)).item()), 1)
        self.size = max(self.size, least)
        return self.size

"""The kinds of consumer group, and the load on each."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

SPEED = 10  # events a second, for one consumer
LATE_GOAL = 0.01

# Shares of the peak, at shares of the load's length.
# A ramp, a plateau, a fall and then a sudden step.
WAVE = {0: 0.125, 0.08: 0.125, 0.3: 1, 0.42: 1, 0.55: 0.25, 0.68: 0.25, 0.69: 0.67, 0.82: 0.67, 0.88: 0.125}
# Three bursts, with silence between them.
BURSTS = (
    {0.02: 0, 0.07: 0.6, 0.13: 0.6, 0.17: 0}
    | {0.4: 0, 0.46: 1.0, 0.54: 1.0, 0.6: 0}
    | {0.83: 0, 0.87: 0.4, 0.94: 0.4, 0.97: 0}
)


@dataclass(frozen=True, kw_only=True, eq=False)
class Case:
    name: str
    client: Literal["librdkafka", "Java"] = "librdkafka"
    assignor: Literal["range", "cooperative-sticky", "uniform"] = "range"
    """`uniform` is the broker's, so it means the KIP-848 protocol."""
    max_delay: int
    min_consumers: int = 1
    topic_shares: tuple[float, ...] = (1.0,)
    partitions: int = 12
    """Of each topic."""
    zipf_keys: int | None = None
    """So many keys, the n-th with 1/n of the first's events. With None, partitions have equal shares."""
    static: bool = False
    warm_up: int = 0
    """Seconds that the program waits before it joins the group."""
    commit_interval: int = 5
    peak: float = 5.0
    """In consumers that are always busy."""
    shape: Mapping[float, float]
    startup: int
    pause: int
    """Seconds, as measured on these clients. A new one works after both. Only the simulator is told them."""

    @property
    def thresholds(self) -> dict[str, object]:
        """All that the rules are told."""
        return {"max_delay": f"{self.max_delay}s"} | ({} if self.min_consumers else {"min_consumers": 0})

    @property
    def topics(self) -> tuple[str, ...]:
        return tuple(f"{self.name}.events{number}" for number in range(len(self.topic_shares)))

    @property
    def topic_partitions(self) -> list[tuple[str, int]]:
        return [(topic, number) for topic in self.topics for number in range(self.partitions)]

    @property
    def usable_consumers(self) -> int:
        """Any more would get no partition."""
        return self.partitions * (1 if self.assignor == "range" else len(self.topics))


CASES = (
    Case(name="skewed", max_delay=30, partitions=8, zipf_keys=1000, peak=3.5, shape=WAVE, startup=2, pause=1),
    Case(
        name="topics",
        client="Java",
        max_delay=45,
        topic_shares=(0.5, 0.3, 0.2),
        partitions=6,
        peak=4.5,
        shape=WAVE,
        startup=4,
        pause=1,
    ),
    Case(name="kip848", assignor="uniform", max_delay=30, partitions=24, shape=WAVE, startup=3, pause=3),
    Case(name="static", static=True, max_delay=90, shape=WAVE, startup=2, pause=1),
    Case(
        name="slow-start",
        assignor="cooperative-sticky",
        max_delay=60,
        partitions=24,
        warm_up=20,
        shape=WAVE,
        startup=22,
        pause=3,
    ),
    Case(
        name="rare-commits",
        client="Java",
        assignor="cooperative-sticky",
        max_delay=60,
        commit_interval=20,
        shape=WAVE,
        startup=5,
        pause=3,
    ),
    Case(name="zero", min_consumers=0, max_delay=45, peak=3.5, shape=BURSTS, startup=1, pause=1),
)

"""The restated rules. Each works on arrays, with one element for every candidate setting."""

from collections import deque
from collections.abc import Mapping
from typing import NamedTuple, Protocol

import numpy as np

from coordinator.simulator.load import Floats
from coordinator.simulator.world import World

Knobs = Mapping[str, Floats]


class Seen(NamedTuple):
    second: int
    arrived: Floats
    """The running total at each second so far. It is the same for every candidate."""
    done: Floats
    size: Floats
    working: Floats
    pace: float = 1.0
    """The consumers' speed over their usual one. A rule that reads busy time sees it."""


class Rule(Protocol):
    def __init__(self, knobs: Knobs, world: World, rate: float) -> None: ...
    def wanted(self, seen: Seen) -> Floats: ...


class _Controller:
    """What Kubernetes' HorizontalPodAutoscaler does with any metric."""

    def __init__(self, knobs: Knobs, interval: int) -> None:
        self._tolerance = knobs["tolerance"]
        # Each column is a ring as long as that candidate's window. The rows below it stay at zero.
        self._lengths = (knobs["window"] // interval).astype(np.int64) + 1
        self._advice = np.zeros((self._lengths.max(), len(self._lengths)), np.float32)
        self._columns, self._round = np.arange(len(self._lengths)), 0

    def follow(self, needed: Floats, size: Floats) -> Floats:
        near = np.abs(needed - size) <= self._tolerance * size
        advice = np.where(near, size, np.ceil(needed))
        self._advice[self._round % self._lengths, self._columns] = advice
        self._round += 1
        grown = np.minimum(advice, size + np.maximum(size, 4))
        return np.where(advice > size, grown, np.minimum(size, self._advice.max(axis=0)))


class Keda:
    """One consumer for every `lag_threshold` events of lag."""

    def __init__(self, knobs: Knobs, world: World, rate: float) -> None:
        self._threshold, self._controller = knobs["lag_threshold"], _Controller(knobs, world.interval)
        self._partitions = world.partitions or np.inf

    def wanted(self, seen: Seen) -> Floats:
        needed = np.minimum((seen.arrived[-1] - seen.done) / self._threshold, self._partitions)
        return self._controller.follow(needed, seen.size)


class Hpa:
    """Keeps the consumers' busy share at `target`. It waits while any are starting."""

    def __init__(self, knobs: Knobs, world: World, rate: float) -> None:
        self._speed, self._controller = knobs["target"] * rate, _Controller(knobs, world.interval)
        self._earlier = deque([(0, np.zeros_like(self._speed))], maxlen=2)

    def wanted(self, seen: Seen) -> Floats:
        then, done = self._earlier[0]
        self._earlier.append((seen.second, seen.done))
        needed = (seen.done - done) / (seen.second - then) / (self._speed * seen.pace)
        return self._controller.follow(np.where(seen.working == seen.size, needed, seen.size), seen.size)


class Flink:
    """The input rate over `target`, plus enough to work off the lag and a restart within `catch_up`."""

    def __init__(self, knobs: Knobs, world: World, rate: float) -> None:
        self._knobs, self._world, self._rate = knobs, world, rate
        self._window = np.ceil(knobs["window"]).astype(np.int64)
        self._busiest = np.minimum(knobs["target"] + knobs["above"], 1.0)
        self._idlest = np.maximum(knobs["target"] - knobs["below"], 0.05)
        self._restart_share = knobs["restart"] / knobs["catch_up"]
        self._measured_at = self._window.astype(np.float64)  # a resize empties the window of metrics
        self._too_large_since = np.full(len(self._window), np.inf)
        self._most_wanted = np.zeros(len(self._window))

    def wanted(self, seen: Seen) -> Floats:
        knobs, now, size = self._knobs, seen.second, seen.size
        ready = self._measured_at <= now
        arrivals = seen.arrived[-1] - seen.arrived[np.maximum(now - self._window, 0)]
        load = arrivals / self._window / (self._rate * seen.pace)
        lag = (seen.arrived[-1] - seen.done) / knobs["catch_up"] / (self._rate * seen.pace)
        extra = lag + load * self._restart_share
        ideal = np.maximum(load / knobs["target"] + extra, size * (1 - knobs["max_shrink"]) - 1e-9)
        ideal = np.maximum(np.ceil(ideal), knobs["min_consumers"])

        grow = ready & (ideal > size) & (size < load / self._busiest + lag)
        too_large = ready & (ideal < size) & (size > load / self._idlest + extra)
        self._too_large_since = np.where(too_large, np.minimum(self._too_large_since, now), np.inf)
        self._most_wanted = np.maximum(self._most_wanted, ideal) * too_large
        shrink = now - self._too_large_since >= knobs["shrink_after"]
        wanted = np.where(grow, ideal, np.where(shrink, self._most_wanted, size))
        if (resized := grow | shrink).any():
            settled = now + self._world.pause + grow * self._world.startup
            self._measured_at = np.where(resized, settled + self._window, self._measured_at)
            self._too_large_since[resized], self._most_wanted[resized] = np.inf, 0
        return wanted


RULES: Mapping[str, type[Rule]] = {"keda": Keda, "hpa": Hpa, "flink": Flink}

"""The queue model: one consumer group that handles its events in order.

A consumer is paid for from the second it is asked for, works after the start-up time, and stops at once
when removed. Those still starting are removed first. Whenever the number at work changes, the whole
group stands still for the pause.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from coordinator.simulator.load import Floats, Load
from coordinator.simulator.waits import Queue
from coordinator.simulator.world import World

Sizes = Sequence[tuple[int, int]]
"""Each second at which the size changed, and the new size. The first is second 0."""

FEW_STEPS = 8  # up to which a Python loop is quicker than a call to numpy


@dataclass(frozen=True)
class Course:
    """What a group did over a whole trace."""

    sizes: Sizes
    queues: Sequence[Queue]
    """One for each partition, or one for the whole group."""


class Plant:
    """It moves by stretches of constant speed, and fills in the seconds only at the end."""

    def __init__(self, load: Load, world: World, rate: float, size: int) -> None:
        self.load, self._world, self.rate = load, world, rate
        self.now, self.done = 0, 0.0
        self.size = self.working = size
        self.halted = False
        self._starting: list[tuple[int, int]] = []  # when each batch is ready, and how many work then
        self._paused_until = 0
        self._sizes = [(0, size)]
        self._speeds = [(0, 0.0)]

    def resize(self, size: int) -> None:
        if size == self.size:
            return
        if size > self.size:
            self._starting.append((self.now + self._world.startup, size))
        else:
            self._starting = [(ready, min(count, size)) for ready, count in self._starting]
        self.size = size
        self._sizes.append((self.now, size))

    def advance(self, until: int) -> None:
        while self.now < until:
            self._admit()
            changes = [until, self._paused_until, *(self._world.outage or ())]
            if self._starting:
                changes.append(self._starting[0][0])
            self._work(min(second for second in changes if second > self.now))

    def finish(self) -> Course:
        seconds, arrived = self.load.seconds, self.load.arrived
        self.advance(seconds)
        capacity = np.concatenate(([0.0], np.cumsum(by_second(self._speeds, seconds))))
        excess = arrived - capacity
        lag = excess - np.minimum.accumulate(excess)  # capacity that found no work is not saved up
        done = np.maximum.accumulate(arrived - lag)
        return Course(self._sizes, [Queue(np.arange(seconds + 1.0), arrived, done)])

    def _admit(self) -> None:
        working = min(self.working, self.size)
        while self._starting and self._starting[0][0] <= self.now:
            working = max(working, self._starting.pop(0)[1])
        if working != self.working:
            self.working, self._paused_until = working, self.now + self._world.pause

    def _work(self, until: int) -> None:
        speed = self._speed()
        if speed != self._speeds[-1][1]:
            self._speeds.append((self.now, speed))
        arrived, step = self.load.arrived, self.load.step
        done = min(self.done + speed * (until - self.now), arrived.item(until))
        # The queue may also have run empty just before the load rose.
        edges = range(self.now - self.now % step + step, until, step)
        if len(edges) > FEW_STEPS:
            at = np.arange(edges.start, until, step)
            done = min(done, float((arrived[at] + speed * (until - at)).min()))
        else:
            for edge in edges:
                done = min(done, arrived.item(edge) + speed * (until - edge))
        self.now, self.done = until, done

    def _speed(self) -> float:
        if self.halted or self.now < self._paused_until or not self.working or self._world.is_out(self.now):
            return 0.0
        return self.rate * self.working


def replay(load: Load, world: World, rate: float, sizes: Sizes) -> Course:
    plant = Plant(load, world, rate, sizes[0][1])
    for second, size in sizes[1:]:
        plant.advance(second)
        plant.resize(size)
    return plant.finish()


def by_second(changes: Iterable[tuple[int, float]], seconds: int) -> Floats:
    starts, values = zip(*changes, strict=True)
    return np.repeat(np.array(values, np.float64), np.diff([*starts, seconds]))

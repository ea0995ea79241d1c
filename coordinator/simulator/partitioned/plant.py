"""One group on partitions, followed from event to event, with its commits and its history."""

import numpy as np

from coordinator.simulator.load import Floats
from coordinator.simulator.partitioned.arrivals import Ints, check_cells
from coordinator.simulator.partitioned.groups import Groups
from coordinator.simulator.partitioned.setup import Setup
from coordinator.simulator.plant import Course
from coordinator.simulator.waits import Queue


class PartitionedPlant:
    def __init__(self, setup: Setup, size: int, *, commits: bool = True) -> None:
        """Without `commits` it is quicker, for a caller that does not read them."""
        self.setup, self.size = setup, size
        self._commit_interval = setup.world.commit_interval if commits else 0
        arrivals = setup.arrivals
        check_cells(len(arrivals.partitions), arrivals.seconds // min(setup.stretch, setup.world.interval))
        self._group = Groups(setup, np.array([size]))
        self.committed = self.done
        self._sizes, self._times, self._lags = {0: size}, [0], [self.lag]

    @property
    def working(self) -> int:
        return self._group.working.item()

    @property
    def owners(self) -> Ints:
        return self._group.owners.ravel()

    @property
    def arrived(self) -> Floats:
        return self._group.arrived

    @property
    def lag(self) -> Floats:
        return self._group.lag.ravel()

    @property
    def done(self) -> Floats:
        """Below zero while the backlog of second 0 lasts."""
        return self.arrived - self.lag

    def resize(self, size: int) -> None:
        if size != self.size:
            self.size = self._sizes[self._group.now] = size
            self._group.resize(np.array([size]))

    def advance(self, until: int) -> None:
        group = self._group
        while group.now < until:
            if (stopped := group.rebalance()) is not None:  # a member commits what it gives up
                self.committed = np.where(stopped[0], self.done, self.committed)
            end = self._end_of_stretch(until)
            if self._commit_interval:
                self._commit_before(end)
            group.work(end)
            self._times.append(end)
            self._lags.append(self.lag)
        if not self._commit_interval:
            self.committed = self.done

    def finish(self) -> Course:
        arrivals = self.setup.arrivals
        self.advance(arrivals.seconds)
        times, rows = np.array(self._times, float), np.arange(len(arrivals.totals)) * arrivals.step
        queues = []
        for totals, lags in zip(arrivals.totals.T, np.array(self._lags).T, strict=True):
            arrived = np.interp(times, rows, totals)
            queues.append(Queue(times, arrived, np.maximum.accumulate(arrived - lags)))
        return Course(list(self._sizes.items()), queues)

    def _end_of_stretch(self, until: int) -> int:
        now, stretch, step = self._group.now, self.setup.stretch, self.setup.arrivals.step
        ends = [until, now + stretch, self._group.next_change(), *(self.setup.world.outage or ())]
        if step >= stretch:
            ends.append(now - now % step + step)
        return int(min(end for end in ends if end > now))

    def _commit_before(self, end: int) -> None:
        """Each member's last commit of the stretch, if it has one."""
        group, setup = self._group, self.setup
        span = end - group.now
        into = span - (end - setup.commit_phases[self.owners]) % self._commit_interval
        seconds = np.maximum(into, 0)
        arrived = self.arrived + (setup.arrivals.at(end) - self.arrived) * (seconds / span)
        self.committed = np.where(into > 0, arrived - group.lag_after(seconds, end)[0], self.committed)

"""The sessions of one group's static members that were stopped, and did not leave the group.

A new consumer takes the place of the last one stopped, as in a StatefulSet, and needs no rebalance for it.
A rebalance begins when the first session ends, and waits for every member whose session has not.
"""

import math
from enum import IntEnum

SESSION_TIMEOUT = 45  # seconds: the default of both Kafka's clients and librdkafka


class Rebalance(IntEnum):
    NONE = 0
    WAITING = 1
    COMPLETE = 2


class Sessions:
    def __init__(self) -> None:
        self._ends: list[float] = []
        self.next_end = math.inf
        """When the group must be looked at again."""

    def update(self, now: float, joined: int) -> Rebalance:
        """`joined` is below zero for members that stop."""
        begun = joined > len(self._ends) or (self._ends[0] <= now if self._ends else not joined)
        self._ends = self._ends[: max(len(self._ends) - max(joined, 0), 0)]
        self._ends += [now + SESSION_TIMEOUT] * -joined
        if self._ends and self._ends[-1] > now:
            self.next_end = self._ends[-1 if begun else 0]
            return Rebalance.WAITING if begun else Rebalance.NONE
        self._ends, self.next_end = [], math.inf
        return Rebalance.COMPLETE if begun else Rebalance.NONE

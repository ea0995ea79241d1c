"""What a number of consumers is worth, given that a partition has only one."""

import math
from typing import NamedTuple


class Capacity(NamedTuple):
    partitions: int | None = None
    """None where consumers can share a partition."""
    largest_share: float = 0.0

    def of(self, size: int) -> float:
        """In consumers' worth. The one with the most partitions sets the pace for all."""
        if not self.partitions or not size:
            return size
        held = math.ceil(self.partitions / size)
        largest = max(self.largest_share, 1 / self.partitions)
        share = largest + (held - 1) * (1 - largest) / max(self.partitions - 1, 1)
        return min(1 / share, size)

    def size_for(self, need: float) -> int:
        """The fewest consumers that are worth `need`. Past what the partitions allow, the need as it is."""
        size = max(math.ceil(need - 1e-6), 0)
        if not self.partitions or size > self.partitions:
            return size
        reachable = min(need, self.of(self.partitions)) - 1e-6
        while self.of(size) < reachable:
            size = math.ceil(self.partitions / (math.ceil(self.partitions / size) - 1))
        return size

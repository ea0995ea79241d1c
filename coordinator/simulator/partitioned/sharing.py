"""How a consumer shares its time: equal turns, and what one partition does not need goes to the others."""

import numpy as np

from coordinator.simulator.load import Floats
from coordinator.simulator.partitioned.arrivals import Ints


def left_waiting(waiting: Floats, members: Ints, capacity: Floats) -> Floats:
    """What remains of each partition. `capacity` is that of its member, and has an entry for each partition.

    While arrivals are steady, one call for a whole stretch gives what many short turns would.
    """
    remaining = np.zeros(len(waiting))
    hungry = ((np.bincount(members, waiting)[members] > capacity) & (waiting > 0)).nonzero()[0]
    spare = capacity[hungry]
    while len(hungry):
        holders, wanted = members[hungry], waiting[hungry]
        unmet = wanted - spare / np.bincount(holders)[holders]
        remaining[hungry] = np.maximum(unmet, 0)
        served = np.bincount(holders, wanted * (unmet <= 0))[holders]
        again = (unmet > 0) & (served > 0)
        hungry, spare = hungry[again], (spare - served)[again]
    return remaining

"""Which member gets each partition. Every function takes a row of owners for each of several groups."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from coordinator.simulator.load import Floats
from coordinator.simulator.partitioned.arrivals import Ints
from tidegate.model.assignment import BY_LOAD, assign_by_load

RANGE, ROUND_ROBIN, COOPERATIVE_STICKY = "range", "roundrobin", "cooperative-sticky"
COOPERATIVE = (COOPERATIVE_STICKY, "uniform", BY_LOAD)
ASSIGNORS = (RANGE, ROUND_ROBIN, "sticky", *COOPERATIVE)
NOBODY = -1


def assign(assignor: str, topic_sizes: tuple[int, ...], owners: Ints, members: Ints, loads: Floats) -> Ints:
    """Every group has at least one member. Members beyond the number of partitions get none."""
    members = np.minimum(members, owners.shape[1])
    if assignor == RANGE:
        return np.array([_ranges(topic_sizes, count) for count in members.tolist()])
    if assignor == ROUND_ROBIN:
        return np.arange(owners.shape[1]) % members[:, None]
    if assignor == BY_LOAD:
        rows = zip(loads.tolist(), owners.tolist(), members.tolist(), strict=True)
        return np.array([assign_by_load(*row) for row in rows])
    return _sticky(owners, members[:, None])


def usable_members(assignor: str, topic_sizes: Sequence[int]) -> int:
    """The most that can get a partition."""
    return max(topic_sizes) if assignor == RANGE else sum(topic_sizes)


@lru_cache(maxsize=1024)
def _ranges(topic_sizes: tuple[int, ...], members: int) -> Ints:
    """Topic by topic, so the first members get every topic's remainder."""
    numbers = np.arange(members)
    return np.concatenate(
        [np.repeat(numbers, size // members + (numbers < size % members)) for size in topic_sizes]
    )


def _sticky(owners: Ints, members: Ints) -> Ints:
    """Seats are dealt round the members. A partition stays while its owner has a seat for it."""
    count, rows = owners.shape[1], np.arange(len(owners))[:, None]
    order = np.argsort(owners, axis=1, kind="stable")
    ordered, places = owners[rows, order], np.arange(count)
    firsts = np.maximum.accumulate(places * (np.diff(ordered, axis=1, prepend=NOBODY) != 0), axis=1)
    seats = np.empty_like(owners)
    seats[rows, order] = ordered + (places - firsts) * members
    stays = (owners != NOBODY) & (owners < members) & (seats < count)
    free = np.ones(owners.shape, bool)
    free[np.nonzero(stays)[0], seats[stays]] = False
    seats[~stays] = np.nonzero(free)[1]
    return seats % members

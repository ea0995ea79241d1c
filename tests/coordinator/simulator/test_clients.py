"""What the model takes from real clients: the order of their fetches, and static membership."""

from collections import deque

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from coordinator.simulator.partitioned.arrivals import Arrivals
from coordinator.simulator.partitioned.groups import Groups
from coordinator.simulator.partitioned.plant import PartitionedPlant
from coordinator.simulator.partitioned.setup import set_up
from coordinator.simulator.world import FETCHES, SWEEPS, Outage, World
from tests.coordinator.simulator.test_partitioned import STICKY, plant_for


def setup_for(rates, **world):
    """A row of events a second for each 20 seconds. A consumer handles ten."""
    count = rates.shape[1]
    totals = np.vstack([np.zeros(count), np.cumsum(rates * 20, axis=0)])
    arrivals = Arrivals([("t", number) for number in range(count)], totals, 20, np.zeros(count))
    return set_up("main", arrivals, World(**world), 10, 60)


@given(seed=st.integers(0, 999), members=st.integers(1, 4))
def test_without_a_rebalance_events_are_handled_as_they_arrived(seed, members):
    rates = np.random.default_rng(seed).choice([0.0, 1, 3, 9], (4, 7))
    plant = PartitionedPlant(setup_for(rates, serving=FETCHES, outage=Outage(23, 31)), members)
    queues = [deque() for _ in range(members)]
    for second in range(80):
        for member, queue in enumerate(queues):
            queue.append(rates[second // 20] * (plant.owners == member))
            spare = 0 if 23 <= second < 31 else 10
            while queue and queue[0].sum() <= spare:
                spare -= queue.popleft().sum()
            if queue:
                queue[0] = queue[0] * (1 - spare / queue[0].sum())
    plant.advance(80)
    assert plant.lag == pytest.approx(sum((sum(queue) for queue in queues), np.zeros(7)), abs=1e-6)


def test_after_a_rebalance_the_last_partition_waits_for_the_whole_backlog():
    plant = plant_for([1] * 6, 0, serving=FETCHES, startup=95, pause=5)
    plant.resize(2)
    plant.advance(115)
    assert plant.done == pytest.approx([100, 50, 0] * 2)
    plant.advance(133)
    assert plant.done == pytest.approx([110] * 6)


def test_sweeps_take_each_new_backlog_one_partition_at_a_time_too():
    plant = plant_for([4, 4], 0, serving=SWEEPS, startup=45, pause=5)
    plant.resize(1)
    plant.advance(90)
    assert plant.done == pytest.approx([200, 200])
    plant.advance(110)
    assert plant.done == pytest.approx([360, 240])


def stopped_seconds(sizes, **world):
    """For each of four partitions on four static members, the seconds in which nothing was handled."""
    plant = plant_for([1] * 4, 4, static_members=True, startup=10, pause=2, **world)
    stopped = [[] for _ in range(4)]
    for second in range(150):
        plant.resize(sizes.get(second, plant.size))
        before = plant.done
        plant.advance(second + 1)
        for partition in np.flatnonzero(np.isclose(plant.done, before)):
            stopped[partition].append(second)
    return stopped


@pytest.mark.parametrize(
    ("sizes", "world", "expected"),
    [
        ({10: 3}, {}, [(55, 57), (55, 57), (55, 57), (10, 57)]),
        ({10: 3, 40: 2}, {}, [(55, 87), (55, 87), (40, 87), (10, 87)]),
        ({10: 3, 40: 2}, {"assignor": STICKY}, [(0, 0), (0, 0), (40, 87), (10, 87)]),
        ({10: 3, 20: 4}, {}, [(0, 0), (0, 0), (0, 0), (10, 30)]),
        ({10: 3, 20: 5}, {}, [(30, 32), (30, 32), (30, 32), (10, 32)]),
        ({10: 3, 40: 2, 50: 3}, {}, [(55, 62), (55, 62), (40, 62), (10, 62)]),
    ],
    ids=["one shrink", "two in a row", "cooperative", "taken over", "outgrown", "taken over while all wait"],
)
def test_a_stopped_static_member_keeps_its_partitions(sizes, world, expected):
    assert stopped_seconds(sizes, **world) == [list(range(*span)) for span in expected]


@given(seed=st.integers(0, 999), assignor=st.sampled_from(["range", STICKY]))
def test_groups_that_run_together_do_what_each_does_alone(seed, assignor):
    chance = np.random.default_rng(seed)
    rates, sizes = chance.choice([0.0, 3, 9], (8, 5)), chance.integers(0, 7, (8, 3))
    setup = setup_for(rates, serving=FETCHES, static_members=True, assignor=assignor, startup=10)

    def lags(sizes):
        groups = Groups(setup, sizes[0])
        for second in range(0, 160, 5):
            groups.resize(sizes[second // 20])
            groups.rebalance()
            groups.work(second + 5)
        return groups.lag

    assert lags(sizes) == pytest.approx(np.vstack([lags(sizes[:, [row]]) for row in range(3)]), abs=1e-6)

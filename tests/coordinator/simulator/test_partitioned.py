from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from coordinator.simulator.partitioned.arrivals import Arrivals
from coordinator.simulator.partitioned.assignors import NOBODY, assign
from coordinator.simulator.partitioned.plant import PartitionedPlant
from coordinator.simulator.partitioned.sensor import PartitionedSensor
from coordinator.simulator.partitioned.setup import set_up
from coordinator.simulator.score import figures, tally_course
from coordinator.simulator.world import Outage, World
from tests.coordinator.simulator.scenarios import scenario
from tidegate.errors import InputError
from tidegate.model.assignment import BY_LOAD

STICKY = "cooperative-sticky"


def owners(assignor, topic_sizes, members, before=None, loads=None):
    count = sum(topic_sizes)
    before, loads = np.array([before or [NOBODY] * count]), np.array([loads or [1.0] * count])
    return assign(assignor, topic_sizes, before, np.array([members]), loads)[0].tolist()


def plant_for(rates, size, **world):
    """Each partition has these events a second for ten minutes. A consumer handles ten."""
    case = scenario([sum(rates)] * 10, World(partitions=len(rates), shares=tuple(rates), **world))
    return PartitionedPlant(case.setups["main"], size)


def test_range_gives_every_topics_remainder_to_the_first_members():
    assert owners("range", (4, 2), 3) == [0, 0, 1, 2, 0, 1]


def test_round_robin_deals_across_topics():
    assert owners("roundrobin", (4, 2), 3) == [0, 1, 2, 0, 1, 2]


def test_by_load_leaves_a_hot_partition_alone():
    hot, *others = owners(BY_LOAD, (4,), 2, loads=[9.0, 2.0, 2.0, 2.0])
    assert others == [1 - hot] * 3


@given(st.integers(1, 30), st.lists(st.integers(1, 35), min_size=2, max_size=6))
def test_sticky_is_balanced_and_moves_no_more_than_it_must(count, sizes):
    before = owners(STICKY, (count,), sizes[0])
    for size in sizes[1:]:
        after = owners(STICKY, (count,), size, before)
        held = np.bincount(after, minlength=size)
        assert (len(held), np.ptp(held) <= 1) == (size, True)
        had = np.bincount(before, minlength=size)[:size]
        assert (
            sum(old != new for old, new in zip(before, after, strict=True)) == np.maximum(held - had, 0).sum()
        )
        before = after


@pytest.mark.parametrize(("consumers", "speed"), [(0, 0), (1, 10), (4, 40), (6, 60), (9, 60)])
def test_a_partition_has_one_consumer(consumers, speed):
    plant = plant_for([100] * 6, consumers)
    plant.advance(60)
    assert plant.done.sum() == pytest.approx(60 * speed)


def test_a_consumers_backlog_ends_up_in_its_hottest_partition():
    plant = plant_for([8, 3, 1], 1)
    plant.advance(100)
    assert plant.lag == pytest.approx([200, 0, 0])


@given(seed=st.integers(0, 999), members=st.integers(1, 4))
def test_long_stretches_give_what_short_turns_do(seed, members):
    rates = np.random.default_rng(seed).choice([0.0, 1, 3, 9], (4, 7))
    totals = np.vstack([np.zeros(7), np.cumsum(rates * 20, axis=0)])
    arrivals = Arrivals([("t", number) for number in range(7)], totals, 20, np.zeros(7))
    plant = PartitionedPlant(set_up("main", arrivals, World(outage=Outage(23, 31)), 10, 60), members)
    lag = np.zeros(7)
    for second in range(80):
        lag += rates[second // 20]
        for member in range(members * (not 23 <= second < 31)):
            held, spare = sorted(np.flatnonzero(plant.owners == member), key=lag.item), 10
            for place, partition in enumerate(held):
                turn = min(lag[partition], spare / (len(held) - place))
                lag[partition], spare = lag[partition] - turn, spare - turn
    plant.advance(80)
    assert plant.lag == pytest.approx(lag, abs=1e-6)


@pytest.mark.parametrize(
    ("world", "stopped"),
    [
        ({"assignor": "range"}, 6),
        ({"assignor": "sticky"}, 6),
        ({"assignor": STICKY}, 2),
        ({"assignor": "range", "protocol": "consumer"}, 3),
    ],
)
def test_a_rebalance_comes_after_the_start_up_and_stops_all_or_what_moves(world, stopped):
    plant = plant_for([1] * 6, 2, startup=20, pause=7, **world)
    plant.resize(3)
    plant.advance(20)
    assert (plant.working, plant.lag.sum()) == (2, 0)
    plant.advance(27)
    assert (plant.working, sorted(plant.lag)) == (3, pytest.approx([0] * (6 - stopped) + [7] * stopped))
    plant.advance(40)
    assert not plant.lag.any()


@pytest.mark.parametrize(("assignor", "keeps_up"), [(STICKY, False), (BY_LOAD, True)])
def test_by_load_relieves_a_member_that_falls_behind_without_a_resize(assignor, keeps_up):
    rates = np.array([[1, 1, 1, 1]] * 2 + [[7, 1, 7, 1]] * 8)
    totals = np.vstack([np.zeros(4), np.cumsum(rates * 60, axis=0)])
    arrivals = Arrivals([("t", number) for number in range(4)], totals, 60, np.zeros(4))
    world = World(assignor=assignor, first_owners=(0, 1, 0, 1))
    plant = PartitionedPlant(set_up("main", arrivals, world, 10, 60), 2)
    plant.advance(600)
    assert (plant.lag.sum() == 0) == keeps_up


def test_consumers_that_are_still_starting_are_removed_first():
    plant = plant_for([1] * 6, 2)
    plant.resize(5)
    plant.advance(10)
    plant.resize(2)
    plant.advance(33)
    assert (plant.working, plant.lag.sum()) == (2, 0)


def test_a_group_stops_at_zero_and_wakes_again():
    plant = plant_for([1, 1], 1, assignor=STICKY)
    plant.resize(0)
    plant.advance(100)
    seen = PartitionedSensor("main", plant, 1).read_at(100)
    assert [(row.committed, row.end, row.member) for row in seen.partitions] == [(0, 100, None)] * 2
    plant.resize(1)
    plant.advance(140)
    assert plant.done.sum() == pytest.approx(50)


def test_uneven_start_ups_cause_several_rebalances():
    plant, counts = plant_for([1] * 8, 1, startup=60, startup_spread=0.5), set()
    plant.resize(8)
    for second in range(1, 100):
        plant.advance(second)
        counts.add(plant.working)
    assert (len(counts) > 3, max(counts)) == (True, 8)


def test_members_commit_out_of_step_and_only_what_they_had_done():
    sensor = PartitionedSensor("main", plant_for([30] * 4, 2, commit_interval=20), 1)
    commits = np.array([[row.committed for row in sensor.read_at(at).partitions] for at in range(20, 201)])
    steps = np.diff(commits, axis=0)
    assert set(steps.ravel()) == {0, 100}
    assert (steps[:, 0] == steps[:, 1]).all()
    assert (steps[:, 0] != steps[:, 2]).any()
    rarely = PartitionedSensor("main", plant_for([30] * 4, 2, commit_interval=20), 1).read_at(200)
    assert [row.committed for row in rarely.partitions] == commits[-1].tolist()


def test_the_reading_names_members_the_assignor_and_the_size_in_force():
    plant = plant_for([1, 2, 3], 2, assignor="roundrobin", reports_speed=True)
    plant.resize(3)
    seen = PartitionedSensor("main", plant, 100).read_at(10)
    assert (seen.consumers, seen.asked, seen.assignor, seen.speed) == (2, 3, "roundrobin", 1000)
    assert [(row.end, row.member[-1]) for row in seen.partitions] == [(1000, "0"), (2000, "1"), (3000, "0")]


def test_lateness_is_judged_partition_by_partition():
    # The hot one falls behind by a second in every six, so its events of 300s to 540s are seen to be late.
    case = scenario([14] * 10, World(partitions=2, shares=(12, 2)))
    course = PartitionedPlant(case.setups["main"], 2).finish()
    found = figures([tally_course(case, "main", course)], 600)
    assert (found.late, found.cost) == pytest.approx((240 * 12 / (600 * 14), 20 / 14))


def test_a_slow_down_is_more_work_and_not_more_waste():
    case = scenario([10] * 40, World(partitions=1, slowdowns=1))
    assert case.setups["main"].work(range(2400)) == pytest.approx(2400 + 960 + 240 * 0.386, rel=0.001)


def test_chance_follows_the_seed():
    def drawn(world):
        setup = scenario([100] * 10, world).setups["main"]
        return setup.arrivals.totals, setup.pace, setup.member_rates

    world = World(partitions=5, poisson=True, speed_drift=0.1, speed_spread=0.1)
    for first, again, other in zip(*map(drawn, (world, world, replace(world, seed=1))), strict=True):
        assert np.array_equal(first, again)
        assert not np.array_equal(first, other)
    totals = drawn(world)[0]
    assert (totals % 1 == 0).all()
    assert totals[-1].sum() == pytest.approx(60_000, rel=0.02)


def test_too_much_to_hold_is_refused():
    with pytest.raises(InputError, match="fewer partitions"):
        assert scenario([1] * 100, World(partitions=10_000, poisson=True)).setups

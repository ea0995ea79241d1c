import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from coordinator.simulator.load import Load
from coordinator.simulator.plant import Plant, replay
from coordinator.simulator.score import figures, tally_course
from coordinator.simulator.world import Outage, World
from tests.coordinator.simulator.scenarios import done_by_ticks, scenario


def scored(case, sizes, price=None):
    course = replay(case.loads["main"], case.world, case.true_rate("main"), sizes)
    return figures([tally_course(case, "main", course)], case.seconds, price)


@given(
    step=st.sampled_from([1, 7, 60]),
    seed=st.integers(0, 99),
    world=st.builds(
        World,
        startup=st.integers(0, 70),
        pause=st.integers(0, 20),
        outage=st.sampled_from([None, Outage(33, 101)]),
    ),
    sizes=st.lists(st.integers(0, 6), min_size=1, max_size=25),
)
def test_moving_by_stretches_gives_what_moving_by_seconds_does(step, seed, world, sizes):
    load = Load.from_counts(np.random.default_rng(seed).choice([0.0, 5, 70], 420 // step) * step, step)
    changes = [(15 * number, size) for number, size in enumerate(sizes)]
    expected = done_by_ticks(load.arrived, world, 10, changes)
    plant = Plant(load, world, 10, sizes[0])
    for second, size in changes:
        plant.advance(second)
        assert plant.done == pytest.approx(expected[second])
        plant.resize(size)
    assert plant.finish().queues[0].done == pytest.approx(expected)


def test_the_warm_up_and_the_last_deadline_are_not_scored():
    found = scored(scenario([10] * 121), [(0, 50), (3000, 2), (7200, 80)], price=3)
    assert (found.cost, found.late, found.resizes, found.peak_consumers) == (2, 0, 0, 2)
    assert (found.consumer_hours, found.money) == (2, 6)


def test_a_short_trace_is_scored_whole():
    assert scored(scenario([10] * 10), [(0, 3), (300, 1)]).cost == 2


def test_lateness_delays_and_recovery_after_an_outage():
    # The backlog of 200s drains at 10 events a second, so the event of second t waits 200 - (t - 100) / 2.
    found = scored(scenario([10] * 20, World(outage=Outage(100, 300))), [(0, 2)])
    assert found.late == pytest.approx(280 / 1200)
    assert found.delay["max"] == pytest.approx(200, abs=1)
    assert found.delay["p95"] == pytest.approx(170, abs=1)
    assert (found.delay["p50"], found.recovery_seconds, found.on_time) == (0, 140, False)


def test_a_group_with_nothing_to_spare_never_recovers():
    found = scored(scenario([10] * 20, World(outage=Outage(100, 300))), [(0, 1)])
    assert (found.recovered, found.recovery_seconds) == (False, None)


def test_no_events_have_no_cost_and_none_are_late():
    found = scored(scenario([0] * 70), [(0, 1)])
    assert (found.cost, found.late, found.on_time, found.delay["max"]) == (None, 0, True, 0)

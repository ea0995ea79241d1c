import pytest

from coordinator.sizing.decide import decide
from tests.support.readings import closed_loop, even, partitions, replay, thresholds
from tests.support.site import codes
from tidegate.model.reading import Reading
from tidegate.model.reading import VirtualClusterReading as Seen


def keeping_up(consumers, rate, rounds=60):
    return [Seen(consumers, even(rate * 10 * n, rate * 10 * n)) for n in range(rounds)]


def falling_behind(consumers, rate, handled, count=100, rounds=30):
    return [Seen(consumers, even(handled * 10 * n, rate * 10 * n, count)) for n in range(rounds)]


def test_low_lag_is_no_reason_to_go_to_one():
    assert {plan.consumers for plan in replay({"rate": 1000}, keeping_up(6, 5000))} <= {5, 6}


def test_a_backlog_that_will_clear_in_time_needs_nothing():
    rounds = [Seen(4, even(4000 * 10 * n, 80_000 + 3000 * 10 * n)) for n in range(8)]
    assert {plan.consumers for plan in replay({"rate": 1000}, rounds)} == {4}


@pytest.mark.parametrize("estimate", [{}, {"rate": 500}, {"rate": 2000}], ids=["none", "half", "double"])
def test_it_grows_and_shrinks_with_the_load_and_learns_the_speed(estimate):
    wave = [500] * 30 + list(range(500, 8000, 125)) + [8000] * 60 + [500] * 120
    plans = closed_loop(estimate, wave, speed=1000)
    assert 8 <= plans[149].consumers <= 10
    assert (plans[-1].consumers, plans[149].speed) == (1, pytest.approx(1000, rel=0.05))
    assert max(plan.delay for plan in plans) <= 60


def test_it_scales_to_zero_and_wakes():
    plans = closed_loop({"rate": 1000, "min_consumers": 0}, [0] * 60 + [100] * 3, speed=1000)
    assert (plans[59].consumers, plans[-1].consumers) == (0, 1)


def test_headroom_is_added_once_and_not_round_after_round():
    plans = closed_loop({"rate": 1000, "headroom": "50%"}, [3500] * 200, speed=1000, size=6)
    assert {plan.consumers for plan in plans} == {6}


def test_max_consumers_binds_and_says_so():
    plan = replay({"rate": 1000, "max_consumers": 5}, falling_behind(4, 9000, 4000))[-1]
    assert (plan.consumers, plan.reasons[-1].code, "max_consumers" in codes(plan.alerts)) == (
        5,
        "max_consumers",
        True,
    )


def test_consumers_beyond_the_partitions_are_not_bought():
    plan = replay({"rate": 1000}, falling_behind(4, 9000, 4000, count=4))[-1]
    assert (plan.consumers, "too_few_partitions" in codes(plan.alerts)) == (4, True)


def test_spark_can_go_beyond_the_partitions():
    rounds = [
        Seen(4, each.partitions, splits_partitions=True) for each in falling_behind(4, 9000, 4000, count=4)
    ]
    assert replay({"rate": 1000}, rounds)[-1].consumers >= 9


def test_unknown_is_not_zero():
    plans = replay(
        {"rate": 1000}, keeping_up(6, 5500, rounds=3) + [Seen(6, None, problem="Kafka is away.")] * 100
    )
    assert {plan.consumers for plan in plans} == {6}
    assert (plans[-1].lag, plans[-1].alerts[0].text) == (None, "Kafka is away.")


def test_one_unreadable_partition_forbids_shrinking():
    plans = replay({"rate": 1000}, [Seen(2, partitions((0, 0, 0), (None, 0, None)))] * 100)
    assert ({plan.consumers for plan in plans}, codes(plans[-1].alerts)) == ({2}, ["unreadable_partition"])


def test_a_short_budget_is_shared_and_raises_alerts():
    needs = {"a": 8, "b": 8, "c": 2}
    settings = thresholds(12, **{name: {"rate": 1000} for name in needs})
    plan, _ = decide(Reading(0, {name: Seen(size, even(0, 0)) for name, size in needs.items()}), settings, {})
    result = [(own.consumers, codes(own.alerts)) for own in plan.virtual_clusters.values()]
    assert result == [(5, ["over_budget"]), (5, ["over_budget"]), (2, [])]


def test_a_resize_keeps_its_reasons_for_later():
    plans = closed_loop({"rate": 1000}, [3500] * 40, speed=1000)
    resize = plans[-1].last_resize
    assert resize.after == plans[-1].consumers != resize.before
    assert "3,500 events/s arrive and one consumer handles 1,000" in resize.reasons[0].text

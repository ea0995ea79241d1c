import pytest

from coordinator.sizing.offsets import MOST_MARKS, follow
from tests.support.readings import partitions


def last_flow(*rounds, interval=10):
    tracks = {}
    for number, offsets in enumerate(rounds):
        tracks, flow = follow(tracks, partitions(offsets), number * interval)
    return flow


@pytest.mark.parametrize(
    ("rounds", "lag", "lost"),
    [
        pytest.param([(0, 900, 1000)], 100, 0, id="plain"),
        pytest.param([(1000000, None, 1000000)], 0, 0, id="a new group on an emptied topic"),
        pytest.param([(900, None, 1000)], 100, 0, id="a new group"),
        pytest.param([(900, -1, 1000)], 100, 0, id="Kafka's own spelling of no commit"),
        pytest.param([(0, 700, 700), (0, None, 720)], 20, 0, id="the commit expired"),
        pytest.param([(5000, 1000, 5200)], 200, 4000, id="retention passed the commit"),
        pytest.param([(0, 1005, 1000)], 0, 0, id="the commit is past the end"),
    ],
)
def test_lag(rounds, lag, lost):
    flow = last_flow(*rounds)
    assert (flow.lag, flow.lost) == (lag, lost)


def test_rates():
    flow = last_flow((0, 0, 100), (0, 300, 600))
    assert (flow.arrival_rate, flow.handled_rate) == (50, 30)


def test_delay_is_the_time_since_the_end_passed_the_commit():
    assert last_flow((0, 0, 0), (0, 0, 100), (0, 0, 200), (0, 149, 300)).delay == 15


def test_one_event_after_a_quiet_week_is_not_a_week_late():
    assert last_flow(*[(0, 5, 5)] * 7, (0, 5, 6), interval=86400).delay == 0


def test_a_topic_that_was_made_again_has_no_negative_rate():
    assert last_flow((0, 9000, 9000), (0, None, 10)).arrival_rate is None


def test_a_long_stall_keeps_its_delay_in_bounded_memory():
    tracks = {}
    for second in range(1000):
        tracks, flow = follow(tracks, partitions((0, 0, second * 1000)), second)
    assert flow.delay == pytest.approx(999, abs=1)
    assert len(tracks["acme.warehouse", 0].marks) <= MOST_MARKS

import pytest

from tidegate.consumer.load_meter import Load, LoadMeter, Offsets

P = ("acme", 0)


def load_after(readings, asked_at=None):
    meter = LoadMeter()
    for at, committed, end in readings:
        meter.record({P: Offsets(committed, end)}, at)
    return meter.loads(asked_at or readings[-1][0]).get(P)


@pytest.mark.parametrize(
    ("readings", "expected"),
    [
        pytest.param([(0, 100, 400)], Load(None, 300), id="one reading gives only a backlog"),
        pytest.param([(0, 0, 0), (1, 0, 9)], Load(None, 9), id="a second is too short for a rate"),
        pytest.param([(0, 0, 0), (4, 8, 40)], Load(10, 32, 2), id="behind"),
        pytest.param([(0, 0, 0), (4, 44, 40)], Load(10, 0, 11), id="the commit was read after the end"),
        pytest.param([(0, 5, 5), (4, 5, 5)], Load(0), id="idle"),
        pytest.param([(0, 0, 0), (4, 40, 40), (8, 0, 3)], Load(None, 3), id="the topic was made anew"),
        pytest.param([(0, 0, 0), (4, 40, 40), (99, 50, 60)], Load(None, 10), id="after a long gap"),
        pytest.param([(0, 0, 9), (20, 0, 9), (40, 0, 9)], Load(0, 0), id="stuck events are no work"),
        pytest.param([(0, 0, 9), (20, 0, 9), (40, 0, 9), (41, 1, 9)], Load(0, 8, 1), id="until they move"),
        pytest.param([(0, 0, 0), (0, 0, 5)], Load(None), id="the clock stood still"),
    ],
)
def test_the_load(readings, expected):
    assert load_after(readings) == expected


def test_events_after_a_long_silence_are_not_stuck():
    assert load_after([(0, 7, 7), (20, 7, 7), (40, 7, 7), (42, 7, 50)]).backlog == 43


def test_the_rate_follows_a_change_and_comes_to_rest_at_zero():
    def rate_at(end):
        return load_after([(at, 0, 10 * min(at, 100)) for at in range(0, end + 1, 2)]).rate

    assert (rate_at(100), rate_at(130), rate_at(400)) == (pytest.approx(10), pytest.approx(3.6, abs=0.1), 0)


def test_an_old_reading_says_nothing():
    assert load_after([(0, 0, 0), (4, 8, 40)], asked_at=40) is None

import pytest

from tidegate.spark.tidegate_attach import Progress, SpeedMeter, combined_speeds, parse_progress, slowest


def test_progress_counts_offsets_and_only_of_kafka_sources():
    kafka = {
        "description": "KafkaV2[Subscribe[a]]",
        "startOffset": {"a": {"0": 5}},
        "endOffset": {"a": {"0": 8, "1": 70}},
    }
    other = {"description": "RateStreamV2[...]", "startOffset": 1, "endOffset": 2}
    given = {
        "timestamp": "1970-01-01T00:00:10.000Z",
        "durationMs": {"triggerExecution": 1500},
        "sources": [kafka, other],
    }
    assert parse_progress(given) == Progress(10, 1.5, 3, {("a", 0): 8, ("a", 1): 70})


def test_a_partition_is_done_as_far_as_its_slowest_reader():
    assert slowest([{("a", 0): 9, ("a", 1): 2}, {("a", 0): 4, ("b", 0): 7}]) == {
        ("a", 0): 4,
        ("a", 1): 2,
        ("b", 0): 7,
    }


def measure(batches, width=1, apart=10):
    """Each is rows and task seconds, and takes a second more in all."""
    meter = SpeedMeter()
    for number, (rows, task_seconds) in enumerate(batches):
        meter.add(number * apart, task_seconds / width + 1, rows, task_seconds, width)
    return meter


def test_speed_is_rows_over_task_time_and_the_fixed_time_is_kept_apart():
    meter = measure([(100, 1), (1000, 10)], width=2)
    assert (meter.speed, meter.batch_overhead) == (100, 1)


@pytest.mark.parametrize("batches", [[(200, 10.5)], [(200, 10), (400, 10.5), (3200, 11)], [(12, 0.3)] * 50])
def test_batches_that_are_mostly_fixed_cost_show_only_the_least_that_the_speed_can_be(batches):
    meter, (rows, seconds) = measure(batches), batches[-1]
    assert (meter.speed, meter.best_speed) == (None, rows / seconds)


def test_long_batches_of_one_size_show_the_speed_at_that_size():
    assert measure([(1000, 10)] * 3).speed == 100


def test_a_quiet_hour_does_not_make_an_executor_look_slow():
    assert measure([(100, 1.5), (1000, 10)] + [(5, 0.5)] * 360).speed == 100


def test_one_large_batch_that_met_an_outage_is_outweighed():
    assert measure([(10, 0.1), (10_000, 100), (1000, 1)]).speed == 1000


def test_a_real_slowdown_is_followed():
    assert measure([(1000, 10)] * 5 + [(1000, 20)] * 3).speed == 50


def test_two_queries_on_one_topic_add_their_times_and_on_two_topics_share_them():
    fast, slow = measure([(3000, 10)] * 3), measure([(1000, 10)] * 3)
    assert combined_speeds([(fast, {("a", 0): 5}), (slow, {("a", 0): 5})]) == pytest.approx((75, 75))
    assert combined_speeds([(fast, {("a", 0): 9}), (slow, {("b", 0): 1})]) == pytest.approx((250, 250))
    assert combined_speeds([(SpeedMeter(), {})]) == (None, 0)

import pytest

from tidegate.pipeline.pacing import FIRST_BATCH, pace_for
from tidegate.spark.progress import Progress, SpeedMeter, parse_progress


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


def measure(batches):
    meter = SpeedMeter(cores=1)
    for number, (rows, seconds, task_seconds, executors) in enumerate(batches):
        meter.add(Progress(number * 10, seconds, rows, {}), task_seconds, list(executors))
    return meter


def test_speed_is_rows_over_task_time_and_the_fixed_time_is_kept_apart():
    meter = measure([(1000, 30, 58, "12"), (1000, 6, 10, "12")])
    assert (meter.speed, meter.batch_overhead) == (100, 1)


def test_a_new_executors_first_batch_teaches_nothing():
    assert measure([(1000, 30, 29, "1")]).speed is None


def test_small_batches_do_not_make_an_executor_look_slow():
    assert measure([(1000, 11, 10, "1")] * 2 + [(5, 2, 1, "1")] * 20).speed == 100


def test_one_large_batch_that_met_an_outage_is_soon_outweighed():
    assert measure([(10, 2, 1, "1"), (10_000, 101, 100, "1"), (1000, 2, 1, "1")]).speed == 1000


@pytest.mark.parametrize(
    ("fixed", "speed", "least", "most"),
    [(12, 10_000, 100_000, 130_000), (8, 10_000, 50_000, 100_000), (0.1, 20, 130, 300), (0.1, 2, 13, 30)],
)
def test_batches_under_a_backlog_grow_out_of_a_fixed_cost_and_no_further(fixed, speed, least, most):
    meter, pace = SpeedMeter(cores=1), pace_for(1, 1, None, 0, 30, 60)
    for number in range(12):
        seconds = fixed + pace.most_offsets / speed
        meter.add(Progress(number * 10, seconds, pace.most_offsets, {}), seconds, ["1"])
        wanted = pace_for(1, 1, meter.speed, meter.batch_overhead, 30, 60, meter.worthwhile_rows)
        pace = wanted if wanted.outdates(pace) else pace
    assert least <= pace.most_offsets <= most


def test_a_real_slowdown_is_followed():
    assert measure([(1000, 11, 10, "1")] * 5 + [(1000, 21, 20, "1")] * 5).speed == 50


@pytest.mark.parametrize(
    ("executors", "speed", "offsets"), [(2, 100, 3600), (0, 100, 1800), (2, None, 2 * FIRST_BATCH)]
)
def test_a_batch_is_capped_at_a_third_of_the_delay(executors, speed, offsets):
    assert pace_for(executors, 1, speed, batch_overhead=2, max_delay=60, batch_age=60).most_offsets == offsets


@pytest.mark.parametrize(
    ("executors", "speed", "restarts"), [(2, 120, False), (2, 200, True), (3, 100, True)]
)
def test_only_a_real_change_of_pace_restarts_the_query(executors, speed, restarts):
    assert pace_for(executors, 1, speed, 2, 60, 60).outdates(pace_for(2, 1, 100, 2, 60, 60)) is restarts

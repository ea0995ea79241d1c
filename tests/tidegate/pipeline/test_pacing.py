from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tidegate.pipeline.cpu import CpuUse, cpu_limit
from tidegate.pipeline.pacing import FIRST_BATCH, Pace, covered, cut, next_batch, offsets_in, prorated
from tidegate.spark.tidegate_attach import SpeedMeter


def backlog(offsets):
    return {("a", 0): (0, offsets)}


def work_off(offsets, fixed, speed, pace, batches=12):
    """The size of each batch, and the time by its end."""
    meter, now, done = SpeedMeter(), 0.0, []
    while offsets and len(done) < batches:
        tasks = next_batch(backlog(offsets), meter, pace)
        size, width = offsets_in(covered(tasks)), min(len(tasks), pace.cores)
        task_seconds = len(tasks) * fixed + size / speed
        meter.add(now, task_seconds / width, size, task_seconds, width)
        offsets, now = offsets - size, now + task_seconds / width
        done.append((size, now))
    return done


def test_on_a_busy_machine_batches_grow_out_of_their_fixed_cost_at_once():
    sizes, times = zip(*work_off(85_000, fixed=10, speed=5000, pace=Pace(30, 1)), strict=True)
    assert (sizes[0], sum(sizes)) == (FIRST_BATCH, 85_000)
    assert times[-1] < 80


@pytest.mark.parametrize("speed", [0.5, 20, 50_000])
@pytest.mark.parametrize("cores", [1, 4])
def test_far_behind_batches_settle_at_a_third_of_the_delay(speed, cores):
    done = work_off(10**9, fixed=0.2, speed=speed, pace=Pace(60, cores))
    assert [later - earlier for (_, earlier), (_, later) in pairwise(done[3:])] == pytest.approx(
        [20] * 8, rel=0.2
    )


def test_batches_are_short_while_executors_are_on_their_way():
    (_, earlier), (_, later) = work_off(10**9, 0.1, 100, Pace(80, 1, growing=True))[-2:]
    assert later - earlier == pytest.approx(10, rel=0.1)


@pytest.mark.parametrize(("fixed", "seconds"), [(0.1, 10), (1.5, 15), (5, 27)])
def test_within_the_delay_a_batch_is_only_as_long_as_its_fixed_cost_calls_for(fixed, seconds):
    meter = SpeedMeter()
    for rows in (100, 2000):
        meter.add(0, fixed + rows / 100, rows, fixed + rows / 100, 1)
    size = offsets_in(covered(next_batch(backlog(4000), meter, Pace(80, 1))))
    assert fixed + size / 100 == pytest.approx(seconds, rel=0.05)


def test_a_known_speed_spares_the_first_small_batch():
    assert work_off(10**9, 0.1, 100, Pace(60, 2, expected_speed=100))[0][0] == 2000


@pytest.mark.parametrize(("offsets", "tasks"), [(1, 1), (1000, 1), (25_000, 3), (100_000, 8), (10**9, 16)])
def test_a_batch_has_as_many_tasks_as_its_size_needs(offsets, tasks):
    meter = SpeedMeter()
    for rows in (10_000, 100_000):
        meter.add(0, rows / 10_000, rows, rows / 10_000, 1)
    assert len(next_batch(backlog(offsets), meter, Pace(60, 8))) == tasks


@given(
    st.dictionaries(
        st.tuples(st.sampled_from("ab"), st.integers(0, 5)),
        st.tuples(st.integers(0, 2**40), st.integers(1, 5000)),
        min_size=1,
    ),
    st.integers(1, 20_000),
    st.integers(1, 9),
)
def test_tasks_are_even_and_cover_the_start_of_every_backlog_once(spans, size, count):
    waiting = {key: (first, first + length) for key, (first, length) in spans.items()}
    chosen = prorated(waiting, size)
    tasks = cut(chosen, count)
    sizes = [sum(part.end - part.first for part in task) for task in tasks]
    assert (covered(tasks), sum(sizes)) == (chosen, offsets_in(chosen))
    assert len(tasks) <= count
    assert len(set(sizes[:-1])) <= 1
    assert all(first == waiting[key][0] < end <= waiting[key][1] for key, (first, end) in chosen.items())
    assert min(size, offsets_in(waiting)) <= sum(sizes) < size + len(waiting)


@pytest.mark.parametrize(
    ("executors", "cores_used", "idle_cores", "limit"),
    [
        (1, 1.3, 0.5, 2),
        (2, 0.95, 0.0, 2),
        (1, 1.0, 0.05, 1),
        (2, 1.0, 13.9, 16),
        (4, 0.4, 0.0, 4),
        (1, 0.05, 0.0, 10),
    ],
)
def test_executors_are_limited_by_the_cpu_that_they_use_and_the_cpu_that_is_left(
    executors, cores_used, idle_cores, limit
):
    uses = [CpuUse("machine", idle_cores, 5 * cores_used, 0.0)] * executors
    assert cpu_limit(uses, 5 * cores_used * executors, 10 * executors, executors, 1) == limit


def test_starved_executors_are_not_taken_for_frugal_ones():
    uses = [CpuUse("machine", 0.0, 0.4, 3.0)] * 9
    assert cpu_limit(uses, 0.4 * 9, 10 * 9, 9, 1) == 1

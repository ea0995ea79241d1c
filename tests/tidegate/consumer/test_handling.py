import math
from types import SimpleNamespace

import pytest

from tests.support.handlers import in_place
from tests.support.site import codes
from tests.support.tracking import ask, traces_of
from tests.support.waiting import Clock
from tidegate.config.consumers import Consumer
from tidegate.consumer.callers import CrashError
from tidegate.errors import ServiceError
from tidegate.model.late_count import LateCount
from tidegate.recorder.recorder import Recorder

FIRST, SECOND = ("acme.warehouse", 0), ("acme.warehouse", 1)


def records(partition, *offsets):
    common = {"topic": partition[0], "partition": partition[1], "timestamp": 0, "value": b"{}", "headers": []}
    return [
        SimpleNamespace(offset=offset, key=f"{partition[1]}-{offset}".encode(), **common)
        for offset in offsets
    ]


class World:
    def __init__(self, recorder, **settings):
        self.clock, self.handled, self.failing, self.takes = Clock(), [], set(), 0.01
        self.error = KeyError("a secret from the payload")
        vars(self).update(vars(in_place(self.handler, recorder, self.clock, **settings)))
        self.handling.outcomes.max_delay = 60.0

    def handler(self, event):
        self.clock.now += self.takes
        if event.id in self.failing:
            raise self.error
        self.handled.append(event.id)

    def handle(self, batch, hurry=False):
        """The first offset that is left of each partition."""
        return {key: left[0].offset for key, left in self.handling.handle(batch, lambda: hurry).items()}

    def settle(self):
        return self.handling.settle({FIRST, SECOND})


@pytest.fixture
def recorder(tmp_path):
    with Recorder(tmp_path, node="n1", virtual_cluster="main") as recorder:
        yield recorder


@pytest.fixture
def world(recorder):
    return World(recorder)


def test_every_event_is_traced_with_no_code_from_the_user(world, tmp_path):
    assert world.handle({FIRST: records(FIRST, 0, 1)}) == {}
    (trace,) = traces_of(tmp_path, "0-1")
    assert (trace.tenant, trace.stage, trace.outcome, trace.offset, trace.node) == (
        "acme",
        "handler",
        "handled",
        1,
        "n1",
    )


def test_a_failing_event_holds_back_only_its_own_partition_until_it_passes(world, tmp_path):
    world.failing = {"0-1"}
    assert world.handle({FIRST: records(FIRST, 0, 1, 2), SECOND: records(SECOND, 0)}) == {FIRST: 1, SECOND: 0}
    assert world.handle({FIRST: records(FIRST, 1, 2), SECOND: records(SECOND, 0)}) == {FIRST: 1}
    assert world.handled == ["0-0", "1-0"]
    assert world.handling.held_back({FIRST, SECOND}) == {FIRST}
    assert codes(world.handling.alerts()) == ["handler_failing"]
    assert "KeyError 1 time on acme.warehouse:0:1" in world.handling.alerts()[0].text

    world.clock.now += 1
    world.failing = set()
    assert world.handling.held_back({FIRST, SECOND}) == set()
    assert (world.handle({FIRST: records(FIRST, 1, 2)}), world.handling.alerts()) == ({}, ())
    trail = [(trace.outcome, trace.attempt, trace.error_type) for trace in traces_of(tmp_path, "0-1")]
    assert trail == [("failed", 1, "KeyError"), ("handled", 2, None)]
    assert "secret" not in str(ask(tmp_path, "FROM stored_traces"))


def test_a_failure_is_forgotten_when_its_partition_goes_to_another_member(world):
    world.failing = {"0-0"}
    world.handle({FIRST: records(FIRST, 0)})
    world.handling.keep_only({SECOND})
    assert (world.handling.held_back({FIRST}), world.handling.alerts()) == (set(), ())


def test_speed_is_in_offsets_for_each_busy_second(world):
    world.handle({FIRST: records(FIRST, 0, 4, 9)})  # a compacted topic: three records, ten offsets
    world.clock.now += 1000
    world.handle({FIRST: records(FIRST, 10, 14, 19)})
    assert world.handling.speed == 333


def test_a_handler_that_has_slowed_down_gives_the_rest_of_its_slice_back(world):
    world.takes = 20
    assert world.handle({FIRST: records(FIRST, 0, 1), SECOND: records(SECOND, 5)}) == {FIRST: 1, SECOND: 5}
    assert (world.handling.speed, world.handling.alerts(), len(world.callers)) == (0.05, (), 1)


def test_a_hung_call_is_named_left_to_run_and_counted_once_it_returns(world):
    world.handle({SECOND: records(SECOND, 0)})
    world.hanging.add("0-1")
    assert world.handle({FIRST: records(FIRST, 0, 1, 2), SECOND: records(SECOND, 1)}) == {FIRST: 1, SECOND: 1}
    assert world.clock.now == pytest.approx(30, abs=0.5)
    assert world.handle({FIRST: records(FIRST, 1, 2), SECOND: records(SECOND, 1)}) == {FIRST: 1}
    (alert,) = world.handling.alerts()
    assert (alert.code, "'0-1' at acme.warehouse:0:1 within 30s" in alert.text) == ("handler_hung", True)

    world.clock.now += 86400
    assert (world.settle(), world.handling.outcomes.late_counts[FIRST]) == ({}, LateCount(0, 1))
    world.hanging.clear()
    assert world.handling.settle({SECOND}) == {}, "its commit must wait until the group is joined again"
    assert (world.settle(), world.handling.outcomes.late_counts[FIRST]) == ({FIRST: 2}, LateCount(0, 2))
    assert (world.handled, world.handling.speed) == (["1-0", "0-0", "1-1", "0-1"], 100)
    assert ([caller.ended for caller in world.callers], world.handling.alerts()) == ([False, True], ())


def test_an_alert_does_not_give_away_an_id_that_traces_hash(recorder):
    world = World(recorder, config={"traces": {"id_key": "k" * 32}})
    world.hanging.add("0-0")
    world.handle({FIRST: records(FIRST, 0)})
    assert "returned from acme.warehouse:0:0 within" in world.handling.alerts()[0].text


def test_in_a_hurry_a_call_is_not_waited_for_and_it_ends_with_its_partition(world):
    world.hanging.add("0-0")
    assert (world.handle({FIRST: records(FIRST, 0)}, hurry=True), world.handling.busy) == (
        {FIRST: 0},
        {FIRST},
    )
    assert world.clock.now < 2
    world.handling.keep_only({SECOND})
    assert (world.handling.busy, world.callers[0].ended) == (set(), True)


def test_one_tenants_hung_calls_cannot_take_all_the_processes(world):
    keys = [
        (f"{tenant}.warehouse", number) for tenant in ("acme", "globex", "initech") for number in range(6)
    ]
    world.hanging.update(f"{number}-0" for number in range(6))
    for key in keys[:6]:
        world.handle({key: records(key, 0)})
    assert (world.handling.busy, world.handling.held_back(keys)) == (set(keys[:4]), set(keys[:6]))
    for key in keys[6:]:
        world.handle({key: records(key, 0)})
    assert (len(world.callers), world.handling.held_back(keys)) == (8, set(keys))


def test_a_call_that_is_ended_has_failed_and_is_tried_again(recorder):
    world = World(recorder, kill_after="2m")
    world.hanging.add("0-0")
    world.handle({FIRST: records(FIRST, 0)})
    world.clock.now += 100
    assert (world.settle(), world.callers[0].ended, world.parkings) == ({}, True, [])
    assert "was ended 1 time on acme.warehouse:0:0" in world.handling.alerts()[0].text
    world.clock.now += 1
    world.hanging.clear()
    assert (world.handle({FIRST: records(FIRST, 0)}), world.handled) == ({}, ["0-0"])


def test_an_event_is_passed_only_once_it_is_safely_parked(recorder):
    world = World(recorder, park_after=2)
    world.failing = {"0-0"}

    def fail():
        world.clock.now += 100
        assert (world.handle({FIRST: records(FIRST, 0)}), world.settle()) == ({FIRST: 0}, {})
        return len(world.parkings)

    assert [fail(), fail(), fail()] == [0, 1, 1]
    world.parkings[0].set_exception(ServiceError("The ledger is down."))
    assert (world.settle(), world.handling.outcomes.late_counts) == ({}, {})
    assert "It could not be parked: The ledger is down." in world.handling.alerts()[0].text
    assert fail() == 2
    world.parkings[1].set_result("a file")
    assert (world.settle(), world.handling.outcomes.late_counts) == ({FIRST: 1}, {FIRST: LateCount(0, 1)})
    assert (codes(world.handling.alerts()), world.handling.held_back({FIRST})) == (["parked"], set())


@pytest.mark.parametrize(
    "error", [MemoryError(), ExceptionGroup("tasks", [MemoryError()])], ids=["bare", "in a group"]
)
def test_running_out_of_memory_is_a_crash_and_parks_nothing(recorder, error):
    world = World(recorder, park_after=1)
    world.failing, world.error = {"0-0"}, error
    with pytest.raises(CrashError, match=r"out of memory on acme\.warehouse:0:0"):
        world.handle({FIRST: records(FIRST, 0)})
    assert world.parkings == []


@pytest.mark.parametrize(
    ("settings", "max_delay", "limits"),
    [
        ({}, 5, (10, math.inf)),
        ({}, 3600, (60, math.inf)),
        ({"park_after": 3}, 60, (30, 300)),
        ({"kill_after": "5s"}, 60, (5, 5)),
        ({"timeout": "10m"}, 60, (600, math.inf)),
    ],
)
def test_the_limits_of_a_call_follow_from_the_delay(settings, max_delay, limits):
    assert Consumer(handler="a:b", **settings).call_limits(max_delay) == limits


def test_limits_that_cannot_work_are_refused():
    with pytest.raises(ValueError, match="park_after goes with a handler"):
        Consumer(command=["true"], park_after=3)
    with pytest.raises(ValueError, match="kill_after cannot be shorter than timeout"):
        Consumer(handler="a:b", timeout="1m", kill_after="5s")

"""A move waits for room, and goes back if its groups do not start. Every round has a new leader."""

from dataclasses import replace

import pytest

from coordinator.control.planning import Observation, plan_round
from coordinator.control.readings import KafkaSnapshot
from coordinator.control.tenancy.handover import hand_over
from coordinator.daemon.mover import has_stopped
from coordinator.operations.order_effects import effect_of
from coordinator.state.changes import entries_between
from metrics.topic_selection import select_topics
from tests.support.site import codes
from tidegate.common.codec import decode, encode
from tidegate.config.schema import Config
from tidegate.model.overrides import Override, Overrides
from tidegate.model.plan import Move, Plan, Reason, Roster, Standing, moves_under_way
from tidegate.model.reading import GroupLag, PartitionReading
from tidegate.model.reports import (
    DriverReport,
    Fleet,
    NodeReport,
    PoolReport,
    ServiceReport,
    WorkerReport,
)
from tidegate.model.status import Status

ORDER = Override(kind="move", subject="acme", until=1e9)
TOPICS = ["acme.x", "globex.x", "y.x", "z.x"]
PIPELINE = {"pipeline": "p"}
AWAY = GroupLag(problem="Kafka did not answer.")
BUSY = "its CPU is at 97%"
CRASHES = ServiceReport(starting=1, cannot_start="a process exited with status 1")


class Region:
    """One node, whose agent starts at once whatever it can."""

    def __init__(self, consumer=None, size=1, units=8, others=None, **sections):
        common = {"max_delay": "60s", "consumer": consumer or {"handler": "a:b"}}
        clusters = {"main": {"tenants": ["acme", "globex"], "min_consumers": size}, **(others or {})}
        self.config = Config(virtual_clusters={n: common | c for n, c in clusters.items()}, **sections)
        self.nodes = {"n": NodeReport(units=units, serves=dict.fromkeys(clusters, 1))}
        self.plan, self.orders, self.story, self.pools = Plan(time=1000), (), [], {}
        self.broken, self.services, self.executors, self.settling = {}, {}, 1, False
        self.memories, self.kafka_is_away = None, False
        self.run(2)

    def node(self, **changes):
        self.nodes["n"] = replace(self.nodes["n"], **changes)

    def run(self, rounds, *orders, seconds=5):
        self.orders = orders or self.orders
        for _ in range(rounds):
            self._round(self.plan.time + seconds)
        return self

    def _fleet(self):
        shares = self.plan.nodes["n"].virtual_clusters if self.plan.nodes else {}
        ran = {name for name, service in self.services.items() if service.running}
        self.services = {
            name: self.broken.get(name)
            or ServiceReport(running=share.processes * (name in ran or self.nodes["n"].healthy))
            for name, share in shares.items()
        }
        on_spark = self.config.virtual_clusters["main"].consumer.on_spark
        drivers = {n: DriverReport(executors=self.executors) for n in self.running if on_spark}
        nodes = self.nodes | {"n": replace(self.nodes["n"], virtual_clusters=self.services)}
        return Fleet(nodes, drivers, pools=self.pools)

    def _round(self, now):
        fleet, before = self._fleet(), self.plan
        rosters = {home: decode(Roster, encode(roster), "") for home, roster in before.rosters.items()}
        copied = [home for home, move in moves_under_way(rosters).items() if has_stopped(move, before, fleet)]
        rosters, _ = hand_over(rosters, {}, copied, now)
        groups = {
            name: GroupLag(1, tuple(topics), tuple(PartitionReading(t, 0, 0, 9, 0) for t in topics))
            for name, topics in select_topics(self.config, TOPICS, rosters).items()
        }
        seen = Observation(
            lags=KafkaSnapshot(now, dict.fromkeys(groups, AWAY) if self.kafka_is_away else groups),
            fleet=fleet,
            in_force=before,
            rosters=rosters,
            overrides=Overrides(self.orders),
            settling=self.settling,
        )
        self.plan, memories = plan_round(self.config, seen, self.config.thresholds(), self.memories or {})
        self.memories = None if self.memories is None else memories
        self.story += [e.code for e in entries_between(before, self.plan, now) if e.subject == "acme"]

    @property
    def running(self):
        return {name for name, service in self.services.items() if service.running}

    def alert(self, code):
        alerts = self.plan.virtual_clusters["main"].alerts
        return alerts[codes(alerts).index(code)].text if code in codes(alerts) else None

    def effect(self):
        return effect_of(self.orders[0], Status(plan=self.plan, leader="a"), Overrides(self.orders))


def test_with_room_a_move_is_made_and_arrives_once_both_groups_run():
    region = Region().run(3, ORDER)
    assert (region.plan.tenants["main.acme"], region.effect().state) == (("acme",), "under_way")
    region.run(2)
    assert (region.running, region.effect().state) == ({"main", "main.acme"}, "in_force")
    assert region.run(100).story == ["moving", "moved"]


@pytest.mark.parametrize(
    ("settings", "node", "order", "cause"),
    [
        ({"consumer": PIPELINE}, {"problem": BUSY}, None, BUSY),
        ({}, {"problem": BUSY}, None, BUSY),
        ({"units": 1}, {}, None, "n: it is full"),
        ({"units": 3, "consumer": PIPELINE | {"standby": True}}, {}, None, "n: it is full"),
        ({"units": 3, "others": {"b": {"tenants": ["z"], "min_consumers": 2}}}, {}, None, "n: it is full"),
        ({"budget": {"consumers": 1}}, {}, None, "budget of 1"),
        ({}, {}, Override(kind="pin", subject="main", consumers=0, until=1e9), "held at 0"),
    ],
    ids=["driver", "unhealthy", "full", "standbys", "neighbour", "budget", "pinned"],
)
def test_nothing_stops_while_both_groups_could_not_start(settings, node, order, cause):
    region = Region(**settings)
    region.node(**node)
    region.run(20, ORDER, *filter(None, [order]), seconds=100)
    assert (region.story, "main" in region.running) == ([], order is None)
    assert cause in region.alert("move_waits")
    assert (region.effect().state, cause in region.effect().text) == ("waiting", True)


def test_an_automatic_move_waits_past_its_preparation_and_goes_on_when_there_is_room():
    region = Region(PIPELINE)
    region.node(problem=BUSY)
    region.plan = replace(
        region.plan, rosters={"main": Roster(standings={"acme": Standing(strikes=(1, 2, 3))})}
    )
    region.run(30, seconds=100)
    assert (region.story, region.running, BUSY in region.alert("move_waits")) == ([], {"main"}, True)
    region.node(problem=None)
    assert (region.run(5).running, region.alert("move_waits")) == ({"main", "main.acme"}, None)


def test_room_for_fewer_than_run_now_is_not_enough():
    region = Region(size=6)
    region.node(problem=BUSY)
    region.nodes["small"] = NodeReport(units=2, serves={"main": 1})
    assert region.run(5, ORDER).story == []


@pytest.mark.parametrize(
    "service",
    [replace(CRASHES, running=1), ServiceReport(running=1, outdated=1, roll="stopped")],
    ids=["crashes", "roll stopped"],
)
def test_a_node_on_which_new_processes_fail_is_no_room(service):
    region = Region()
    region.broken["main"] = service
    assert (region.run(5, ORDER).story, bool(region.alert("move_waits"))) == ([], True)


def test_a_tenant_that_crashes_every_consumer_can_be_moved_out_and_stays_out():
    region = Region()
    region.broken = {"main": CRASHES, "main.acme": CRASHES}
    region.run(2, ORDER)
    del region.broken["main"]
    assert (region.run(100).story, region.running) == (["moving", "moved"], {"main"})


@pytest.mark.parametrize(
    ("cores", "executors", "moves"), [(1, 1, False), (2, 1, True), (None, 0, False), (None, 1, True)]
)
def test_spark_must_have_an_executor_for_each_driver(cores, executors, moves):
    region = Region(PIPELINE)
    region.executors = executors
    if cores:
        region.nodes["worker"] = NodeReport(units=cores, spark_worker=WorkerReport())
    region.run(2, ORDER)
    assert (bool(region.story), "Spark" in (region.alert("move_waits") or "")) == (moves, not moves)


def test_two_moves_do_not_count_on_the_same_room():
    region = Region(units=3, others={"b": {"tenants": ["y", "z"]}})
    region.run(8, ORDER, replace(ORDER, subject="z"))
    assert (region.running, len(region.plan.moves)) == ({"main", "main.acme", "b"}, 1)


def test_a_pool_makes_the_room_that_a_move_waits_for():
    pools = {"p": {"instance_type": "t", "auto_scaling_group": "g"}}
    region = Region(units=1, pools=pools, instance_types={"t": {"units": 1, "price": 1}})
    region.pools = {"p": PoolReport(most=5)}
    assert region.run(3).plan.pools["p"].launching == 0
    assert region.run(3, ORDER).plan.pools["p"].launching == 1


def test_room_that_goes_between_the_decision_and_the_stop_calls_the_move_off():
    region = Region().run(1, ORDER)
    region.node(problem=BUSY)
    assert (region.run(3).story, region.running) == (["moving", "move_called_off"], {"main"})


@pytest.mark.parametrize("fault", [CRASHES, ServiceReport(starting=1)], ids=["crashes", "never ready"])
@pytest.mark.parametrize("to", [None, "b"])
def test_a_move_whose_target_does_not_start_goes_back_and_rests_longer_each_time(fault, to):
    region = Region(others={"b": {"tenants": ["z"]}}).run(2, replace(ORDER, to=to))
    region.broken[to or "main.acme"] = fault
    region.run(45)
    assert region.story == ["moving", "moved", "moving", "move_failed"]
    assert (region.plan.tenants["main"], "main" in region.running) == (("acme", "globex"), True)
    assert f"{to or 'main.acme'} did not start" in region.alert("move_failed")
    assert region.effect().state == "waiting"
    assert len(region.run(4, seconds=100).story) == 4
    region.broken.clear()
    region.run(1, seconds=300).run(1)
    region.broken[to or "main.acme"] = fault
    assert len(region.run(45).run(9, seconds=100).story) == 8
    region.broken.clear()
    region.run(6, replace(ORDER, to=to, until=2e9))  # a new order need not wait
    assert (region.effect().state, region.alert("move_failed")) == ("in_force", None)


def test_going_back_does_not_stop_the_one_group_that_works_if_it_could_not_start_again():
    region = Region().run(2, ORDER)
    region.broken["main.acme"] = CRASHES
    region.run(2).node(problem=BUSY)
    assert (region.run(100).running, region.story) == ({"main"}, ["moving", "moved"])
    assert "main.acme did not start" in region.alert("move_failed")
    region.node(problem=None)
    assert region.run(4).plan.tenants == {"main": ("acme", "globex")}


def test_a_new_leader_judges_no_start_before_the_nodes_have_reported():
    region = Region().run(3, ORDER)
    region.broken["main.acme"], region.settling = CRASHES, True
    assert region.run(1, seconds=900).story == ["moving", "moved"]


@pytest.mark.parametrize("step", [0, -86400])
def test_trouble_with_kafka_holds_a_move_back_for_as_long_whatever_the_clock_has_done(step):
    region = Region()
    region.memories = {}  # one leader throughout
    region.run(2).run(1, seconds=step + 5)
    region.kafka_is_away = True
    region.run(1, ORDER)
    region.kafka_is_away = False
    assert region.run(20).running == {"main"}
    assert region.run(12).running == {"main", "main.acme"}


def test_a_move_that_a_release_stored_goes_on():
    move = Move(tenant="acme", source="main", target="main.acme", since=1010, reason=Reason("ordered", ""))
    stored = (
        '{"format":1,"move":{"tenant":"acme","source":"main","target":"main.acme","stage":"stopping",'
        '"since":"1970-01-01T00:16:50Z","reason":{"code":"ordered","text":""}}}'
    )
    roster = decode(Roster, stored, "")
    assert roster == Roster(move=move)
    region = Region()
    region.plan = replace(region.plan, rosters={"main": roster})
    assert region.run(5).running == {"main", "main.acme"}

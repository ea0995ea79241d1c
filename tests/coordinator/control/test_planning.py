from dataclasses import replace

from coordinator.control.nodes.needs import of_spark
from coordinator.control.planning import Observation, plan_round, reading_of, versioned
from coordinator.control.readings import KafkaSnapshot
from tests.support.readings import even
from tests.support.site import codes
from tidegate.config.schema import Config
from tidegate.model.plan import Assignment, JobPlan, NodePlan, Plan, PoolNode, PoolPlan, VirtualClusterPlan
from tidegate.model.reading import GroupLag
from tidegate.model.reports import DriverReport, Fleet, JobReport, NodeReport, ServiceReport, WorkloadReport

TOPICS = ("acme.warehouse",)
READABLE = GroupLag(0, TOPICS, even(0, 0))
COMMAND = {"command": "true"}


def node(running=0):
    return NodeReport(units=8, serves={"main": 1}, virtual_clusters={"main": ServiceReport(running=running)})


def in_force(**counts):
    planned = VirtualClusterPlan(consumers=sum(counts.values()), max_delay=60)
    nodes = {name: NodePlan({"main": Assignment(count, TOPICS)}, version=3) for name, count in counts.items()}
    return Plan(version=3, time=0, virtual_clusters={"main": planned}, nodes=nodes)


def planned(fleet, *, lag=READABLE, consumer=COMMAND, settings=None, **seen):
    main = {"max_delay": "60s", "tenants": ["acme"], "consumer": consumer, **(settings or {})}
    config = Config(virtual_clusters={"main": main})
    observation = Observation(lags=KafkaSnapshot(10, {"main": lag}), fleet=fleet, **seen)
    return plan_round(config, observation, config.thresholds(), {}).plan


def test_without_kafka_sizes_and_topics_stay():
    before = in_force(a=3)
    plan = planned(Fleet({"a": node(3)}), lag=GroupLag(problem="away"), in_force=before)
    assert (plan.nodes, versioned(plan, before).version) == (before.nodes, 3)


def test_with_an_emptied_consul_what_runs_is_the_size():
    plan = planned(Fleet({"a": node(3), "b": node(2)}))
    assert (plan.virtual_clusters["main"].consumers, plan.nodes) == (5, in_force(a=3, b=2).nodes)


def test_taking_over_a_group_starts_at_its_size():
    assert (
        planned(Fleet({"a": node()}), lag=replace(READABLE, members=4)).virtual_clusters["main"].consumers
        == 4
    )


def test_a_missing_nodes_consumers_move_unless_consul_has_only_just_come_back():
    before, fleet = in_force(a=1, b=2), Fleet({"a": node(1)})
    assert planned(fleet, in_force=before, settling=True).nodes == before.nodes
    assert planned(fleet, in_force=before).nodes == in_force(a=3).nodes


def test_a_node_that_stops_reporting_is_named_until_it_is_back_or_half_an_hour_has_passed():
    before, fleet = in_force(a=1, b=2), Fleet({"a": node(1)})
    assert planned(fleet, in_force=before, settling=True).alerts == ()
    lost = planned(fleet, in_force=before)
    assert (codes(lost.alerts), "Node b " in lost.alerts[0].text) == (["node_lost"], True)
    assert planned(fleet, in_force=lost).alerts == lost.alerts
    assert planned(Fleet({"a": node(3), "b": node()}), in_force=lost).alerts == ()
    for since in (lost.time - 1801, lost.time + 1801):  # or the clock was set back
        assert planned(fleet, in_force=replace(lost, lost_nodes={"b": since})).alerts == ()


def test_a_node_is_not_lost_if_it_was_stopped_or_drained_or_its_pool_watches_it():
    before, fleet = in_force(a=1, b=2), Fleet({"a": node(1)})
    drained = replace(before, nodes=before.nodes | {"b": NodePlan(drain=True)})
    pool = PoolPlan(nodes={"i-1": PoolNode(stage="ready", since=0, units=8, price=0, name="b")})
    assert planned(replace(fleet, stopped=frozenset("b")), in_force=before).alerts == ()
    assert planned(fleet, in_force=drained).alerts == ()
    assert planned(fleet, in_force=replace(before, pools={"p": pool})).alerts == ()


def test_observing_neither_starts_nor_stops():
    settings = {"observe_only": True, "min_consumers": 5}
    assert (
        planned(Fleet({"a": node(2)}), settings=settings, in_force=in_force(a=2)).nodes == in_force(a=2).nodes
    )
    assert planned(Fleet({"a": node()}), settings=settings).nodes == {"a": NodePlan({})}


def test_a_virtual_cluster_with_no_consumer_gets_advice():
    plan = planned(Fleet({"a": node()}), consumer=None)
    assert (plan.virtual_clusters["main"].observe_only, plan.nodes) == (True, {"a": NodePlan({})})


def test_a_spark_driver_stays_up_at_zero_executors():
    fleet = Fleet({"a": node(1)}, {"main": DriverReport(executors=0)})
    plan = planned(fleet, consumer={"pipeline": "x"}, settings={"min_consumers": 0})
    assert (plan.virtual_clusters["main"].consumers, plan.nodes) == (0, in_force(a=1).nodes)


def test_under_keda_the_reading_has_both_our_size_and_the_one_applied():
    def sizes(**consumer):
        config = Config(
            virtual_clusters={"main": {"max_delay": "1m", "consumer": {"deployment": "d", **consumer}}}
        )
        fleet = Fleet(workloads={"main": WorkloadReport(replicas=20, ready=19)})
        seen = Observation(
            lags=KafkaSnapshot(10, {"main": replace(READABLE, members=76)}),
            fleet=fleet,
            in_force=in_force(a=21),
        )
        reading = reading_of(config, seen, config.thresholds()).virtual_clusters["main"]
        return reading.asked, reading.applied, reading.consumers, reading.members

    assert (sizes(keda=True), sizes()) == ((21, 20, 19, 76), (20, None, 19, 76))


def test_with_no_agent_the_alert_says_what_to_do():
    alerts = planned(Fleet()).virtual_clusters["main"].alerts
    assert (codes(alerts), "tidegate agent" in alerts[0].text) == (["unschedulable"], True)


def test_only_a_node_whose_share_changed_gets_the_new_version():
    plan = versioned(in_force(a=1, b=2), in_force(a=1, b=1))
    assert (plan.version, plan.nodes["a"].version, plan.nodes["b"].version) == (4, 3, 4)


def test_a_large_job_gets_what_the_budget_leaves_and_keeps_one_executor_once_it_has_started():
    def sizes(budget, **job):
        main = {"max_delay": "60s", "tenants": ["acme"], "consumer": COMMAND, "min_consumers": 1}
        config = Config(virtual_clusters={"main": main}, budget={"consumers": budget})
        fleet = Fleet({"a": node(3)}, jobs={"main": JobReport(wanted=4, **job)})
        seen = Observation(lags=KafkaSnapshot(10, {"main": READABLE}), fleet=fleet, in_force=in_force(a=3))
        plan = plan_round(config, seen, config.thresholds(), {}).plan
        return plan.virtual_clusters["main"].consumers, plan.jobs["main"].executors

    assert [sizes(budget) for budget in (None, 9, 5, 3)] == [(3, 4), (3, 4), (3, 2), (3, 0)]
    assert [sizes(budget, started=True) for budget in (5, 3, 1)] == [(3, 2), (2, 1), (1, 0)]


def test_a_pool_of_spark_workers_makes_room_for_a_jobs_executors():
    plan = Plan(time=0, jobs={"replay-1": JobPlan(executors=3)})
    assert of_spark(Config(), plan, Fleet()).homeless == {1: 3}

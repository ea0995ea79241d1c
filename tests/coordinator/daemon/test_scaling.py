"""Real consumers, scaled from real lag."""

import shlex
import signal
from collections import Counter

import pytest

from coordinator.sandbox.kafka import kafka_command
from tests.support.processes import descendants, gone
from tests.support.site import codes
from tests.support.waiting import wait_for

pytestmark = pytest.mark.usefixtures("kafka", "consul")
LOOP = "tidegate.consumer"
# Named like one of our own packages, which must not get in its way.
HANDLER = """
import asyncio, os, pathlib

async def handle(event):
    await asyncio.sleep(0.02)
    if event.id == "poison" and not pathlib.Path("fixed").exists():
        raise ValueError(event.value)
    with open(f"handled-{os.getpid()}.txt", "a") as output:
        print(event.tenant, event.json()["id"], file=output)
"""


def configure_handler(site, **settings):
    (site.folder / "metrics.py").write_text(HANDLER)
    site.configure(
        tenants=["acme", "globex"], consumer={"handler": "metrics:handle", "id_field": "id"}, **settings
    )


def handled(site):
    return Counter(
        line for path in site.folder.glob("handled-*.txt") for line in path.read_text().splitlines()
    )


def test_one_process_is_a_whole_installation(site):
    configure_handler(site, max_delay="6s", max_consumers=4)
    acme = site.create_topic("acme")
    daemon = site.start_daemon("--agent")
    site.wait_for_plan(lambda plan: plan.running == 1)
    (first,) = descendants(daemon.process, LOOP)

    site.send(site.create_topic("globex"), ["from-a-new-topic"])
    wait_for(lambda: "globex from-a-new-topic" in handled(site))
    assert descendants(daemon.process, LOOP) == [first]

    site.send(acme, range(2000))
    site.wait_for_plan(lambda plan: plan.running >= 3)
    assert "events/s are expected and one consumer handles" in site.run("why", "main").stdout
    drained = site.wait_for_plan(lambda plan: plan.lag == 0, 120)
    assert drained.speed == pytest.approx(45, abs=15)
    # On a busy machine a start-up can take longer than 6s, and then spare consumers are kept on purpose.
    site.run("config", "set", "main.max_delay=60s")
    site.wait_for_plan(lambda plan: (plan.lag, plan.running) == (0, 1), 120)
    assert set(handled(site)) == {f"acme {number}" for number in range(2000)} | {"globex from-a-new-topic"}

    trace = site.json("trace", "1234")["traces"][-1]
    assert (trace["stage"], trace["outcome"], trace["tenant"]) == ("handler", "handled", "acme")
    for action in ("grow", "shrink"):
        assert daemon.metric("tidegate_decisions_total", virtual_cluster="main", action=action) >= 1
    for name in ("consumers_wanted", "leader", "node_healthy"):
        assert daemon.metric(f"tidegate_{name}") == 1
    assert (daemon.metric("tidegate_lag_offsets"), daemon.metric("tidegate_delay_seconds")) == (0, 0)
    assert daemon.metric("tidegate_recorder_healthy") == 1
    assert daemon.metric("tidegate_round_seconds_count") > 10
    assert (daemon.get("healthz").status_code, daemon.get("readyz").status_code) == (200, 200)

    everything = descendants(daemon.process)
    daemon.process.signal(signal.SIGINT)
    wait_for(lambda: not daemon.process.alive() and gone(everything))
    assert (site.status().leader, "Traceback" in daemon.log()) == (None, False)


def test_busy_consumers_share_out_the_partitions_and_keep_committing_through_resizes(site):
    configure_handler(site)
    site.send(site.create_topic("acme", partitions=6), range(20_000), partitions=6)
    site.start_daemon("--agent")

    def commits():
        return Counter(site.admin.commits([site.group])[site.group])

    for size in (1, 4, 2):
        site.run("pin", "main", size)
        site.wait_for_plan(lambda plan, size=size: plan.running == size)
        before = commits()
        wait_for(lambda before=before: len(commits() - before - Counter(dict.fromkeys(before, 20))) == 6, 30)
    assert set(handled(site).values()) == {1}


def test_a_failing_event_is_named_and_retried_and_blocks_only_its_partition(site):
    configure_handler(site, max_consumers=1)
    site.send(site.create_topic("acme", partitions=2), ["poison", "beside", "behind"], partitions=2)
    site.start_daemon("--agent")
    site.wait_for_plan(lambda plan: "handler_failing" in codes(plan.alerts) and plan.lag == 2)
    assert handled(site) == {"acme beside": 1}
    assert site.json("trace", "poison", status=3)["traces"][0]["error_type"] == "ValueError"
    (site.folder / "fixed").touch()
    site.wait_for_plan(lambda plan: plan.lag == 0 and not plan.alerts)
    assert handled(site) == {"acme poison": 1, "acme beside": 1, "acme behind": 1}


def test_a_handler_that_cannot_be_loaded_says_why(site):
    site.configure(tenants=["acme"], consumer={"handler": "nowhere:handle"})
    site.create_topic("acme")
    site.start_daemon("--agent")
    plan = site.wait_for_plan(lambda plan: "crashing" in codes(plan.alerts))
    assert "Cannot load the handler nowhere:handle" in plan.alerts[0].text


def test_kafkas_own_console_consumer_is_scaled_from_zero_and_back(site):
    program = shlex.join(kafka_command("org.apache.kafka.tools.consumer.ConsoleConsumer", "kafka-tools"))
    flags = '--bootstrap-server "$TIDEGATE_BROKERS" --group "$TIDEGATE_GROUP" --topic "$TIDEGATE_TOPICS"'
    script = f"exec {program} {flags} --from-beginning > read-$$.txt"
    consumer = {"command": ["sh", "-c", script]}
    # One consumer would stay if a JVM took longer than the delay to start, as it can on a busy machine.
    site.configure(
        max_delay="40s", rate=25, min_consumers=0, max_consumers=2, tenants=["acme"], consumer=consumer
    )
    topic = site.create_topic("acme")
    site.start_daemon()
    agent = site.start_agent("n1")
    site.wait_for_plan(lambda plan: plan.consumers == 0 and plan.arrival_rate == 0)

    site.send(topic, range(5000))
    wait_for(lambda: len(descendants(agent, "ConsoleConsumer")) == 2)
    site.wait_for_plan(lambda plan: (plan.lag, plan.consumers, plan.running) == (0, 0, 0), 180)
    wait_for(lambda: not descendants(agent, "ConsoleConsumer"))
    read = {line for path in site.folder.glob("read-*.txt") for line in path.read_text().splitlines()}
    assert read == {f'{{"id": {number}}}' for number in range(5000)}


def running_by_node(site):
    nodes = site.status().nodes.items()
    return {
        name: sum(service.running for service in report.virtual_clusters.values()) for name, report in nodes
    }


def test_what_one_node_cannot_start_or_keep_goes_to_another(site):
    command = ["sh", "-c", 'test -z "$BROKEN" && exec sleep 300']
    site.configure(tenants=["acme"], min_consumers=3, max_consumers=3, consumer={"command": command})
    site.create_topic("acme")
    site.start_agent("broken", env={"BROKEN": "yes"})
    leaving = site.start_agent("leaving")
    staying = site.start_agent("staying")
    wait_for(lambda: len(site.status().nodes) == 3)
    daemon = site.start_daemon()
    site.wait_for_plan(lambda plan: plan.running == 3 and "crashing" in codes(plan.alerts))
    assert running_by_node(site)["broken"] == 0
    assert daemon.metric("tidegate_consumer_crashes_total", node="broken") >= 3

    leaving.signal(signal.SIGTERM)
    wait_for(lambda: running_by_node(site) == {"broken": 0, "staying": 3})

    staying.signal(signal.SIGKILL)
    site.consul.destroy_session(site.consul.get("nodes/staying").session)  # as its TTL would
    plan = wait_for(lambda: "node_lost" in codes((plan := site.status().plan).alerts) and plan)
    assert list(plan.lost_nodes) == ["staying"]

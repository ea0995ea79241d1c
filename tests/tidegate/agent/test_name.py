"""Who gets a node's name, a report at a time, on a real Consul."""

import os
import uuid
from contextlib import suppress
from dataclasses import replace

import pytest

from metrics.fleet import read_fleet
from tests.support.waiting import Clock
from tidegate.agent.name import SILENT_SECONDS, NodePresence, has_ended, this_agent
from tidegate.config.connections import ConsulSettings
from tidegate.errors import ServiceError
from tidegate.model.reports import AgentId, NodeReport
from tidegate.stores.consul.client import Consul


class Region:
    def __init__(self, url):
        self.consul, self.clock = Consul(ConsulSettings(url=url, prefix=uuid.uuid4().hex)), Clock()

    def agent(self, host, pid=1, pid_space=None):
        me = AgentId(host, "/home", pid, pid_space)
        return NodePresence(self.consul, "n1", me, lambda: NodeReport(units=4), lambda: None, self.clock)

    def report(self, *agents, after=1.0):
        self.clock.now += after
        for agent in agents:
            with suppress(ServiceError):
                agent._report_once()
        return [agent.ours for agent in agents]

    def expire(self):
        self.consul.destroy_session(self.consul.get("nodes/n1").session)

    def alerts(self):
        return " ".join(alert.text for alert in read_fleet(self.consul).nodes["n1"].alerts)


@pytest.fixture
def region(consul):
    return Region(consul.server.url)


def test_the_first_to_reach_consul_keeps_the_name_even_if_its_session_ends(region):
    first, second = region.agent("alpha"), region.agent("beta")
    for _ in range(3):
        assert region.report(first, second, after=SILENT_SECONDS) == [True, False]
    assert "on alpha (process 1, home /home) holds it, so the one on beta (" in region.alerts()
    region.expire()
    assert region.report(second, first) == [False, True]


def test_one_that_was_cut_off_comes_back_to_stand_aside(region):
    first, second = region.agent("alpha"), region.agent("beta")
    region.report(first, second, first, second)
    region.expire()
    region.report(second)
    assert (region.report(second, after=SILENT_SECONDS), region.alerts()) == ([True], "")
    assert region.report(first, second, first) == [False, True, False]
    assert "on beta (process 1, home /home) holds it, so the one on alpha (" in region.alerts()


def test_a_copy_with_the_same_host_name_takes_nothing_from_a_live_agent(region):
    first, copy = region.agent("alpha", pid_space="a"), region.agent("alpha", pid_space="b")
    for _ in range(3):
        assert region.report(first, copy, after=SILENT_SECONDS) == [True, False]


def test_an_earlier_session_of_its_own_never_makes_an_agent_stop(region):
    agent, told = region.agent("alpha"), []
    agent._settled = lambda: told.append(agent.ours)
    region.report(agent)
    agent._lease.session = region.consul.create_session("from after the snapshot", 10, 0)
    region.report(agent)
    assert told == [True, True]


def test_a_successor_on_the_same_kernel_has_the_name_at_once(region):
    assert region.report(region.agent("alpha", 2**30, "a"), region.agent("alpha", 2, "a")) == [True, True]


@pytest.mark.parametrize(("host", "takes_it"), [("alpha", True), ("beta", False)])
def test_a_silent_holder_is_no_duplicate_and_only_its_own_host_ends_its_session(region, host, takes_it):
    successor = region.agent(host, pid_space="after a reboot")
    assert region.report(region.agent("alpha", pid_space="a"), successor) == [True, False]
    assert (region.report(successor, after=SILENT_SECONDS), region.alerts()) == ([takes_it], "")


def test_an_agent_that_is_stopped_says_so_until_its_name_is_taken_again(region):
    first, copy, successor = (region.agent(host) for host in ("alpha", "beta", "gamma"))
    region.report(first, copy, first, copy)
    copy.close()
    assert read_fleet(region.consul).stopped == set()
    first.close()
    assert ((fleet := read_fleet(region.consul)).nodes, fleet.stopped) == ({}, {"n1"})
    assert region.report(successor) == [True]
    region.expire()
    assert ((fleet := read_fleet(region.consul)).nodes, fleet.stopped) == ({}, set())


def test_only_a_process_that_can_be_looked_up_is_known_to_have_ended(tmp_path):
    me = replace(this_agent(tmp_path), pid_space="a")
    others = replace(me, pid=2**30), replace(me, pid=os.getppid()), replace(me, pid=2**30, pid_space="b")
    assert [has_ended(other, me) for other in others] == [True, False, False]

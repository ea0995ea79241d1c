"""`tidegate agent`: follows this node's plan, and reports on the node."""

import logging
import os
import re
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from tidegate.agent.health import LoadMeter, problem_with
from tidegate.agent.launcher import Launcher
from tidegate.agent.service import Service
from tidegate.agent.warden import Warden
from tidegate.errors import FormatError, TidegateError
from tidegate.installation import Installation
from tidegate.model.codec import decode
from tidegate.model.plan import Assignment, NodePlan
from tidegate.model.reports import NodeReport
from tidegate.stores import keys
from tidegate.stores.consul import Consul, Entry
from tidegate.stores.presence import Presence
from tidegate.tracker.upkeep import Upkeep

log = logging.getLogger(__name__)

STEP_SECONDS = 0.2


def run_agent(installation: Installation, stop: threading.Event) -> None:
    """Return once `stop` is set and every consumer has stopped."""
    name = installation.config.node.name or re.sub(r"[^\w.-]", "-", socket.gethostname(), flags=re.ASCII)
    with _node_folder(installation.home / "nodes" / name) as folder:
        warden = Warden()
        try:
            _Agent(installation, name, folder, warden).run(stop)
        finally:
            warden.close()


@contextmanager
def _node_folder(folder: Path) -> Iterator[Path]:
    folder.mkdir(parents=True, exist_ok=True)
    folder.chmod(0o700)  # it holds a copy of the config
    lock = FileLock(folder / "agent.lock")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise TidegateError(
            f"An agent named {folder.name} is already running here. Name this one with --node."
        ) from None
    try:
        yield folder
    finally:
        lock.release()


class _Agent:
    def __init__(self, installation: Installation, name: str, folder: Path, warden: Warden) -> None:
        config = installation.config
        self._name, self._settings, self._warden = name, config.node, warden
        self._units = config.node.units if config.node.units is not None else os.cpu_count() or 1
        self._services = [
            Service(
                served,
                Launcher(
                    installation, name, served, own.consumer, folder / "virtual_clusters" / served, warden
                ),
                own.consumer.units,
                own.consumer.stop_deadline,
            )
            for served, own in config.virtual_clusters.items()
            if own.consumer
        ]
        self._consul = Consul(config.consul)
        self._meter = LoadMeter(time.monotonic())
        self._upkeep = Upkeep(installation.traces, config.traces.keep)
        self._plan = NodePlan()
        self._wake = threading.Event()
        self._report = self._step(self._plan)
        self._presence = Presence(
            self._consul, f"{keys.NODES}/{name}", lambda: self._report, session_file=folder / "session"
        )

    def run(self, stop: threading.Event) -> None:
        log.info(
            "Node %s has %d units, and reports to Consul at %s.", self._name, self._units, self._consul.url
        )
        self._presence.start()
        self._upkeep.start(stop)
        # Following a plan under a name that another agent holds would run everything twice.
        while not (self._presence.established.wait(STEP_SECONDS) or stop.is_set()):
            self._publish(self._step(self._plan))
        self._consul.watch(keys.node_plan(self._name), self._plan_changed, stop)
        while not stop.is_set():
            self._wake.clear()
            self._publish(self._step(self._plan))
            self._wake.wait(STEP_SECONDS)
        while any(service.units_used for service in self._services):
            self._publish(self._step(NodePlan(), leaving=True))
            time.sleep(STEP_SECONDS / 4)
        self._presence.close()
        log.info("Node %s has stopped.", self._name)

    def _plan_changed(self, entry: Entry | None) -> None:
        """A missing or unreadable plan is no order to stop."""
        if entry is None:
            self._presence.report_now()  # if Consul was emptied, the report is gone too
            return
        try:
            self._plan = decode(
                NodePlan, entry.value, f"Consul key {self._consul.path(keys.node_plan(self._name))}"
            )
        except FormatError as error:
            log.error("%s The last good plan stays in force.", error)
        self._wake.set()

    def _step(self, plan: NodePlan, *, leaving: bool = False) -> NodeReport:
        now = time.monotonic()
        load = self._meter.read(now)
        problem = problem_with(load, self._settings)
        self._warden.revive()
        for service in self._services:
            spare = 0 if problem else max(self._units - sum(each.units_used for each in self._services), 0)
            service.follow(plan.virtual_clusters.get(service.name, Assignment(0)), spare, now)
        return NodeReport(
            units=self._units,
            cpu=round(load.cpu, 3),
            memory=round(load.memory, 3),
            problem=problem,
            leaving=leaving,
            plan_version=plan.version,
            virtual_clusters={service.name: service.report(now) for service in self._services},
            recorder=self._upkeep.health,
        )

    def _publish(self, report: NodeReport) -> None:
        """Counts go out as they change. The rest waits for the next regular report."""
        before, self._report = self._report, report
        if _counts(before) != _counts(report):
            self._presence.report_now()


def _counts(report: NodeReport) -> tuple[bool, bool, list[tuple[int, int, int]]]:
    services = report.virtual_clusters.values()
    return report.healthy, report.leaving, [(each.running, each.starting, each.crashes) for each in services]

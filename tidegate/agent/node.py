"""`tidegate agent`: follows this node's plan, and reports on the node."""

import logging
import math
import re
import socket
import threading
import time
from contextlib import closing, suppress
from typing import NamedTuple

from tidegate.agent.doubt import Doubt
from tidegate.agent.ec2 import Identity, Metadata, Notices
from tidegate.agent.folder import NodeFolder
from tidegate.agent.health import LoadMeter, problem_with
from tidegate.agent.name import NodePresence, this_agent
from tidegate.agent.services import Services
from tidegate.agent.spark_worker import SparkWorker
from tidegate.agent.workers import Ingestion, JobWorkers
from tidegate.common.codec import decode
from tidegate.common.logs import redacted
from tidegate.config.installation import Installation
from tidegate.config.reloading import LIVE, Change, ConfigWatcher
from tidegate.config.schema import Config
from tidegate.errors import FormatError, InputError, LaterFormatError, likely_fix
from tidegate.model.plan import NodePlan, Reason
from tidegate.model.reasons import Code
from tidegate.model.reports import NodeReport
from tidegate.recorder.spool.folder import spool_in
from tidegate.recorder.spool.service import NodeShipper
from tidegate.runtime.machine import Machine
from tidegate.runtime.thread_alerts import thread_alerts
from tidegate.runtime.warden import Warden
from tidegate.stores.consul import keys
from tidegate.stores.consul.client import Consul, Entry

log = logging.getLogger(__name__)

STEP_SECONDS = 0.2
AGENT_LIVE = (*LIVE, "node.max_cpu", "node.max_memory", "daemon", "kubernetes", "regions", "notifications")
"""The keys that an agent takes up while it runs, or has no use for."""
MAX_ALERT = 1000


class Node(NamedTuple):
    name: str
    units: int
    zone: str | None
    machine: str | None
    workers: dict[str, int]
    """The preset number of workers in each worker pool."""


def identify(config: Config, ec2: Identity | None) -> Node:
    settings = config.node
    if settings.instance_type and settings.instance_type not in config.instance_types:
        known = likely_fix(settings.instance_type, config.instance_types)
        raise InputError(f"node.instance_type: '{settings.instance_type}' is not in instance_types. {known}")
    preset = config.instance_types.get(settings.instance_type or (ec2.instance_type if ec2 else ""))
    default_name = re.sub(r"[^\w.-]", "-", ec2.id if ec2 else socket.gethostname(), flags=re.ASCII)
    default_units = preset.units if preset else math.ceil(Machine(0).cores)
    units = default_units if settings.units is None else settings.units
    given = settings.workers or (preset.workers if preset else None)
    pools = (name for name, pool in config.all_worker_pools.items() if not pool.wait_query)
    return Node(
        settings.name or default_name,
        units,
        settings.zone or (ec2.zone if ec2 else None),
        ec2.id if ec2 else None,
        {name: (given.get(name) if isinstance(given, dict) else given) or max(units, 1) for name in pools},
    )


def run_agent(installation: Installation, stop: threading.Event) -> None:
    """Return once `stop` is set and every consumer has stopped."""
    url = installation.config.node.ec2_metadata
    ec2 = Metadata(url).identity() if url else None
    name = identify(installation.config, ec2).name
    with closing(NodeFolder(installation.home / "nodes" / name)) as folder:
        if folder.outwait_predecessor(stop):
            with closing(Warden(folder.warden_lock)) as warden:
                _Agent(installation, ec2, folder, warden).run(stop)


class _Agent:
    def __init__(
        self, installation: Installation, ec2: Identity | None, folder: NodeFolder, warden: Warden
    ) -> None:
        config, node = installation.config, identify(installation.config, ec2)
        self._ec2, self._watcher = ec2, ConfigWatcher(installation, AGENT_LIVE)
        self._node, self._name, self._settings, self._warden = node, node.name, config.node, warden
        self._folder = folder
        self._services = Services(installation, node.name, folder.path, warden)
        self._worker = (
            SparkWorker(config.spark, node.units, folder.path, warden) if config.node.spark_worker else None
        )
        self._jobs = JobWorkers(installation, node.name, folder.path, warden)
        self._ingestion = Ingestion(installation, node.name, node.workers, folder.path, warden)
        self._notices = Notices(config.node.ec2_metadata)
        self._consul = Consul(config.consul)
        self._meter = LoadMeter(time.monotonic())
        self._shipper = NodeShipper(spool_in(installation.home), installation.storage, config.aws)
        self._plan = NodePlan()
        self._offered: NodePlan | None = None
        """The plan that Consul has for this name."""
        self._delivered: Entry | None = None
        self._doubt = Doubt(time.monotonic())
        self._adopting = threading.Lock()
        self._later_plan: str | None = None
        self._wake = threading.Event()
        me = this_agent(installation.home)
        self._presence = NodePresence(
            self._consul, node.name, me, lambda: self._report, self._name_settled, time.monotonic
        )
        self._report = self._step()

    def run(self, stop: threading.Event) -> None:
        units, consul = self._node.units, self._consul.url
        log.info("Node %s has %d units, and reports to Consul at %s.", self._name, units, consul)
        self._presence.start()
        self._shipper.start()
        self._notices.watch(stop)
        self._consul.watch(keys.node_plan(self._name), self._plan_changed, stop)
        while not stop.is_set():
            self._wake.clear()
            self._publish(self._step())
            self._wake.wait(STEP_SECONDS)
        while not self._report.empty or self._jobs.running:
            self._publish(self._step(leaving=True))
            time.sleep(STEP_SECONDS / 4)
        self._shipper.close()
        self._presence.close()
        log.info("Node %s has stopped.", self._name)

    def _plan_changed(self, entry: Entry | None) -> None:
        """A missing or unreadable plan stops nothing."""
        self._later_plan = None
        if entry is None:
            self._offered = None
            self._presence.report_now()  # if Consul was emptied, the report is gone too
            return
        try:
            self._offered = decode(NodePlan, entry.value, self._consul.source(keys.node_plan(self._name)))
        except FormatError as error:
            log.error("%s The last good plan stays in force.", error)
            self._later_plan = str(error) if isinstance(error, LaterFormatError) else None
        self._delivered = entry
        if self._presence.held():
            self._adopt()
        else:
            self._presence.report_now()

    def _name_settled(self) -> None:
        self._adopt()
        if not self._doubt.lasts(asked_at := time.monotonic()):
            return
        # The leader deletes a lost node's plan before it moves on, and writes one again after a report.
        entry = self._consul.get(keys.node_plan(self._name))
        if self._presence.ours is False or (entry and entry == self._delivered):
            self._adopt()
            self._doubt.end(asked_at)

    def _adopt(self) -> None:
        """Following a plan under a name that another agent holds would run everything twice."""
        with self._adopting:
            self._plan = (self._offered or self._plan) if self._presence.ours else NodePlan()
        self._wake.set()

    def _reconfigure(self, change: Change) -> None:
        """What can fail comes first, so that no consumer is ever started from a refused file."""
        node = identify(change.after.config, self._ec2)
        try:
            self._hand_to_workers(change.after, node)
        except OSError as error:
            with suppress(OSError):
                self._hand_to_workers(change.before, self._node)
            raise InputError(f"Cannot pass the changed config on to the workers: {error}.") from error
        self._services.reconfigure(change.after)
        self._settings = change.after.config.node
        # A Spark worker keeps the cores that it started with.
        self._node = node._replace(units=self._node.units) if self._worker else node

    def _hand_to_workers(self, installation: Installation, node: Node) -> None:
        self._jobs.reconfigure(installation)
        self._ingestion.reconfigure(installation, node.workers)

    def _alerts(self, unwritable: str | None) -> tuple[Reason, ...]:
        flapping = self._presence.outage.flapping
        texts = {
            Code.CONSUL_FLAPPING: flapping and f"Its reports keep failing. The last cause: {flapping}",
            Code.INVALID_CONFIG: self._watcher.refusal,
            Code.RESTART_NEEDED: self._watcher.restart_needed,
            Code.HOME_UNWRITABLE: unwritable,
        }
        return tuple(Reason(code, redacted(text)[:MAX_ALERT]) for code, text in texts.items() if text)

    def _step(self, *, leaving: bool = False) -> NodeReport:
        now = time.monotonic()
        self._doubt.step(now)
        in_doubt, plan = self._doubt.lasts(now), self._plan  # in this order, as another thread sets both
        unwritable = self._folder.mend(self._warden, now)
        self._watcher.poll(self._reconfigure)
        notice, node = self._notices.latest, self._node
        leaving = leaving or notice.interrupted or notice.warm
        share = min(self._services.units_used / node.units, 1.0) if node.units else 0.0
        # Workers lease their work elsewhere, so they need not wait for a Consul that is away.
        named = self._presence.missed if self._presence.ours is None else self._presence.ours
        takes_work = named and not (leaving or plan.drain)
        ingestion = self._ingestion.follow(takes_work, share, now)
        load, load_without_ingestion = self._meter.read(now, ingestion.cpu if ingestion else 0.0)
        problem = problem_with(load_without_ingestion, self._settings)
        self._warden.revive()
        if leaving or not in_doubt:
            self._services.follow({} if leaving else plan.virtual_clusters, 0 if problem else node.units, now)
        self._jobs.follow(takes_work, now)
        worker = self._worker.follow(takes_work, now) if self._worker else None
        return NodeReport(
            units=node.units,
            zone=node.zone,
            machine=node.machine,
            cpu=round(load.cpu, 3),
            memory=round(load.memory, 3),
            # Spark's master places executors whatever the load, so only a dead worker makes its node useless.
            problem=self._worker.problem if self._worker else problem,
            leaving=leaving,
            interrupted=notice.interrupted,
            at_risk=notice.at_risk,
            warm=notice.warm,
            plan_version=plan.version,
            later_plan=self._later_plan,
            serves=self._services.serves,
            virtual_clusters=self._services.reports(now),
            spark_worker=worker,
            ingestion=ingestion,
            recorder=self._shipper.health,
            alerts=(*self._alerts(unwritable), *self._shipper.alerts, *thread_alerts(self._folder.path)),
        )

    def _publish(self, report: NodeReport) -> None:
        """Send the report at once if its counts have changed. Other changes wait for the regular report."""
        before, self._report = self._report, report
        if _counts(before) != _counts(report):
            self._presence.report_now()


def _counts(report: NodeReport) -> tuple[object, ...]:
    services = [
        (
            name,
            service.running,
            service.starting,
            service.stopping,
            service.crashes,
            service.outdated,
            service.roll,
        )
        for name, service in report.virtual_clusters.items()
    ]
    state = report.healthy, report.leaving, report.at_risk, report.empty, report.alerts, report.serves
    return state, report.plan_version, report.spark_worker, services

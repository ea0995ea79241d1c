"""A driver's batch thread: it runs the stream at the right pace, and goes on after a failure."""

import logging
import math
import os
import threading
import time
import uuid
from concurrent.futures import Future
from contextlib import ExitStack, closing

from pyspark.sql import SparkSession

from tidegate.common import threads
from tidegate.common.logs import Outage
from tidegate.common.units import say_count
from tidegate.config.masks import mask_warnings
from tidegate.errors import ServiceError
from tidegate.kafka.access import KafkaAccess
from tidegate.model.gaps import describe
from tidegate.model.losing_runs import LosingRuns
from tidegate.model.plan import Reason
from tidegate.model.reasons import Code
from tidegate.model.reports import ConsumerReport
from tidegate.pipeline.batches import Batches, spark_errors
from tidegate.pipeline.cpu import cpu_limit
from tidegate.pipeline.definitions import Definition
from tidegate.pipeline.pacing import Pace, covered, next_batch, offsets_in
from tidegate.pipeline.storage_watch import StorageWatch
from tidegate.pipeline.stream import Stream
from tidegate.runtime.agent_link import AgentLink
from tidegate.spark.follower import Follower
from tidegate.spark.group_commits import BackgroundCommits
from tidegate.spark.master import would_share_machines
from tidegate.spark.tidegate_attach import MIN_TIMED, Executors, SpeedMeter, Work
from tidegate.stores.ledger.batches import Batch, Ledger, Owner
from tidegate.stores.ledger.database import Database
from tidegate.stores.objects.storage import Storage, on_s3

log = logging.getLogger(__name__)

IDLE_SECONDS, LOOK_UP_SECONDS, RETRY_SECONDS = 0.1, 5.0, 5.0
POLL_SECONDS = 1.0  # between looks at Kafka while nothing waits
NOTICE_SECONDS = 900.0
MAX_START = 120.0  # seconds; an executor that takes longer is waiting for a machine
JOB_GROUP = "batches"
MAX_SPLITS = 100  # of a rejected write, which other tenants wait for. A replay has no such limit.


class Runner:
    def __init__(
        self,
        link: AgentLink,
        spark: SparkSession,
        database: Database,
        follower: Follower,
        executors: Executors,
    ) -> None:
        config, pipeline = link.installation.config, link.consumer.pipeline
        assert pipeline is not None
        self._definition = Definition(pipeline, config.pipelines[pipeline], link.installation.folder)
        self._link, self._spark, self._database = link, spark, database
        self._follower, self._executors = follower, executors
        self._notices: dict[str, tuple[float, Reason]] = {}
        self._outage = Outage(log, "Batches run again.")
        self._storage_watch = StorageWatch(Storage(config.aws), link.installation.storage)
        self._losses = LosingRuns(pipeline, by_version=self._definition.pipeline.version is not None)
        self.cpu_limit: int | None = None
        self.meter = SpeedMeter()
        self.executors: list[str] = []
        """Those that are warm. Its owner sets this."""
        self.active = threading.Event()
        """Until its owner sets this, it claims no topic."""
        self.prepared = threading.Event()
        """Set once executors can be warmed up."""

    def start(self, stop: threading.Event) -> Future[None]:
        ended: Future[None] = Future()

        def run() -> None:
            try:
                with ExitStack() as resources:
                    self._open(resources)
                    self._keep_running(stop)
                ended.set_result(None)
            except BaseException as error:
                ended.set_exception(error)

        threads.start("batches", run)
        if on_s3(self._link.installation.storage):
            threads.keep_running("storage watch", lambda: self._storage_watch.run(stop), stop)
        return ended

    def warm_up(self, executor: str) -> None:
        with spark_errors():
            self._stream.warm_up(executor, self._executors.cores)

    def alerts(self) -> tuple[Reason, ...]:
        alerts = [reason for until, reason in self._notices.values() if time.monotonic() < until]
        if problem := self._outage.problem:
            alerts.append(Reason(Code.QUERY_FAILED, f"{problem} The batch runs again."))
        elif problem := self._outage.flapping:
            alerts.append(Reason(Code.QUERY_FAILED, f"Batches keep failing. The last cause: {problem}"))
        alerts += self._storage_watch.alerts()
        if self.prepared.is_set():
            alerts += [
                Reason(Code.DESTINATION_DOWN, f"{why} Its events are parked until it is back.")
                for why in self._batches.outages()[:3]
            ]
            alerts += [
                Reason(Code.TABLE_REJECTS, f"Table {table} of tenant {tenant} rejects every row, for {why}.")
                for (tenant, table), why in list(self._batches.broken_tables.causes.items())[:3]
            ]
            alerts += self._commits.alerts()
            alerts += self._losses.alerts(time.time())
        return tuple(alerts)

    def _open(self, resources: ExitStack) -> None:
        link, installation, definition = self._link, self._link.installation, self._definition
        owner = Owner(link.name, f"driver {os.getpid()} on {link.node} ({uuid.uuid4().hex[:8]})")
        access = KafkaAccess.from_settings(installation.config.kafka)
        group = installation.config.group_of(link.name)
        for warning in mask_warnings(definition.name, definition.pipeline):
            log.warning("%s", warning)
        wait = definition.pipeline.wait_per_event
        self._batches = Batches(
            self._spark,
            installation,
            self._database,
            definition,
            owner,
            link.node,
            wait_per_event=wait,
            max_splits=MAX_SPLITS,
        )
        resources.callback(self._batches.close)
        self._stream = Stream(self._spark, installation, Ledger(self._database), self._batches, owner, group)
        resources.callback(self._stream.close)
        self._commits = resources.enter_context(closing(BackgroundCommits(access, group)))
        link.report(ConsumerReport(ready=True))

    def _keep_running(self, stop: threading.Event) -> None:
        while not stop.is_set():
            try:
                with spark_errors(cancelled=stop):
                    self._run_until_a_failure(stop)
            except (ServiceError, OSError) as error:
                self._outage.failed(error)
                stop.wait(RETRY_SECONDS)

    def _run_until_a_failure(self, stop: threading.Event) -> None:
        must_resume, look_up_at, batch_at = True, -math.inf, -math.inf
        while not stop.is_set():
            if (now := time.monotonic()) >= look_up_at:
                must_resume |= self._stream.look_up(self._link.topics())
                look_up_at = now + LOOK_UP_SECONDS
                self.prepared.set()
            if must_resume and self.active.is_set():
                self._resume()
                must_resume = False
            if must_resume or not self.executors or now < batch_at:
                stop.wait(IDLE_SECONDS)
            else:
                batch_at = now + self._run_batch()

    def _resume(self) -> None:
        if found := describe(self._stream.resume()):
            for text in found[1:]:
                log.warning("%s", text)
            more = f" The driver's log has {say_count(len(found) - 1, 'more gap')}." if found[1:] else ""
            self._notice(Code.DATA_LOST, found[0] + more, "tidegate audit --dry-run")
        self._commits.advance(self._stream.positions)

    def _run_batch(self) -> float:
        """Returns how long after its start the next one is due."""
        began, executors = time.time(), self.executors
        pace = self._pace(len(executors))
        interval = min(pace.max_delay / 8, self._definition.batch_age)
        if not (waiting := self._stream.waiting()):
            self._outage.succeeded()
            return min(interval, POLL_SECONDS)
        tasks, backlog = next_batch(waiting, self.meter, pace), offsets_in(waiting)
        self._spark.sparkContext.setLocalProperty("spark.jobGroup.id", JOB_GROUP)
        batch = self._stream.run(tasks, executors)
        self._commits.advance(self._stream.positions)
        self._outage.succeeded()
        self._notice_parked(batch)
        report = self._batches.last_report
        self._losses.add(report.left_behind, batch.outcome.loaded, report.first_left_behind, time.time())

        ended, size, width = time.time(), offsets_in(covered(tasks)), min(len(tasks), pace.cores)
        log.info(
            "Batch %s took %.2fs in %s: %s loaded, %s dropped and %s parked.%s It left %s waiting.",
            batch.id,
            ended - began,
            say_count(len(tasks), "task"),
            *(f"{count:,}" for count in (batch.outcome.loaded, batch.outcome.dropped, batch.outcome.parked)),
            f" Of those loaded, {report.passed_over:,} lost to older arrivals." if report.passed_over else "",
            say_count(backlog - size, "offset"),
        )
        work = self._executors.work(JOB_GROUP, began, ended)
        # JVMs that start beside the others slow them, and that must not buy yet more.
        disturbed = pace.growing or self._is_growing(len(executors))
        if not (disturbed and self.meter.speed):
            self.meter.add(began, ended - began, size, work.seconds, width)
        at_full_work = width == pace.cores and work.seconds >= MIN_TIMED * width
        self.cpu_limit = self._limit_after(work, len(executors)) if at_full_work else None
        return interval if size == backlog else 0.0

    def _pace(self, executors: int) -> Pace:
        plan, cores = self._follower.plan, self._executors.cores
        settings = self._link.installation.virtual_cluster(self._link.name)
        speed = plan.speed if plan else settings.rate
        return Pace(
            max_delay=plan.max_delay if plan else settings.max_delay,
            cores=max(executors, 1) * cores,
            growing=self._is_growing(executors),
            expected_speed=speed and speed / cores,
        )

    def _is_growing(self, warm: int) -> bool:
        asked, since = self._executors.requested or 0, time.monotonic() - self._executors.requested_at
        return asked > warm and since < MAX_START

    def _limit_after(self, work: Work, executors: int) -> int | None:
        """A pool adds nodes only for executors that are asked for, so there nothing is held back."""
        cores = self._executors.cores
        has_pool = any(pool.runs == "spark" for pool in self._link.installation.config.pools.values())
        if has_pool or not would_share_machines(self._spark, cores):
            return None
        return cpu_limit(self._batches.last_report.cpu, work.cpu_seconds, work.seconds, executors, cores)

    def _notice_parked(self, batch: Batch) -> None:
        if batch.parked_files:
            worst = max(batch.parked_files, key=lambda file: file.events).cause
            among = f"{worst.error_type} for tenant {worst.tenant} among them"
            text = f"A batch parked {say_count(batch.outcome.parked, 'event')}, {among}."
            self._notice(Code.PARKED, text, "tidegate parked list")

    def _notice(self, code: str, text: str, fix: str | None = None) -> None:
        log.warning("%s", text)
        self._notices = self._notices | {code: (time.monotonic() + NOTICE_SECONDS, Reason(code, text, fix))}

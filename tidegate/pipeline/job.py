"""The built-in driver. It keeps one query running on the right topics, at the right pace."""

import logging
import os
import shutil
import threading
import time
import uuid
from collections.abc import Mapping
from contextlib import ExitStack, closing

from py4j.protocol import Py4JError
from pyspark.sql import DataFrame, SparkSession

from tidegate.agent.orders import AgentLink
from tidegate.errors import ServiceError, TidegateError
from tidegate.kafka.access import KafkaAccess
from tidegate.kafka.admin import KafkaAdmin, Topic
from tidegate.logs import Outage
from tidegate.model.plan import Reason
from tidegate.model.reports import ConsumerReport
from tidegate.model.units import say_count
from tidegate.pipeline.batches import Batches, explained
from tidegate.pipeline.definitions import Definition
from tidegate.pipeline.pacing import Pace, pace_for
from tidegate.pipeline.publishing import finish_committed
from tidegate.pipeline.sources import from_kafka, tenants_of
from tidegate.pipeline.stream import Ranges, Stream, offsets_in
from tidegate.spark.attachment import source_options
from tidegate.spark.follower import STEP_SECONDS, Follower
from tidegate.spark.group_commits import GroupCommits
from tidegate.spark.jvm import quieten_query_restarts
from tidegate.stores.database import Database
from tidegate.stores.ledger import Ledger, Owner
from tidegate.stores.storage import Storage

log = logging.getLogger(__name__)

TOPIC_CHECK_SECONDS = 5.0
RETRY_SECONDS = 5.0
NOTICE_SECONDS = 900.0


def run_pipeline(link: AgentLink, stop: threading.Event) -> None:
    with ExitStack() as resources:
        database = resources.enter_context(closing(Database.of(link.installation)))
        try:
            spark = resources.enter_context(SparkSession.builder.getOrCreate())
        except Exception as error:  # py4j and pyspark each have their own
            log.exception("Spark did not start.")
            raise ServiceError(
                f"Spark did not start. Is its master at {link.installation.config.spark.master}?"
            ) from error
        quieten_query_restarts(spark)
        try:
            _Driver(link, spark, database, resources).run(stop)
        except Py4JError as error:
            # The text of a Java exception would be asked of the JVM, which is most likely gone.
            raise ServiceError(f"The driver's JVM has failed or ended ({type(error).__name__}).") from None


class _Driver:
    def __init__(
        self, link: AgentLink, spark: SparkSession, database: Database, resources: ExitStack
    ) -> None:
        config, pipeline = link.installation.config, link.consumer.pipeline
        assert pipeline is not None
        self._definition = Definition(pipeline, config.pipelines[pipeline], link.installation.folder)
        access, self._group = KafkaAccess.from_settings(config.kafka), config.group_of(link.name)
        self._link, self._spark, self._ledger = link, spark, Ledger(database)
        self._settings = config.virtual_clusters[link.name]
        self._options = source_options(access) | {
            "kafka.isolation.level": "read_committed",
            "groupIdPrefix": self._group,
        }
        self._owner = Owner(link.name, f"driver {os.getpid()} on {link.node} ({uuid.uuid4().hex[:8]})")
        self._batches = resources.enter_context(
            closing(Batches(spark, link.installation, database, self._definition, self._owner, link.node))
        )
        self._checkpoints = link.folder / "checkpoints"
        self._claimed: dict[str, str] = {}
        self._notices: dict[str, tuple[float, Reason]] = {}
        self._outage = Outage(log, "The query runs again.")
        self._admin = resources.enter_context(KafkaAdmin(access))
        self._commits = resources.enter_context(closing(GroupCommits(access, self._group)))
        follower = Follower(
            spark,
            config,
            link.name,
            splits_partitions=True,
            alerts=self._alerts,
            session_file=link.folder / "session",
        )
        self._follower = resources.enter_context(closing(follower))
        link.vital_sign = follower.executors.stopped  # calls to a frozen JVM have no time-out

    def run(self, stop: threading.Event) -> None:
        shutil.rmtree(self._checkpoints, ignore_errors=True)
        self._checkpoints.mkdir(parents=True)
        self._link.report(ConsumerReport(ready=True))
        while not stop.is_set():
            try:
                self._run_query(stop)
            except (ServiceError, OSError) as error:
                self._outage.failed(error)
                self._idle(RETRY_SECONDS, stop)

    def _run_query(self, stop: threading.Event) -> None:
        """Returns when the query must start again, or the driver must stop."""
        topics = self._topics()
        if not topics:
            self._idle(TOPIC_CHECK_SECONDS, stop)
            return
        stream = self._start(topics)
        try:
            self._watch(stream, topics, stop)
        finally:
            stream.stop()

    def _start(self, topics: Mapping[str, Topic]) -> Stream:
        # Claiming only what is new to us keeps a driver that was fenced off from taking its topics back.
        self._claimed = {name: each for name, each in self._claimed.items() if name in topics}
        self._ledger.check_owner(self._owner, self._claimed)
        self._ledger.claim(
            self._owner,
            {name: each.id for name, each in topics.items() if self._claimed.get(name) != each.id},
        )
        self._claimed = {name: each.id for name, each in topics.items()}
        finish_committed(self._ledger, Storage(self._link.installation.config.aws))

        commits, spans = self._admin.commits([self._group])[self._group], self._admin.spans(topics)
        if missing := [
            f"{name}:{number}"
            for name, each in topics.items()
            for number in each.leaders
            if (name, number) not in spans
        ]:
            raise ServiceError(f"Kafka cannot serve {', '.join(missing[:5])} for now.")
        starts, gaps = self._ledger.resume(self._owner, spans, commits)
        for gap in gaps:
            lost = f"offsets {gap.first_offset} to {gap.next_offset - 1} of {gap.topic}:{gap.partition}"
            self._notice("data_lost", f"Retention removed {lost} before they were read.")
        self._commits.advance(starts)
        template = self._link.installation.config.topic_template
        source = from_kafka(topics, template, self._definition.pipeline.wait_per_event)

        def process(records: DataFrame, ranges: Ranges) -> None:
            tenants = tenants_of({topic for topic, _ in ranges}, template)
            batch = self._batches.stage(source(records), tenants, offsets_in(ranges))
            self._batches.commit(batch, ranges)
            starts.update({key: end for key, (_, end) in ranges.items()})
            self._commits.advance(dict(starts))
            self._outage.succeeded()
            if batch.parked_files:
                worst = max(batch.parked_files, key=lambda each: each.events).cause
                among = f"{worst.error_type} for tenant {worst.tenant} among them"
                self._notice(
                    "parked",
                    f"A batch parked {say_count(batch.outcome.parked, 'event')}, {among}.",
                    "tidegate parked list",
                )

        return Stream(self._spark, self._options, dict(starts), self._pace(), self._checkpoints, process)

    def _watch(self, stream: Stream, topics: Mapping[str, Topic], stop: threading.Event) -> None:
        check_at = time.monotonic() + TOPIC_CHECK_SECONDS
        restart = False
        while not stop.wait(STEP_SECONDS):
            self._step(stream)
            if stream.failure or not stream.query.isActive:
                self._ledger.check_owner(self._owner, topics)
                raise explained(stream.failure or stream.query.exception())
            if time.monotonic() >= check_at:
                self._ledger.check_owner(self._owner, topics)
                restart |= _layout(self._topics()) != _layout(topics)
                check_at = time.monotonic() + TOPIC_CHECK_SECONDS
            restart |= self._pace().outdates(stream.pace)
            if restart and stream.retire():
                self._step(stream)
                return
        give_up_at = time.monotonic() + self._link.consumer.stop_deadline / 2
        while not stream.retire() and self._follower.running and time.monotonic() < give_up_at:
            time.sleep(STEP_SECONDS)

    def _idle(self, seconds: float, stop: threading.Event) -> None:
        until = time.monotonic() + seconds
        while time.monotonic() < until and not stop.wait(STEP_SECONDS):
            self._step(None)

    def _step(self, stream: Stream | None) -> None:
        if self._follower.executors.stopped():
            raise TidegateError(
                f"Spark has stopped. Is its master at {self._link.installation.config.spark.master}?"
            )
        self._follower.step(
            stream.query if stream else None, without_a_plan=max(self._settings.min_consumers, 1)
        )

    def _topics(self) -> dict[str, Topic]:
        existing = self._admin.topics()
        return {name: existing[name] for name in self._link.topics() if name in existing}

    def _pace(self) -> Pace:
        follower, plan = self._follower, self._follower.plan
        speed = follower.meter.speed or (plan.speed if plan else self._settings.rate)
        max_delay = plan.max_delay if plan else self._settings.max_delay
        return pace_for(
            follower.running,
            follower.executors.cores,
            speed,
            follower.meter.batch_overhead,
            max_delay,
            self._definition.batch_age,
            follower.meter.worthwhile_rows,
        )

    def _notice(self, code: str, text: str, fix: str | None = None) -> None:
        log.warning("%s", text)
        self._notices = self._notices | {code: (time.monotonic() + NOTICE_SECONDS, Reason(code, text, fix))}

    def _alerts(self) -> tuple[Reason, ...]:
        alerts = [reason for until, reason in self._notices.values() if time.monotonic() < until]
        if problem := self._outage.problem:
            alerts.append(Reason("query_failed", f"{problem} The batch runs again."))
        alerts += [
            Reason("destination_down", f"{why} Its events are parked until it is back.")
            for why in self._batches.outages()[:3]
        ]
        return (*alerts, *self._commits.alerts())


def _layout(topics: Mapping[str, Topic]) -> dict[str, tuple[str, int]]:
    return {name: (each.id, len(each.leaders)) for name, each in topics.items()}

"""The built-in driver. It keeps one query running on the right topics, at the right pace."""

import logging
import os
import shutil
import threading
import time
import uuid
from collections.abc import Mapping
from contextlib import ExitStack, closing

from pyspark.sql import DataFrame, SparkSession

from tidegate.agent.orders import AgentLink
from tidegate.errors import ServiceError, TidegateError
from tidegate.kafka.access import KafkaAccess
from tidegate.kafka.admin import KafkaAdmin, Topic
from tidegate.logs import Outage
from tidegate.model.plan import Reason
from tidegate.model.reports import ConsumerReport
from tidegate.model.topics import tenant_of
from tidegate.model.units import say_count
from tidegate.pipeline import frames
from tidegate.pipeline.pacing import Pace, pace_for
from tidegate.pipeline.publishing import finish_committed
from tidegate.pipeline.staging import Staging
from tidegate.pipeline.stream import Ranges, Stream
from tidegate.spark.attachment import source_options
from tidegate.spark.follower import STEP_SECONDS, Follower
from tidegate.spark.group_commits import GroupCommits
from tidegate.spark.jvm import quieten_query_restarts
from tidegate.stores.ledger import Ledger, Owner

log = logging.getLogger(__name__)

TOPIC_CHECK_SECONDS = 5.0
RETRY_SECONDS = 5.0
NOTICE_SECONDS = 900.0


def run_pipeline(link: AgentLink, stop: threading.Event) -> None:
    with ExitStack() as resources:
        ledger = resources.enter_context(closing(Ledger(link.installation.ledger)))
        try:
            spark = resources.enter_context(SparkSession.builder.getOrCreate())
        except Exception as error:  # py4j and pyspark each have their own
            log.exception("Spark did not start.")
            raise ServiceError(
                f"Spark did not start. Is its master at {link.installation.config.spark.master}?"
            ) from error
        quieten_query_restarts(spark)
        _Driver(link, spark, ledger, resources).run(stop)


class _Driver:
    def __init__(self, link: AgentLink, spark: SparkSession, ledger: Ledger, resources: ExitStack) -> None:
        config, pipeline = link.installation.config, link.consumer.pipeline
        assert pipeline is not None
        access, self._group = KafkaAccess.from_settings(config.kafka), config.group_of(link.name)
        self._link, self._spark, self._ledger, self._wait = link, spark, ledger, pipeline.wait_per_event
        self._settings = config.virtual_clusters[link.name]
        self._options = source_options(access) | {
            "kafka.isolation.level": "read_committed",
            "groupIdPrefix": self._group,
        }
        self._owner = Owner(link.name, f"driver {os.getpid()} on {link.node} ({uuid.uuid4().hex[:8]})")
        self._staging = Staging(
            virtual_cluster=link.name, node=link.node, output=pipeline.output, traces=link.installation.traces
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
        abandoned = list(self._staging.folder.glob("*"))
        self._ledger.check_owner(self._owner, self._claimed)  # so none of those is a successor's
        finish_committed(self._ledger)
        for attempt in abandoned:
            shutil.rmtree(attempt, ignore_errors=True)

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
        tenants = {name: tenant_of(name, template) for name in topics}

        def process(records: DataFrame, ranges: Ranges) -> None:
            events = frames.parse(frames.slowed(records, self._wait), tenants, self._link.consumer.id_field)
            batch = self._staging.write(events, ranges)
            self._ledger.commit(self._owner, batch)
            finish_committed(self._ledger)
            starts.update({key: end for key, (_, end) in ranges.items()})
            self._commits.advance(dict(starts))
            shutil.rmtree(self._staging.folder / batch.id, ignore_errors=True)
            self._outage.succeeded()
            if batch.parked:
                folder = self._staging.output / "parked"
                self._notice("parked", f"A batch parked {say_count(batch.parked, 'event')} in {folder}.")

        return Stream(self._spark, self._options, dict(starts), self._pace(), self._checkpoints, process)

    def _watch(self, stream: Stream, topics: Mapping[str, Topic], stop: threading.Event) -> None:
        check_at = time.monotonic() + TOPIC_CHECK_SECONDS
        restart = False
        while not stop.wait(STEP_SECONDS):
            self._step(stream)
            if stream.failure or not stream.query.isActive:
                self._ledger.check_owner(self._owner, topics)
                raise _explained(stream.failure or stream.query.exception())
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
            follower.running, follower.executors.cores, speed, follower.meter.batch_overhead, max_delay
        )

    def _notice(self, code: str, text: str) -> None:
        log.warning("%s", text)
        self._notices = self._notices | {code: (time.monotonic() + NOTICE_SECONDS, Reason(code, text))}

    def _alerts(self) -> tuple[Reason, ...]:
        alerts = [reason for until, reason in self._notices.values() if time.monotonic() < until]
        if problem := self._outage.problem:
            alerts.append(Reason("query_failed", f"{problem} The batch runs again."))
        return (*alerts, *self._commits.alerts())


def _layout(topics: Mapping[str, Topic]) -> dict[str, tuple[str, int]]:
    return {name: (each.id, len(each.leaders)) for name, each in topics.items()}


def _explained(failure: BaseException | None) -> Exception:
    """Spark's own text goes to the log alone, since it can quote an event."""
    if isinstance(failure, TidegateError | OSError):
        return failure
    log.error("The query failed.", exc_info=failure)
    return ServiceError(f"The query failed with {type(failure).__name__}. The driver's log has the cause.")

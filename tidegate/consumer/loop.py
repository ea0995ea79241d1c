"""Poll, handle, commit. An event is committed only after its handler has returned, or it is parked."""

import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from kafka import KafkaConsumer, OffsetAndMetadata, TopicPartition
from kafka import errors as kafka_errors
from kafka.structs import MemberState

from tidegate.common import threads
from tidegate.consumer.assignor import LoadAssignor, offered_assignors
from tidegate.consumer.backlog import Fetched, Partition
from tidegate.consumer.connection import Connection
from tidegate.consumer.handling import LOOK_SECONDS, Handling
from tidegate.consumer.load_monitor import LoadMonitor
from tidegate.errors import ServiceError
from tidegate.kafka.access import KafkaAccess
from tidegate.kafka.admin import KafkaAdmin, LoginError
from tidegate.model.reports import ConsumerReport
from tidegate.runtime.agent_link import AgentLink

SLICE_SECONDS = 0.5  # of work between commits, which keeps commits fresh and rebalances short
MAX_RECORDS = 100_000  # more than one fetch holds, so that a poll returns every partition's share
UPKEEP_SECONDS = 1.0
JOIN_WAIT_MS = 2000
RETRY_SECONDS = 0.2
MAX_REFUSALS = 3
LEAVE_SECONDS = 3.0  # of the stop deadline, for leaving the group


class ConsumerLoop:
    def __init__(
        self, link: AgentLink, access: KafkaAccess, handling: Handling, environment: Mapping[str, str]
    ) -> None:
        self._link, self._access, self._handling = link, access, handling
        self._timeout_ms = int(access.timeout * 1000)
        self._connection = Connection(access.address, access.timeout)
        self._topics: tuple[str, ...] = ()
        self._joined = False
        self._fetched = Fetched()
        self._group = link.installation.config.group_of(link.name)
        self._assignor = LoadAssignor()
        self._offered = offered_assignors(self._assignor, environment)
        self._monitor = LoadMonitor(KafkaAdmin(access), self._group, self._assignor)

    def run(self, stop: threading.Event) -> None:
        while not (self._handling.ready() or stop.is_set()):
            pass
        admin, done = KafkaAdmin(self._access), threading.Event()
        try:
            if (consumer := self._connect_patiently(admin, stop)) is None:
                return
            threads.keep_running(
                "kafka watch", lambda: self._connection.keep_looking(admin.topics, done), done
            )
            try:
                with self._monitor.running():
                    self._consume(consumer, stop)
            finally:
                with suppress(kafka_errors.RetriableError):  # the group then drops this member by itself
                    consumer.close(autocommit=False, timeout_ms=self._timeout_ms)
        except kafka_errors.KafkaError as error:
            self._access.check_login()
            raise ServiceError(
                f"Cannot consume from Kafka at {self._access.address}: {type(error).__name__}."
            ) from error
        finally:
            done.set()

    def _connect_patiently(self, admin: KafkaAdmin, stop: threading.Event) -> Any:
        """None if it is told to stop first."""
        self._access.check_login()
        refusals = 0
        while not stop.is_set():
            try:
                with admin:
                    admin.topics()  # if Kafka cannot be reached, this says why
                return self._connect()
            except ServiceError as error:
                # A broker hangs up on a bad login. So may a broken link, but hardly at that point each time.
                refusals = refusals + 1 if isinstance(error, LoginError) else 0
                if refusals >= MAX_REFUSALS:
                    raise
                self._connection.failed(str(error))
            except kafka_errors.KafkaError as error:
                self._ride_out(error)
            self._report()
            stop.wait(RETRY_SECONDS)
        return None

    def _connect(self) -> Any:
        longest = max(self._link.consumer.timeout or 0, self._link.consumer.stop_deadline)
        consumer = KafkaConsumer(
            **self._access.for_python(),
            client_id=f"tidegate-{self._link.node}",
            group_id=self._group,
            auto_offset_reset="earliest",
            enable_auto_commit=False,
            allow_auto_create_topics=False,
            isolation_level="read_committed",
            partition_assignment_strategy=self._offered,
            heartbeat_interval_ms=500,  # how members hear of a rebalance
            session_timeout_ms=15_000,
            # Also how long a rebalance waits for a member, which may be waiting for a call.
            max_poll_interval_ms=int(1000 * max(300, 60 + min(longest, 86400))),
            metadata_max_age_ms=15_000,  # how they hear of new partitions
            metrics_enabled=False,
        )
        self._assignor.consumer = consumer
        return consumer

    def _consume(self, consumer: Any, stop: threading.Event) -> None:
        upkeep_due = 0.0
        while not stop.is_set():
            try:
                if time.monotonic() >= upkeep_due:
                    upkeep_due = time.monotonic() + UPKEEP_SECONDS
                    self._upkeep(consumer)
                self._step(consumer, stop)
            except kafka_errors.KafkaError as error:
                self._ride_out(error)
                stop.wait(RETRY_SECONDS)
        with suppress(kafka_errors.RetriableError):
            self._finish_calls(consumer)

    def _finish_calls(self, consumer: Any) -> None:
        """The next owner would be given the event of a call that is cut short, and that may only be slow."""
        deadline, overdue = self._link.consumer.stop_deadline, threading.Event()
        timer = threading.Timer(max(deadline - LEAVE_SECONDS, deadline / 2), overdue.set)
        timer.daemon = True
        timer.start()
        if self._assignor.busy:  # since before the stop, so the other partitions had better not wait
            self._assignor.leaving = True
            consumer._coordinator.request_rejoin()
        while self._handling.busy & consumer.assignment() and not overdue.wait(LOOK_SECONDS):
            if self._assignor.leaving:
                self._poll(consumer, overdue)
            self._settle(consumer)

    def _ride_out(self, error: Any) -> None:
        if not error.retriable:
            raise error
        self._connection.failed(
            f"A request to Kafka at {self._access.address} failed: {type(error).__name__}."
        )

    def _step(self, consumer: Any, stop: threading.Event) -> None:
        self._settle(consumer)
        began = time.process_time()
        self._poll(consumer, stop)
        if stop.is_set():
            return
        batch = self._fetched.take(max(int((self._handling.speed or 0) * SLICE_SECONDS), 1))
        left = self._handling.handle(batch, stop.is_set, time.process_time() - began)
        held_back = self._handling.held_back(left)
        for partition in left.keys() - held_back:
            self._fetched.give_back(partition, left[partition], time.time())
        self._put_back(consumer, {partition: left[partition][0].offset for partition in held_back})
        if batch:
            self._commit(consumer)  # before the next poll, which is where partitions are given up

    def _settle(self, consumer: Any) -> None:
        if passed := self._handling.settle(consumer.assignment()):
            self._put_back(consumer, passed)
            self._commit(consumer)
        self._assignor.busy = self._handling.busy

    def _poll(self, consumer: Any, stop: threading.Event) -> None:
        """A partition is fetched again only once its last fetch is handled."""
        assigned = consumer.assignment()
        self._handling.outcomes.count_only(assigned)
        waiting = self._handling.held_back(assigned) | self._fetched.next_offsets().keys()
        paused = {partition for partition in assigned if partition in waiting}
        consumer.pause(*paused)
        consumer.resume(*(assigned - paused))
        records = {}
        try:
            wait_ms = 0 if self._fetched else 250
            if not (records := consumer.poll(timeout_ms=wait_ms, max_records=MAX_RECORDS)):
                finish_rebalance(consumer, stop, self._report)
        finally:
            # A partition that is no longer paused was given up, and perhaps assigned afresh.
            kept = consumer.assignment() & consumer.paused()
            moved = {key: offset for key, offset in self._fetched.next_offsets().items() if key not in kept}
            self._put_back(consumer, moved)
        self._fetched.add({key: batch for key, batch in records.items() if key not in moved}, time.time())

    def _put_back(self, consumer: Any, offsets: Mapping[Partition, int]) -> None:
        for partition, offset in offsets.items():
            self._fetched.drop(partition)
            if partition in consumer.assignment():
                consumer.seek(TopicPartition(*partition), offset)

    def _upkeep(self, consumer: Any) -> None:
        if (topics := self._link.topics()) != self._topics and topics:
            consumer.subscribe(topics)
            self._topics = topics
        self._handling.outcomes.max_delay = self._link.max_delay
        self._handling.ready(0)  # a process that dies while it has nothing to do has crashed too
        stable = consumer.group_metadata().state == MemberState.STABLE
        self._joined |= stable
        if stable:
            self._handling.keep_only(consumer.assignment())
            self._commit(consumer)  # positions also move past transaction markers, which come in no batch
            if self._monitor.rebalance_due():
                consumer._coordinator.request_rejoin()  # kafka-python has no public call for this
        self._report()

    def _report(self) -> None:
        alerts = (*self._connection.alerts(), *self._handling.alerts())
        self._link.report(ConsumerReport(self._joined, self._handling.speed, alerts))

    def _commit(self, consumer: Any) -> None:
        """A commit that fails is covered by the next one. At worst, another member repeats the events."""
        assigned, unhandled = consumer.assignment(), self._fetched.next_offsets()
        try:
            offsets = {key: unhandled.get(key, consumer.position(key, timeout_ms=0)) for key in assigned}
            counts = {key: count.metadata() for key, count in self._handling.outcomes.late_counts.items()}
            known = {
                key: OffsetAndMetadata(offset, counts.get(key, ""))
                for key, offset in offsets.items()
                if offset is not None
            }
            began = time.monotonic()
            consumer.commit(known, timeout_ms=self._timeout_ms)
            if known:
                self._connection.answered(time.monotonic() - began)
        except (kafka_errors.CommitFailedError, kafka_errors.RebalanceInProgressError):
            pass
        except kafka_errors.KafkaError as error:
            if isinstance(error, kafka_errors.BrokerResponseError) and not error.retriable:
                raise
            self._connection.failed(f"Cannot commit to Kafka at {self._access.address} for now.")


def finish_rebalance(
    consumer: Any, stop: threading.Event, meanwhile: Callable[[], None] = lambda: None
) -> None:
    """kafka-python throws away a join that ends between two polls, and begins another rebalance.

    A member that kept working during the join would thus stop the whole group from committing. `poll` cannot
    wait for the join alone, so this calls the coordinator directly.
    """
    coordinator = consumer._coordinator
    while (coordinator.rejoining or coordinator.need_rejoin()) and not stop.is_set():
        # A join for new topics or partitions clears the flag that asked for it. If it outlasts a poll,
        # nothing would finish it, and the member would stay silent for good.
        coordinator.request_rejoin()
        coordinator.poll(timeout_ms=JOIN_WAIT_MS)
        meanwhile()

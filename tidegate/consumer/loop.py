"""Poll, handle, commit. An event is committed only after its handler has returned."""

import logging
import threading
import time
from typing import Any

from kafka import KafkaConsumer
from kafka import errors as kafka_errors
from kafka.coordinator.assignors.cooperative_sticky import CooperativeStickyAssignor
from kafka.structs import MemberState

from tidegate.agent.orders import AgentLink
from tidegate.consumer.handling import Handling
from tidegate.errors import ServiceError
from tidegate.kafka.access import KafkaAccess
from tidegate.kafka.admin import KafkaAdmin
from tidegate.logs import Outage
from tidegate.model.reports import ConsumerReport

log = logging.getLogger(__name__)

BATCH_SECONDS = 0.5  # of work, which keeps commits fresh and rebalances short
MOST_RECORDS = 5000
UPKEEP_SECONDS = 1.0


class ConsumerLoop:
    def __init__(self, link: AgentLink, handling: Handling) -> None:
        self._link, self._handling = link, handling
        self._access = KafkaAccess.from_settings(link.installation.config.kafka)
        self._timeout_ms = int(self._access.timeout * 1000)
        self._commits = Outage(log, "Commits work again.")
        self._topics: tuple[str, ...] = ()
        self._joined = False

    def run(self, stop: threading.Event) -> None:
        with KafkaAdmin(self._access) as admin:
            admin.topics()  # if Kafka cannot be reached, this says why
        try:
            consumer = self._connect()
            try:
                self._consume(consumer, stop)
            finally:
                consumer.close(autocommit=False, timeout_ms=self._timeout_ms)
        except kafka_errors.KafkaError as error:
            raise ServiceError(
                f"Cannot consume from Kafka at {self._access.address}: {type(error).__name__}."
            ) from error

    def _connect(self) -> Any:
        return KafkaConsumer(
            **self._access.for_python(),
            client_id=f"tidegate-{self._link.node}",
            group_id=self._link.installation.config.group_of(self._link.name),
            auto_offset_reset="earliest",
            enable_auto_commit=False,
            allow_auto_create_topics=False,
            isolation_level="read_committed",
            partition_assignment_strategy=(CooperativeStickyAssignor,),
            heartbeat_interval_ms=500,  # how members hear of a rebalance
            session_timeout_ms=15_000,
            metadata_max_age_ms=15_000,  # how they hear of new partitions
            metrics_enabled=False,
        )

    def _consume(self, consumer: Any, stop: threading.Event) -> None:
        upkeep_due = 0.0
        while not stop.is_set():
            if time.monotonic() >= upkeep_due:
                self._upkeep(consumer)
                upkeep_due = time.monotonic() + UPKEEP_SECONDS
            held_back = self._handling.held_back(consumer.assignment())
            consumer.resume(*(consumer.paused() - held_back))
            most = min(max(int((self._handling.speed or 0) * BATCH_SECONDS), 1), MOST_RECORDS)
            began = time.process_time()
            batch = consumer.poll(timeout_ms=250, max_records=most)
            for partition, offset in self._handling.handle(batch, stop, time.process_time() - began).items():
                if partition in consumer.assignment():
                    consumer.seek(partition, offset)
                    consumer.pause(partition)
            if batch:
                self._commit(consumer)  # before the next poll, which is where partitions are given up

    def _upkeep(self, consumer: Any) -> None:
        if (topics := self._link.topics()) != self._topics and topics:
            consumer.subscribe(topics)
            self._topics = topics
        stable = consumer.group_metadata().state == MemberState.STABLE
        self._joined |= stable
        if stable:
            self._commit(consumer)  # positions also move past transaction markers, which come in no batch
        self._link.report(ConsumerReport(self._joined, self._handling.speed, self._handling.alerts()))

    def _commit(self, consumer: Any) -> None:
        """A commit that fails is covered by the next one. At worst, another member repeats the events."""
        try:
            consumer.commit(timeout_ms=self._timeout_ms)
            self._commits.succeeded()
        except (kafka_errors.CommitFailedError, kafka_errors.RebalanceInProgressError):
            pass
        except kafka_errors.KafkaError as error:
            if isinstance(error, kafka_errors.BrokerResponseError) and not error.retriable:
                raise
            self._commits.failed(ServiceError(f"Cannot commit to Kafka at {self._access.address} for now."))

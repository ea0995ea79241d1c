"""Turning a partition's records into the events that a handler is given."""

import logging
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from tidegate.common.logs import Outage
from tidegate.config.topics import tenant_of
from tidegate.consumer.backlog import Partition
from tidegate.errors import ServiceError
from tidegate.model.event import event_id
from tidegate.model.replay_header import replay_header_in
from tidegate.runtime.handler_process import Fields

if TYPE_CHECKING:
    from tidegate.pipeline.decoding.registry.records import Decoded

log = logging.getLogger(__name__)

Decode = Callable[[Sequence[Any]], list["Decoded"]]
REGISTRY_RETRY = 5.0
MAX_TIMESTAMP_MS = 253402300799_000  # a producer can put any number there; this is the end of year 9999


class Events:
    def __init__(
        self, template: str, id_field: str | None, decode: Decode | None, clock: Callable[[], float]
    ) -> None:
        self._template, self._id_field, self._decode, self._clock = template, id_field, decode, clock
        self._outage = Outage(log, "Schemas can be read again.")
        self._retry_at: dict[Partition, float] = {}

    def lacking_schemas(self) -> set[Partition]:
        """Those that are not yet due for another try."""
        self._retry_at = {key: at for key, at in self._retry_at.items() if at > self._clock()}
        return set(self._retry_at)

    def of(self, partition: Partition, records: Sequence[Any]) -> list[Fields] | None:
        """None while they must wait for the schema registry."""
        try:
            decoded = self._decode(records) if self._decode else [None] * len(records)
        except ServiceError as error:
            self._outage.failed(error)
            self._retry_at[partition] = self._clock() + REGISTRY_RETRY
            return None
        if not self._retry_at:
            self._outage.succeeded()
        tenant = tenant_of(partition[0], self._template)
        return [self._event(record, parts, tenant) for record, parts in zip(records, decoded, strict=True)]

    def _event(self, record: Any, decoded: "Decoded | None", tenant: str | None) -> Fields:
        replayed = replay_header_in(record.headers) if record.headers else None
        first = replayed or record
        position = f"{record.topic}:{first.partition}:{first.offset}"
        return Fields(
            decoded.id_of(record, position, self._id_field)
            if decoded
            else event_id(record.value, record.key, position, self._id_field),
            tenant,
            record.topic,
            record.partition,
            record.offset,
            min(max(replayed.received_us // 1000 if replayed else record.timestamp, 0), MAX_TIMESTAMP_MS),
            record.timestamp,
            record.key,
            record.value,
            tuple(record.headers),
            decoded and decoded.key,
            decoded and decoded.value,
            decoded and decoded.problem,
        )

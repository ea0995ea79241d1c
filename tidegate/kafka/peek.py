"""Looking at what a few offsets hold. It joins no group and commits nothing."""

import time
from collections.abc import Mapping
from contextlib import closing, suppress

from kafka import KafkaConsumer, TopicPartition
from kafka.errors import KafkaError

from tidegate.kafka.access import KafkaAccess
from tidegate.kafka.admin import Partition

PATIENCE = 1.0  # seconds


def hold_records(access: KafkaAccess, ranges: Mapping[Partition, tuple[int, int]]) -> dict[Partition, bool]:
    """Whether each range holds a committed record, and not just markers. One that is in doubt is left out."""
    found: dict[Partition, bool] = {}
    limit = int(PATIENCE * 1000)
    settings = access.for_python() | {"bootstrap_timeout_ms": limit, "request_timeout_ms": 2 * limit}
    with suppress(KafkaError, OSError):
        consumer = KafkaConsumer(
            **settings,
            client_id="tidegate",
            isolation_level="read_committed",
            auto_offset_reset="none",
            allow_auto_create_topics=False,
            max_partition_fetch_bytes=64 * 1024,
            fetch_max_wait_ms=50,
            metrics_enabled=False,
        )
        with closing(consumer):
            consumer.assign([TopicPartition(*key) for key in ranges])
            for key, (first, _) in ranges.items():
                consumer.seek(TopicPartition(*key), first)
            deadline = time.monotonic() + PATIENCE
            while len(found) < len(ranges) and time.monotonic() < deadline:
                found |= dict.fromkeys(consumer.poll(timeout_ms=100), True)
                for key in ranges.keys() - found.keys():
                    if (consumer.position(TopicPartition(*key), timeout_ms=0) or 0) >= ranges[key][1]:
                        found[key] = False
    return found

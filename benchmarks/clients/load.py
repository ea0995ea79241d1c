"""A case's events, which are the same on every run, and sending them."""

import zlib
from collections.abc import Mapping

import numpy as np
from confluent_kafka import KafkaError, Message, Producer
from numpy.typing import NDArray

from benchmarks.clients.cases import SPEED, Case
from coordinator.simulator.load import Floats
from tidegate.errors import ServiceError

TICKS_A_SECOND = 4
FLUSH_SECONDS = 30

Ticks = NDArray[np.int64]
"""Events by tick, with a column for each of a case's `topic_partitions`."""


def partition_shares(case: Case) -> Floats:
    within = np.ones(case.partitions)
    if case.zipf_keys:
        ranks = np.arange(1, case.zipf_keys + 1)
        # librdkafka's partitioner
        homes = [zlib.crc32(f"key-{rank}".encode()) % case.partitions for rank in ranks]
        within = np.bincount(homes, 1 / ranks, case.partitions).astype(np.float64)
    return np.outer(case.topic_shares, within / within.sum()).ravel()


def draw_load(case: Case, seconds: int) -> Ticks:
    """They end one `max_delay` before the run, so that neither side can leave work unpaid for."""
    elapsed = np.arange(seconds * TICKS_A_SECOND) / TICKS_A_SECOND / (seconds - case.max_delay)
    of_peak = np.interp(elapsed, list(case.shape), list(case.shape.values())) * (elapsed < 1)
    expected = np.outer(of_peak * case.peak * SPEED / TICKS_A_SECOND, partition_shares(case))
    return np.random.default_rng(zlib.crc32(case.name.encode())).poisson(expected)


class Sender:
    def __init__(self, brokers: str, loads: Mapping[Case, Ticks]) -> None:
        self._loads, self._ticks_sent = loads, 0
        self._producer = Producer(
            {
                "bootstrap.servers": brokers,
                "enable.idempotence": True,  # a retry must not add an event
                "enable.metrics.push": False,
                "message.timeout.ms": FLUSH_SECONDS * 1000,
                "log_level": 2,  # it would report each retry while the new broker settles
            }
        )

    def send_until(self, tick: int) -> None:
        for case, load in self._loads.items():
            counts = load[self._ticks_sent : tick].sum(axis=0)
            for (topic, partition), count in zip(case.topic_partitions, counts, strict=True):
                for _ in range(count):
                    self._producer.produce(topic, b"{}", partition=partition, on_delivery=_check)
        self._ticks_sent = tick
        self._producer.poll(0)

    def flush(self) -> None:
        if unsent := self._producer.flush(FLUSH_SECONDS):
            raise ServiceError(f"Kafka did not take {unsent} events within {FLUSH_SECONDS}s.")


def _check(error: KafkaError | None, _: Message) -> None:
    if error:
        raise ServiceError(f"Kafka did not take an event: {error.str()}.")

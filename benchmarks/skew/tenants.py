"""The load: tenants whose sizes follow Zipf's law, each with its own topic, and random arrivals."""

import threading
import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from kafka import KafkaProducer

TENANTS = [f"tenant{number:02}" for number in range(16)]
PARTITIONS = 2  # of each topic
ZIPF_EXPONENT = 1.0
# Events a second, at shares of the run. One consumer handles a little under 20. At the peak the hottest
# partition takes two thirds of a consumer, so the delay can be kept under either assignor.
SHAPE = {0: 15, 0.25: 85, 1: 85}


class Arrival(NamedTuple):
    second: float
    topic: str
    partition: int


def topic_of(tenant: str) -> str:
    return f"{tenant}.warehouse"


def arrivals(seconds: int, seed: int) -> list[Arrival]:
    """The seed also draws which tenant has which size, and so how lucky an assignment by count is."""
    draw = np.random.default_rng(seed)
    sizes = draw.permutation(np.arange(1, len(TENANTS) + 1) ** -ZIPF_EXPONENT)
    counts = draw.poisson(np.interp(np.arange(seconds) / seconds, list(SHAPE), list(SHAPE.values())))
    times = np.sort(np.repeat(np.arange(seconds), counts) + draw.random(counts.sum()))
    tenants = draw.choice(TENANTS, len(times), p=sizes / sizes.sum())
    partitions = draw.integers(PARTITIONS, size=len(times))
    return [
        Arrival(float(second), topic_of(tenant), int(partition))
        for second, tenant, partition in zip(times, tenants, partitions, strict=True)
    ]


def send(producer: KafkaProducer, events: Sequence[Arrival], began: float, stop: threading.Event) -> None:
    """Sends each event when it is due. Its key is its number."""
    for number, event in enumerate(events):
        if stop.wait(max(began + event.second - time.monotonic(), 0)):
            return
        producer.send(event.topic, b"{}", key=str(number).encode(), partition=event.partition)

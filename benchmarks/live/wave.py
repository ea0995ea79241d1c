"""The load: a ramp, a plateau, a fall and then a sudden step, stretched to the length of the run."""

import time

import numpy as np
from kafka import KafkaProducer

from coordinator.simulator.load import Load

TENANT = "acme"
TOPIC = f"{TENANT}.warehouse"
PARTITIONS = 24
STEP = 5
TICK_SECONDS = 0.05
# Events a second, at shares of the run. One consumer handles a little under 20.
SHAPE = {0: 15, 0.08: 15, 0.3: 120, 0.42: 120, 0.55: 30, 0.68: 30, 0.69: 80, 0.82: 80, 0.88: 15, 1: 15}


def wave(seconds: int) -> Load:
    steps = seconds // STEP
    rates = np.interp(np.arange(steps) / steps, list(SHAPE), list(SHAPE.values()))
    return Load.from_counts(np.rint(rates * STEP * np.random.default_rng(0).uniform(0.9, 1.1, steps)), STEP)


def send(producer: KafkaProducer, load: Load, began: float) -> None:
    """Sends each event when it is due, evenly over the partitions. Its key is its number."""
    seconds, sent = np.arange(load.seconds + 1), 0
    while sent < round(load.events):
        time.sleep(TICK_SECONDS)
        due = round(float(np.interp(time.monotonic() - began, seconds, load.arrived)))
        for number in range(sent, due):
            producer.send(TOPIC, b"{}", key=str(number).encode(), partition=number % PARTITIONS)
        sent = due
    producer.flush(timeout=30)

"""A librdkafka consumer that takes a fixed time for each event, and logs what it does.

paced_consumer.py LOG_FOLDER EVENTS_A_SECOND WARM_UP_SECONDS [SETTING=VALUE ...]
"""

import fcntl
import itertools
import os
import signal
import sys
import threading
import time
from pathlib import Path

from confluent_kafka import Consumer, KafkaException, TopicPartition

# Time that a busy machine took from it is made up, to this many seconds, so that its speed holds.
# Time spent idle or in a rebalance is not.
MAX_CATCH_UP = 5.0


def claim_ordinal(folder: Path) -> int:
    """The lowest that no running process holds, as in a StatefulSet."""
    for ordinal in itertools.count():
        lock = os.open(folder / f"{ordinal}.lock", os.O_CREAT | os.O_WRONLY)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            break
        except BlockingIOError:
            os.close(lock)
    return ordinal


def main(folder: Path, speed: float, warm_up: float, settings: dict[str, str]) -> None:
    stop = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    file = (folder / f"{os.getpid()}.log").open("a", buffering=1)
    free_at = 0.0

    def log(*words: object) -> None:
        file.write(f"{time.time():.3f} {' '.join(map(str, words))}\n")

    def names(partitions: list[TopicPartition]) -> list[str]:
        return [f"{partition.topic}-{partition.partition}" for partition in partitions]

    def assigned(_: Consumer, partitions: list[TopicPartition]) -> None:
        nonlocal free_at
        free_at = time.time()
        log("assigned", *names(partitions))

    log("started")
    if stop.wait(warm_up):
        return
    if "group.instance.id" in settings:
        settings["group.instance.id"] += f"-{claim_ordinal(folder)}"
    place = {"bootstrap.servers": os.environ["TIDEGATE_BROKERS"], "group.id": os.environ["TIDEGATE_GROUP"]}
    consumer = Consumer({**settings, **place})
    consumer.subscribe(
        os.environ["TIDEGATE_TOPICS"].split(","),
        on_assign=assigned,
        on_revoke=lambda _, partitions: log("revoked", *names(partitions)),
    )
    while not stop.is_set():
        if (event := consumer.poll(0.5)) is None:
            continue
        if error := event.error():
            raise KafkaException(error)
        sent = event.timestamp()[1] / 1000
        free_at = max(free_at, sent, time.time() - MAX_CATCH_UP) + 1 / speed
        time.sleep(max(free_at - time.time(), 0))
        log("handled", f"{event.topic()}-{event.partition()}", event.offset(), sent)
    consumer.close()


if __name__ == "__main__":
    given = dict(setting.split("=", 1) for setting in sys.argv[4:])
    main(Path(sys.argv[1]), float(sys.argv[2]), float(sys.argv[3]), given)

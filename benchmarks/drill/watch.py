"""Measures the delay from Kafka's offsets, once a second, without taking the daemons' word for it."""

import threading
import time
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import requests

from benchmarks.drill import sender
from benchmarks.drill.system import DAEMONS, GROUPS, HOME, MAX_DELAY, MOVED_TENANT, OFFSHOOT, System
from benchmarks.drill.verdicts import Alert
from tidegate.errors import ServiceError
from tidegate.kafka.access import KafkaAccess
from tidegate.kafka.admin import KafkaAdmin, Partition

CALM_PLAN_AGE = 6.0  # three rounds


class Sample(NamedTuple):
    time: float
    delay: float | None
    """The worst of the virtual clusters'. None while Kafka does not answer."""
    plan_age: float

    @property
    def calm(self) -> bool:
        return self.delay is not None and self.delay <= MAX_DELAY and self.plan_age <= CALM_PLAN_AGE


def age_of(offset: int, ends: Sequence[tuple[int, float]], now: float) -> float:
    """How long ago the event at `offset` was first seen, given a partition's ends with their times."""
    first = bisect_right(ends, offset, key=lambda end: end[0])
    return now - ends[first][1] if first < len(ends) else 0.0


def alerts_in(status: dict[str, Any]) -> Iterator[dict[str, str]]:
    """Those that reach `/metrics` and notifications. A node's own count only once the plan has them."""
    plan = status.get("plan") or {}
    for holder in (status, plan, *plan.get("virtual_clusters", {}).values()):
        yield from holder.get("alerts", ())


class Watch:
    def __init__(self, system: System) -> None:
        self.samples: list[Sample] = []
        self.both_led = 0
        """How often both daemons said at once that they lead."""
        self.alerts: list[Alert] = []
        """Each alert, each time that either daemon showed it."""
        self.sizes: list[int] = []
        """The handlers' sizes in turn. One counts once the plan and Kafka's list of members agree on it."""
        self.reader_of_moved = HOME
        """The group that has come furthest in the topic of the tenant that is moved."""
        self._wanted: int | None = None
        self._system, self._stop = system, threading.Event()
        self._ends: dict[Partition, list[tuple[int, float]]] = {}
        self._admin = KafkaAdmin(KafkaAccess(brokers=system.brokers, timeout=3))
        self._threads = [
            threading.Thread(target=target, daemon=True) for target in (self._sample, self._ask_daemons)
        ]
        for thread in self._threads:
            thread.start()

    @property
    def piped_events(self) -> int:
        topics = {sender.topic_of(tenant) for tenant in GROUPS[HOME]}
        return sum(ends[-1][0] for (topic, _), ends in list(self._ends.items()) if topic in topics)

    def has_handled(self, moment: float) -> bool:
        """Things are calm, a plan has come since that moment, and all that Kafka had by then is handled."""
        last = self.samples[-1] if self.samples else None
        return last is not None and last.calm and last.time - max(last.delay or 0, last.plan_age) > moment

    def close(self) -> None:
        self._stop.set()
        for thread in self._threads:
            thread.join()
        self._admin.close()

    def _sample(self) -> None:
        while not self._stop.wait(1):
            now, delay = time.monotonic(), None
            with suppress(ServiceError):
                delay = self._delay(now)
                self._note_size()
            self.samples.append(Sample(now, delay, now - self._system.witness.last_write))
            self._note(f"delay {delay and round(delay)}, plan age {self.samples[-1].plan_age:.0f}")

    def _delay(self, now: float) -> float | None:
        topics = {name: topic for name, topic in self._admin.topics().items() if name.endswith(".events")}
        spans, commits = self._admin.spans(topics), self._admin.commits([*GROUPS, OFFSHOOT])
        if not spans or len(spans) < sum(len(topic.leaders) for topic in topics.values()):
            return None
        done = {key: max((read.get(key, 0) for read in commits.values()), default=0) for key in spans}
        moved = [key for key in spans if key[0] == sender.topic_of(MOVED_TENANT)]
        home, away = (sum(commits.get(name, {}).get(key, 0) for key in moved) for name in (HOME, OFFSHOOT))
        if home != away:
            self.reader_of_moved = HOME if home > away else OFFSHOOT
        for key, (_, end) in spans.items():
            ends = self._ends.setdefault(key, [(0, now)])
            if end > ends[-1][0]:  # a broker that has just started can give an older one
                ends.append((end, now))
        return max(age_of(done.get(key, 0), ends, now) for key, ends in self._ends.items())

    def _note_size(self) -> None:
        wanted, group = self._wanted, self._admin.groups(["clicks"]).get("clicks")
        if wanted and group and group.members == wanted and self.sizes[-1:] != [wanted]:
            self.sizes.append(wanted)

    def _ask_daemons(self) -> None:
        while not self._stop.wait(1):
            # If the first still leads after the second has said so, the two overlapped.
            first, second = (self._leads(name) for name in DAEMONS)
            self.both_led += first and second and self._leads(DAEMONS[0])
            for name in DAEMONS:
                with suppress(OSError):
                    self._note_status(name, self._get(name, "v1/status").json())

    def _leads(self, daemon: str) -> bool:
        try:
            return "tidegate_leader 1.0" in self._get(daemon, "metrics").text.splitlines()
        except OSError:
            return False

    def _note_status(self, daemon: str, status: dict[str, Any]) -> None:
        now = time.monotonic()
        shown = [Alert(now, alert["code"], alert["text"]) for alert in alerts_in(status)]
        self.alerts += shown
        for alert in shown:
            self._note(f"{daemon} {alert.code}: {alert.text}")
        if daemon == self._system.witness.leader and (plan := status.get("plan")):
            self._wanted = plan["virtual_clusters"]["clicks"]["consumers"]

    def _note(self, line: str) -> None:
        with (self._system.folder / "watch.log").open("a") as file:
            print(time.strftime("%H:%M:%S"), line, file=file)

    def _get(self, daemon: str, path: str) -> requests.Response:
        return requests.get(f"http://{self._system.addresses[daemon]}/{path}", timeout=1)

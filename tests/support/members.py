"""Group members from librdkafka, the client that is not ours."""

from contextlib import ExitStack

from confluent_kafka import Consumer

from tests.support.waiting import wait_for


class Members(ExitStack):
    def __init__(self, site):
        super().__init__()
        self._site, self.all = site, []

    def add(self, topics, **settings):
        """Write `_` for each `.` in a setting's name."""
        usual = {"bootstrap.servers": self._site.brokers, "group.id": self._site.group}
        if settings.get("group_protocol") != "consumer":
            usual["heartbeat.interval.ms"] = 200
        consumer = Consumer(usual | {key.replace("_", "."): value for key, value in settings.items()})
        consumer.subscribe(topics)
        self.all.append(consumer)
        self.callback(consumer.close)
        return consumer

    def poll(self):
        for consumer in self.all:
            consumer.poll(0.02)

    def wait_until(self, condition):
        return wait_for(lambda: self.poll() or condition())

    def held(self):
        """Each member's partitions, by its own account."""
        return sorted(sorted((each.topic, each.partition) for each in own.assignment()) for own in self.all)

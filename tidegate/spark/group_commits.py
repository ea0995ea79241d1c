"""Commits a query's offsets to its consumer group. Spark itself commits none."""

import logging
import threading
from collections.abc import Mapping

from tidegate.errors import ServiceError
from tidegate.kafka.access import KafkaAccess
from tidegate.kafka.admin import KafkaAdmin, Partition
from tidegate.logs import Outage
from tidegate.model.plan import Reason

log = logging.getLogger(__name__)

REPEAT_SECONDS = 10.0  # retries a failure, and keeps an idle group's commits from expiring


class GroupCommits:
    """Commits from a thread of its own. These only show progress, so a failure must not hold up the query."""

    def __init__(self, access: KafkaAccess, group: str) -> None:
        self._admin, self._group = KafkaAdmin(access), group
        self._outage = Outage(log, f"Commits to group {group} work again.")
        self._offsets: Mapping[Partition, int] = {}
        self._committed: Mapping[Partition, int] = {}
        self._wake = threading.Event()
        self._closing = False
        self._thread = threading.Thread(target=self._keep_committing, name="group commits", daemon=True)
        self._thread.start()

    def advance(self, offsets: Mapping[Partition, int]) -> None:
        self._offsets = offsets
        self._wake.set()

    def alerts(self) -> tuple[Reason, ...]:
        problem = self._outage.problem
        return (Reason("commit_failed", f"{problem} The lag shown may be too high."),) if problem else ()

    def close(self) -> None:
        """Make a last commit."""
        self._closing = True
        self._wake.set()
        self._thread.join()

    def _keep_committing(self) -> None:
        last = False
        while not last:
            self._wake.wait(REPEAT_SECONDS)
            self._wake.clear()
            last = self._closing
            try:
                self._commit(self._offsets)
                self._outage.succeeded()
            except ServiceError as error:
                self._outage.failed(error)
        self._admin.close()

    def _commit(self, offsets: Mapping[Partition, int]) -> None:
        due = offsets
        if offsets and offsets == self._committed:
            # A driver that wakes from a freeze must not undo the progress of the one that replaced it.
            current = self._admin.commits([self._group])[self._group]
            due = {key: offset for key, offset in offsets.items() if offset >= current.get(key, 0)}
        if due:
            self._admin.commit(self._group, due)
        self._committed = offsets

"""Becoming a spool's one shipper."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path

from filelock import FileLock, Timeout

from tidegate.common import threads
from tidegate.common.logs import Outage
from tidegate.common.units import say_count
from tidegate.config.connections import AwsSettings
from tidegate.errors import TidegateError
from tidegate.model.plan import Reason
from tidegate.model.reasons import Code
from tidegate.model.reports import RecorderHealth
from tidegate.recorder.spool.book import ForgivingBook
from tidegate.recorder.spool.folder import Spool
from tidegate.recorder.spool.shed import read_shed, reserve_shed
from tidegate.recorder.spool.shipper import Shipper
from tidegate.recorder.spool.survey import health_of
from tidegate.stores.objects.storage import Storage

log = logging.getLogger(__name__)

ELECTION_SECONDS = 0.5  # a process that only tests the lock also holds it for a moment
RETRY_SECONDS = 1.0
HEALTH_SECONDS = 5.0
DRAIN_SECONDS = 10.0
SHED_SHOWN_SECONDS = 600.0


@contextmanager
def shipping(spool: Spool, root: str, aws: AwsSettings) -> Iterator[Shipper | None]:
    """Gives None if another process is the shipper."""
    spool.path.mkdir(parents=True, exist_ok=True)
    with ExitStack() as held:
        try:
            held.enter_context(FileLock(spool.lock, timeout=ELECTION_SECONDS))
        except Timeout:
            yield None
            return
        has_lock = partial(_is_there, spool.lock, spool.lock.stat().st_ino)
        reserve_shed(spool)
        store = {"root": root, **aws.model_dump(exclude={"timeout"})}
        book, storage = held.enter_context(closing(ForgivingBook(spool.book, store))), Storage(aws)
        yield Shipper(spool, book, lambda key, data: storage.put(f"{root}/{key}", data), has_lock=has_lock)


def _is_there(file: Path, inode: int) -> bool:
    try:
        return file.stat().st_ino == inode
    except OSError:
        return False


class NodeShipper:
    """An agent's part: it ships whenever no other process does, and watches the spool either way."""

    def __init__(self, spool: Spool, root: str, aws: AwsSettings) -> None:
        self._spool, self._root, self._aws = spool, root, aws
        self._outage = Outage(log, "The spool works again.")
        self._stop = threading.Event()
        self._shipper: Shipper | None = None
        self.health = RecorderHealth()
        self.alerts: tuple[Reason, ...] = ()

    def start(self) -> None:
        self._shipping = threads.keep_running("shipper", self._ship, self._stop)
        threads.keep_running("spool", self._watch, self._stop)

    def close(self) -> None:
        """Wait for the last uploads, as the node and its disk may be about to go."""
        self._stop.set()
        self._shipping.join(DRAIN_SECONDS)

    def _ship(self) -> None:
        while not self._stop.is_set():
            try:
                with shipping(self._spool, self._root, self._aws) as shipper:
                    self._outage.succeeded()
                    self._shipper = shipper
                    if shipper:
                        shipper.run(self._stop)
                        if self._stop.is_set():
                            shipper.drain(DRAIN_SECONDS)
            except (TidegateError, OSError) as error:
                self._outage.failed(error)
            self._stop.wait(RETRY_SECONDS)

    def _watch(self) -> None:
        while not self._stop.wait(HEALTH_SECONDS):
            shipper, shed = self._shipper, read_shed(self._spool)
            self.health = health_of(
                self._spool, self._outage.problem or (shipper.problem if shipper else None)
            )
            text = (
                f"Its spool has shed {say_count(shed.traces, 'trace')} in all. The last cause: {shed.cause}."
            )
            recent = shed.traces and abs(time.time() - shed.time) < SHED_SHOWN_SECONDS
            self.alerts = (Reason(Code.TRACES_SHED, text, "tidegate files"),) if recent else ()

"""Background threads that cannot die unseen. Every thread of ours is started here.

An error that a thread's own code does not expect is logged. Then it either ends the process, or shows
in `failures`, which each process that reports to the leader turns into an alert.
"""

import logging
import os
import threading
import time
from collections.abc import Callable
from itertools import count

from tidegate.common.back_off import back_off
from tidegate.common.logs import redacted

log = logging.getLogger(__name__)

FIRST_WAIT_SECONDS, MAX_WAIT_SECONDS = 0.5, 30.0
SHOWN_SECONDS = 600.0  # longer than an alert waits before it is sent
EXIT_STATUS = os.EX_SOFTWARE

_failed: dict[str, tuple[float, str]] = {}
listeners: list[Callable[[str], object]] = []
"""Each is told of every failure, and must not raise."""


def start(name: str, work: Callable[[], object]) -> threading.Thread:
    """Do `work` once."""
    return _started(name, lambda: _succeeds(name, work))


def keep_running(
    name: str, loop: Callable[[], object], stop: threading.Event | None = None
) -> threading.Thread:
    """Run `loop` until it returns. After an error it is called again, unless `stop` is set by then."""
    stopped = stop or threading.Event()

    def run() -> None:
        for failures in count(1):
            began = time.monotonic()
            if _succeeds(name, loop):
                return
            lasted = time.monotonic() - began  # a loop that had long been well starts again at once
            if stopped.wait(max(back_off(failures, FIRST_WAIT_SECONDS, MAX_WAIT_SECONDS) - lasted, 0)):
                return

    return _started(name, run)


def start_vital(name: str, work: Callable[[], object]) -> threading.Thread:
    """For work that cannot be taken up again, and without which the process must not go on."""

    def run() -> None:
        if not _succeeds(name, work):
            log.critical("The process ends, as it cannot do without that thread.")
            os._exit(EXIT_STATUS)

    return _started(name, run)


def failures(clock: Callable[[], float] = time.monotonic) -> list[str]:
    """A sentence for each thread of this process that has failed lately."""
    return [text for failed_at, text in list(_failed.values()) if clock() - failed_at < SHOWN_SECONDS]


def forget_failures() -> None:
    _failed.clear()


def _started(name: str, run: Callable[[], object]) -> threading.Thread:
    thread = threading.Thread(target=run, name=name, daemon=True)
    thread.start()
    return thread


def _succeeds(name: str, work: Callable[[], object]) -> bool:
    try:
        work()
    except BaseException as error:  # Python itself says nothing of a thread that calls `sys.exit`
        # Only the kind of error: its text may quote an event or a credential, and alerts go to Consul.
        text = redacted(f"The thread '{name}' failed with {type(error).__name__}.")
        _failed[name] = time.monotonic(), text
        log.exception("%s", text)
        for listener in listeners:
            listener(text)
        return False
    return True


os.register_at_fork(after_in_child=forget_failures)

import signal
from contextlib import contextmanager, suppress

import psutil

from coordinator.sandbox.process import stop
from tests.support.processes import descendants, freeze, gone
from tests.support.waiting import wait_for


class Running:
    """A sandbox server that a test can freeze, kill and start again."""

    def __init__(self, server, warden):
        self.server, self._warden = server, warden

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        self._process = self.server.start(self._warden)
        self._process.wait_until(self.server.ready)

    def kill(self):
        children = self._children()
        self._process.signal(signal.SIGKILL)
        _signal(children, signal.SIGKILL)
        wait_for(lambda: not self._process.alive() and gone(children))
        stop([self._process], self._warden)

    @contextmanager
    def frozen(self):
        freeze(self._process)
        _signal(children := self._children(), signal.SIGSTOP)
        try:
            yield
        finally:
            _signal(children, signal.SIGCONT)
            self._process.signal(signal.SIGCONT)

    def _children(self):
        """PostgreSQL's each have a process group of their own."""
        return descendants(self._process) if self._process.alive() else []


def _signal(processes, number):
    for each in processes:
        with suppress(psutil.NoSuchProcess):
            each.send_signal(number)

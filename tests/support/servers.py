import signal
from contextlib import contextmanager

from coordinator.sandbox.process import stop
from tests.support.processes import freeze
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
        self._process.signal(signal.SIGKILL)
        wait_for(lambda: not self._process.alive())
        stop([self._process], self._warden)

    @contextmanager
    def frozen(self):
        freeze(self._process)
        try:
            yield
        finally:
            self._process.signal(signal.SIGCONT)

"""The process that holds a node's job workers. It is apart so that the agent stays small."""

import logging
import math
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from tidegate.agent.warden import Warden, signal_group
from tidegate.files import replace_text
from tidegate.installation import Installation
from tidegate.model.codec import encode

log = logging.getLogger(__name__)

RESTART_SECONDS = 10.0
STOP_DEADLINE = 10.0


@dataclass(frozen=True, kw_only=True)
class JobOrders:
    node: str
    home: Path
    config_file: Path
    config_text: str


class JobWorkers:
    def __init__(self, installation: Installation, node: str, folder: Path, warden: Warden) -> None:
        config, self._file, self._warden = installation.config, folder / "jobs.json", warden
        self._folder = installation.folder
        self._has_work = bool(
            (config.pipelines or config.recording) and config.jobs.workers and not config.node.spark_worker
        )
        self._process: subprocess.Popen[bytes] | None = None
        self._start_at, self._kill_at = -math.inf, math.inf
        if self._has_work and (file := installation.config_file):
            orders = JobOrders(
                node=node, home=installation.home, config_file=file, config_text=installation.config_text
            )
            replace_text(self._file, encode(orders))

    @property
    def running(self) -> bool:
        return self._process is not None

    def follow(self, wanted: bool, now: float) -> None:
        """One step. It never blocks."""
        if self._process and (status := self._process.poll()) is not None:
            if self._kill_at == math.inf:
                log.warning("The job workers exited with status %d.", status)
                self._start_at = now + RESTART_SECONDS
            self._warden.forget(self._process.pid)
            self._process, self._kill_at = None, math.inf
        if self._process is None:
            if wanted and self._has_work and now >= self._start_at:
                command = [sys.executable, "-P", "-m", "tidegate.jobs", str(self._file)]
                self._process = subprocess.Popen(
                    command, cwd=self._folder, stdin=subprocess.DEVNULL, start_new_session=True
                )
                self._warden.guard(self._process.pid, STOP_DEADLINE)
        elif now >= self._kill_at:
            signal_group(self._process.pid, signal.SIGKILL)
        elif not wanted and self._kill_at == math.inf:
            self._process.terminate()
            self._kill_at = now + STOP_DEADLINE

"""One log format, on standard error, for every tidegate process."""

import logging
import time


def log_to_stderr(level: int = logging.INFO) -> None:
    formatter = logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%SZ")
    formatter.converter = time.gmtime
    handler = logging.StreamHandler()
    handler.setFormatter(formatter)
    logging.basicConfig(level=level, handlers=[handler])
    # These log every retry. Their failures reach the user once, through our own errors.
    for noisy in ("kafka", "apscheduler", "py4j", "alembic", "botocore"):
        logging.getLogger(noisy).addHandler(logging.NullHandler())
        logging.getLogger(noisy).propagate = False


class Outage:
    """Logs a recurring failure when it starts or changes, and when it ends."""

    def __init__(self, log: logging.Logger, recovered: str) -> None:
        self._log, self._recovered = log, recovered
        self.problem: str | None = None

    def failed(self, error: Exception) -> None:
        if str(error) != self.problem:
            self._log.warning("%s", error)
        self.problem = str(error)

    def succeeded(self) -> None:
        if self.problem is not None:
            self._log.info(self._recovered)
        self.problem = None

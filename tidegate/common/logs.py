"""One log format, on standard error, for every tidegate process."""

import logging
import re
import time
from collections import deque
from collections.abc import Callable
from urllib.parse import quote, quote_plus

MIN_CONCEALED = 8  # a shorter text turns up by chance, and the gaps would give it away
FLAPS, FLAPS_WITHIN = 3, 60.0
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_secrets: set[str] = set()


def conceal(secret: str) -> str:
    """Keep this text out of this process's log from now on, and return it."""
    if len(text := secret.strip()) >= MIN_CONCEALED:
        _secrets.update((text, quote(text, safe="", errors="replace"), quote_plus(text, errors="replace")))
    return secret


def concealed() -> list[str]:
    """For a child process of ours that logs too."""
    return list(_secrets)


def redacted(text: str) -> str:
    """Hide the known secrets in text from elsewhere, such as the error of a user's connector."""
    for secret in sorted(_secrets, key=len, reverse=True):
        text = text.replace(secret, "[secret]")
    return text


class _Formatter(logging.Formatter):
    """Escapes control characters and indents further lines, so that logged text cannot forge a record."""

    def format(self, record: logging.LogRecord) -> str:
        text = _CONTROL.sub(lambda found: repr(found[0])[1:-1], redacted(super().format(record)))
        return text.replace("\n", "\n  ")


def log_to_stderr(level: int = logging.INFO) -> None:
    formatter = _Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%SZ")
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

    def __init__(
        self, log: logging.Logger, recovered: str, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._log, self._recovered, self._clock = log, recovered, clock
        self._starts: deque[float] = deque(maxlen=FLAPS)
        self._last_problem = ""
        self.problem: str | None = None

    @property
    def flapping(self) -> str | None:
        """The last problem, while it keeps coming back. A look at `problem` could miss it every time."""
        often = len(self._starts) == FLAPS and self._clock() - self._starts[0] <= FLAPS_WITHIN
        return self._last_problem if often else None

    def failed(self, error: Exception) -> None:
        if self.problem is None:
            self._starts.append(self._clock())
        if str(error) != self.problem:
            self._log.warning("%s", error)
        self.problem = self._last_problem = str(error)

    def succeeded(self) -> None:
        if self.problem is not None:
            self._log.info(self._recovered)
        self.problem = None

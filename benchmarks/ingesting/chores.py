"""Connectors that only wait, or only compute."""

import hashlib
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tidegate.connectors import Connector, Page, Record


class Waiting(Connector):
    every = "3s"

    def fetch(self, position: Any) -> Iterator[Page]:
        time.sleep(1)
        yield Page([Record(self.source.name, b"{}")], (position or 0) + 1)


class Computing(Connector):
    """A fixed amount of work, until the file in its `url` exists."""

    every = "2s"

    def fetch(self, position: Any) -> Iterator[Page]:
        if Path(self.source.url or "").exists():
            return
        hashlib.pbkdf2_hmac("sha256", b"work", b"salt", 1_000_000)
        yield Page([Record(self.source.name, b"{}")], (position or 0) + 1)

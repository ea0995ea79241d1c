"""What a Python handler is called with."""

import json
from dataclasses import dataclass
from datetime import datetime
from typing import Any


@dataclass(frozen=True, slots=True, kw_only=True)
class Event:
    """One Kafka record. Public API."""

    id: str
    """What `tidegate trace` finds it by: its `id_field`, else its key, else `topic:partition:offset`."""
    tenant: str | None
    """None if the topic does not follow the topic template."""
    topic: str
    partition: int
    offset: int
    time: datetime
    key: bytes | None
    value: bytes | None
    headers: tuple[tuple[str, bytes | None], ...] = ()

    def json(self) -> Any:
        """The value parsed as JSON, or None for a tombstone."""
        return None if self.value is None else json.loads(self.value)


def event_id(value: bytes | None, key: bytes | None, position: str, id_field: str | None) -> str:
    if id_field is not None and value is not None and (found := _field(value, id_field)):
        return found
    try:
        return key.decode() if key else position
    except UnicodeDecodeError:
        return position


def _field(value: bytes, path: str) -> str | None:
    try:
        found = json.loads(value, parse_int=str, parse_float=str)  # numbers keep their digits
        for name in path.split("."):
            found = found[name]
        text = found if isinstance(found, str) else json.dumps(found, separators=(",", ":"))
        text.encode()  # a lone surrogate could not be stored or searched for
    except (ValueError, KeyError, TypeError, RecursionError):
        return None
    return None if found is None else text

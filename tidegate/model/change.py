"""What a Python transformation is called with."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal


@dataclass(frozen=True, slots=True, kw_only=True)
class Change:
    """An event in the pipeline, whatever its source's format. Public API."""

    id: str
    tenant: str
    event_name: str
    operation: Literal["upsert", "patch"]
    """A patch holds only the fields that changed. Deletes have no body, and are not transformed."""
    version: str
    """The source's order, as text that sorts. Empty if only arrival orders it."""
    time: datetime
    body: dict[str, Any]
    """A number that a float would round is a `Decimal`."""

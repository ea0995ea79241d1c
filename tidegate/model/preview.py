"""What a replay would do."""

from dataclasses import dataclass

from tidegate.model.balance import Balance


@dataclass(frozen=True, kw_only=True)
class Failure:
    tenant: str
    pipeline: str
    event_name: str
    stage: str
    error_type: str
    events: int
    example: str


@dataclass(frozen=True)
class Preview:
    balance: Balance
    failures: tuple[Failure, ...]
    """The largest groups of those that would be parked again."""

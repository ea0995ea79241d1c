"""A part of the raw lake."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True, kw_only=True)
class LakeRange:
    """By the time at which events were received. What is left out matches all."""

    pipeline: str
    since: float | None = None
    until: float | None = None
    tenants: tuple[str, ...] = ()
    event_names: tuple[str, ...] = ()
    topics: tuple[str, ...] = ()

"""The constants of the sizing rules that are fitted, each with its unit and the range that is searched."""

from dataclasses import dataclass, field


def _fitted(value: float, unit: str, low: float, high: float, off: float | None = None) -> float:
    """`off` is the value that takes the term out of the rules, where there is one."""
    return field(
        default=value, metadata={"unit": unit, "range": (low, high)} | ({} if off is None else {"off": off})
    )


@dataclass(frozen=True, slots=True)
class Tuning:
    held_back: float = _fitted(0.04, "share of the delay", 0.0, 0.3, off=0.0)
    """It is left unused, for all that the projection leaves out."""


TUNING = Tuning()

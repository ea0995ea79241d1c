"""Sharing one budget: minimums first, then by priority, then max-min fair."""

import heapq
from collections.abc import Mapping
from typing import NamedTuple


class Claim(NamedTuple):
    wanted: int
    minimum: int
    priority: int
    current: int = 0
    """Breaks ties, so that a consumer is not passed between equals."""


def share(budget: int, claims: Mapping[str, Claim]) -> dict[str, int]:
    if sum(claim.wanted for claim in claims.values()) <= budget:
        return {name: claim.wanted for name, claim in claims.items()}

    def place_in_line(name: str) -> tuple[bool, int, int, bool, str]:
        claim, held = claims[name], granted[name]
        return held >= claim.minimum, -claim.priority, held, held >= claim.current, name

    granted = dict.fromkeys(claims, 0)
    line = sorted(place_in_line(name) for name, claim in claims.items() if claim.wanted)
    for _ in range(budget):
        name = heapq.heappop(line)[-1]
        granted[name] += 1
        if granted[name] < claims[name].wanted:
            heapq.heappush(line, place_in_line(name))
    return granted

"""How fast one consumer is, learned only while it had work waiting."""

import math
from typing import NamedTuple

from coordinator.sizing.flow import Flow
from coordinator.sizing.offsets import weight

MEMORY = 180.0  # seconds of evidence
THROUGHPUT_MEMORY = 30.0


class SpeedStudy(NamedTuple):
    """Throughput is measured from one commit to the next, so that rare commits do not look like bursts."""

    seconds: float | None = None
    """Since the last round with a commit. None until there has been one since the last disturbance."""
    saturated: bool = False
    """Throughout those seconds."""
    throughput: float | None = None
    """Of the whole group, lately, at its present size."""
    measured: float = 0.0
    evidence: float = 0.0
    spread: float = 0.0
    """How far single measurements stray from the speed, as a share of it."""
    at_least: float = 0.0
    """The most that one consumer has been seen to handle."""
    busy_for: float = 0.0

    def disturbed(self) -> "SpeedStudy":
        return SpeedStudy(evidence=self.evidence, spread=self.spread, at_least=self.at_least)


def study_speed(
    speed: float | None, study: SpeedStudy, flow: Flow, running: int, elapsed: float, *, splits: bool
) -> tuple[float | None, SpeedStudy]:
    if not flow.handling or study.seconds is None:
        waited = 0.0 if flow.handling else None if study.seconds is None else study.seconds + elapsed
        if flow.handling and speed is None and not study.at_least:
            study = study._replace(at_least=_busiest(flow, splits, first=True))
        return speed, study._replace(
            seconds=waited, saturated=flow.saturated and (waited == 0 or study.saturated)
        )

    seconds, saturated = study.seconds + elapsed, study.saturated and flow.saturated
    sample, measured = flow.handling * elapsed / seconds, study.measured + seconds
    throughput = study.throughput or 0.0
    throughput += (sample - throughput) * weight(seconds, THROUGHPUT_MEMORY, measured)
    evidence, spread, at_least = study.evidence, study.spread, study.at_least
    if saturated:
        own = sample / (running if splits else min(running, flow.active))
        evidence = min(evidence + seconds, MEMORY)
        share = min(seconds / evidence, 1.0)
        if speed is not None and share < 1:
            own = min(max(own, speed / 2), speed * 2)  # one round in an outage must not undo what is known
            spread += (abs(own / speed - 1) - spread) * share
        speed = own if speed is None else speed + (own - speed) * share
        at_least = min(at_least, speed)
    elif measured >= THROUGHPUT_MEMORY or speed is None:
        # An idle consumer's throughput is only the arrival rate, so it may raise the speed, never lower it.
        at_least = max(at_least, throughput / running, _busiest(flow, splits))
        spread *= math.exp(-seconds / (10 * MEMORY))
        if speed is not None and throughput / running > speed * (1 + 2 * spread):
            speed = throughput / running
    busy_for = study.busy_for + seconds if saturated else 0.0
    return speed, SpeedStudy(0.0, flow.saturated, throughput, measured, evidence, spread, at_least, busy_for)


def _busiest(flow: Flow, splits: bool, *, first: bool = False) -> float:
    """A partition has one consumer, so that consumer handles at least as much as the partition shows."""
    if splits:
        return 0.0
    if first:  # one commit may cover more time than has been watched
        return max((min(track.mean_handling, track.mean_arriving) for track in flow.tracks), default=0.0)
    return max((track.mean_handling for track in flow.tracks), default=0.0)

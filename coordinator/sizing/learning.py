"""What is learned about a virtual cluster's consumers by watching them."""

from dataclasses import dataclass
from typing import NamedTuple

from coordinator.sizing.flow import Flow
from coordinator.sizing.resizes import Pause, Resizes, add_to_pause, follow_size, pause_after
from coordinator.sizing.speed import SpeedStudy, study_speed
from tidegate.model.reading import Measure, Speed, VirtualClusterReading

LONGEST_PAUSE = 120.0  # seconds; anything longer is an outage, and no lesson


@dataclass(frozen=True, slots=True)
class Learned:
    """Kept in Consul, so that a new leader starts with it."""

    speed: Speed | None = None
    """Offsets a second that one consumer handles while it has work."""
    startup: Measure | None = None
    """Seconds from asking for a consumer until it runs."""
    pause: Measure | None = None
    """Seconds for which a resize stops the whole group."""


class Study(NamedTuple):
    """Measurements under way."""

    resizes: Resizes = Resizes()
    speed: SpeedStudy = SpeedStudy()
    waiting: int = 0
    """At the reading before."""


def learn(
    learned: Learned,
    study: Study,
    seen: VirtualClusterReading,
    flow: Flow,
    size: int,
    now: float,
    elapsed: float,
    *,
    estimate: float | None,
    calm: bool,
) -> tuple[Learned, Study]:
    """While things are not `calm`, as when brokers restart, sizes are followed but nothing is learned."""
    running = size if seen.consumers is None else seen.consumers
    resizes, startup = follow_size(study.resizes, size, running, learned.startup, now, elapsed)
    speed, pause, speed_study = learned.speed, learned.pause, study.speed
    if not calm or flow.handling is None or not running:
        learned = Learned(seen.speed or speed, learned.startup, pause) if calm else learned
        return learned, Study(resizes._replace(pause=None), speed_study.disturbed(), flow.waiting)

    if resizes.pause is not None:
        handled = flow.handling * elapsed
        sizes = (study.resizes.running or 0, running)
        lost = Pause(0.0, LONGEST_PAUSE)
        if estimate:
            lost = add_to_pause(
                resizes.pause, elapsed, handled / estimate, sizes, busy=handled < study.waiting
            )
        working_again = handled > 0 or not study.waiting
        over = working_again and now > resizes.noticed and now - elapsed >= resizes.changed + (pause or 0)
        if over and estimate and lost.least < LONGEST_PAUSE:
            pause = pause_after(pause, lost)
        resizes, speed_study = resizes._replace(pause=None if over else lost), speed_study.disturbed()
    speed, speed_study = study_speed(
        speed, speed_study, flow, running, elapsed, splits=seen.splits_partitions
    )
    return Learned(seen.speed or speed, startup, pause), Study(resizes, speed_study, flow.waiting)

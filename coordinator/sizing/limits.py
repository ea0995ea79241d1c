"""What the user's thresholds and the topics allow."""

import math
import shlex
from dataclasses import dataclass, replace
from statistics import fmean

from coordinator.sizing.flow import Flow
from tidegate.model.fields import MOST_CONSUMERS
from tidegate.model.plan import Reason
from tidegate.model.thresholds import Thresholds
from tidegate.model.units import say_count

PARTITION_ROOM = 2.0  # times the load. Adding partitions remaps keys, so it should be done seldom.


@dataclass(frozen=True, slots=True)
class Proposal:
    consumers: int
    reasons: tuple[Reason, ...]
    alerts: tuple[Reason, ...] = ()

    def moved_to(
        self, consumers: int, code: str, text: str, command: str | None = None, *, alert: bool = False
    ) -> "Proposal":
        reason = Reason(code, text, command)
        return Proposal(consumers, (*self.reasons, reason), (*self.alerts, reason) if alert else self.alerts)

    def with_alerts(self, *alerts: Reason) -> "Proposal":
        return replace(self, alerts=(*self.alerts, *alerts)) if alerts else self


def most_consumers(thresholds: Thresholds) -> int:
    return MOST_CONSUMERS if thresholds.max_consumers is None else thresholds.max_consumers


def minimum(thresholds: Thresholds, now: float, lead: float) -> int:
    """`min_consumers`, or a scheduled minimum that is in force before more could start."""
    scheduled = (each.min_consumers for each in thresholds.schedule if each.overlaps(now, now + lead))
    return min(max(thresholds.min_consumers, max(scheduled, default=0)), most_consumers(thresholds))


def within_partitions(proposal: Proposal, flow: Flow, speed: float | None) -> Proposal:
    """It is an alert only where the load itself, not a passing backlog or headroom, needs more."""
    partitions = flow.partitions
    if proposal.consumers <= partitions:
        return proposal
    work = (flow.arriving or 0.0) / (speed or math.inf)
    text = (
        f"{proposal.consumers} are wanted, for a load of {work:.1f}, but a partition has only one consumer "
        f"and there {'is' if partitions == 1 else 'are'} {say_count(partitions, 'partition')}."
    )
    if work <= partitions or not speed:
        return proposal.moved_to(partitions, "too_few_partitions", text)
    topic, count = _most_crowded(flow, speed)
    text += f" Give {topic} {count} partitions."
    command = f"kafka-topics.sh --alter --topic {shlex.quote(topic)} --partitions {count}"
    return proposal.moved_to(partitions, "too_few_partitions", text, command, alert=True)


def _most_crowded(flow: Flow, speed: float) -> tuple[str, int]:
    """The topic with the most load on each partition, and the partitions that it should have."""
    rates: dict[str, list[float]] = {}
    for track in flow.tracks:
        rates.setdefault(track.seen.topic, []).append(max(track.arriving, track.mean_arriving))
    topic = max(rates, key=lambda name: fmean(rates[name]))
    return topic, max(math.ceil(sum(rates[topic]) / speed * PARTITION_ROOM), len(rates[topic]) + 1)


def within_thresholds(
    name: str, proposal: Proposal, thresholds: Thresholds, least: int, *, short: bool
) -> Proposal:
    most = most_consumers(thresholds)
    if proposal.consumers < least:
        if least > thresholds.min_consumers:
            return proposal.moved_to(least, "scheduled_minimum", f"The schedule raises that to {least}.")
        return proposal.moved_to(least, "min_consumers", f"min_consumers raises that to {least}.")
    if proposal.consumers > most:
        text = f"{proposal.consumers} are wanted, but max_consumers allows {most}."
        command = f"tidegate config set {name}.max_consumers={min(proposal.consumers, MOST_CONSUMERS)}"
        return proposal.moved_to(most, "max_consumers", text, command, alert=short)
    return proposal

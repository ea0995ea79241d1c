"""What the user's thresholds and the topics allow."""

import math
from dataclasses import dataclass, replace

from tidegate.model.plan import Reason
from tidegate.model.thresholds import MOST_CONSUMERS, Thresholds
from tidegate.model.units import say_count, write_share


@dataclass(frozen=True, slots=True)
class Proposal:
    consumers: int
    reasons: tuple[Reason, ...]
    alerts: tuple[Reason, ...] = ()

    def moved_to(self, consumers: int, code: str, text: str, *, alert: bool = False) -> "Proposal":
        reason = Reason(code, text)
        return Proposal(consumers, (*self.reasons, reason), (*self.alerts, reason) if alert else self.alerts)

    def with_alerts(self, *alerts: Reason) -> "Proposal":
        return replace(self, alerts=(*self.alerts, *alerts))


def with_headroom(proposal: Proposal, headroom: float) -> Proposal:
    padded = math.ceil(proposal.consumers * (1 + headroom) - 1e-9)
    if padded == proposal.consumers:
        return proposal
    return proposal.moved_to(padded, "headroom", f"{write_share(headroom)} headroom makes that {padded}.")


def without_headroom(size: int, headroom: float) -> int:
    """The most that the rules can have found, for a size that has headroom in it."""
    return max(math.floor(size / (1 + headroom) + 1e-9), min(size, 1))


def within_partitions(proposal: Proposal, partitions: int, needed: int) -> Proposal:
    """`needed` is the size before headroom. Only a shortfall against that is worth an alert."""
    if proposal.consumers <= partitions:
        return proposal
    text = (
        f"{proposal.consumers} are wanted, but a partition has only one consumer and there "
        f"{'is' if partitions == 1 else 'are'} {say_count(partitions, 'partition')}."
    )
    return proposal.moved_to(partitions, "too_few_partitions", text, alert=needed > partitions)


def within_thresholds(proposal: Proposal, thresholds: Thresholds, *, falling_behind: bool) -> Proposal:
    least = thresholds.min_consumers
    most = MOST_CONSUMERS if thresholds.max_consumers is None else thresholds.max_consumers
    if proposal.consumers < least:
        return proposal.moved_to(least, "min_consumers", f"min_consumers raises that to {least}.")
    if proposal.consumers > most:
        text = f"{proposal.consumers} are wanted, but max_consumers allows {most}."
        return proposal.moved_to(most, "max_consumers", text, alert=falling_behind)
    return proposal

"""Alerts that follow from the offsets alone."""

from collections.abc import Iterator, Sequence

from coordinator.sizing.flow import Demand, Flow
from coordinator.sizing.offsets import Track
from tidegate.model.plan import Reason
from tidegate.model.units import say_count, say_duration, say_number


def happenings(flow: Flow) -> Iterator[Reason]:
    """What shows in one reading only, and so must be remembered for a while."""
    if lost := [track for track in flow.tracks if track.lost]:
        count = say_count(sum(track.lost for track in lost), "offset")
        yield Reason("data_lost", f"Retention removed {count} of {_named(lost)} before they were read.")
    if rewound := [track for track in flow.tracks if track.rewound]:
        count = say_count(sum(track.rewound for track in rewound), "offset")
        yield Reason(
            "rewound", f"The group went back by {count} on {_named(rewound)}. They count as backlog."
        )


def conditions(flow: Flow, demand: Demand, speed: float | None) -> Iterator[Reason]:
    if flow.unreadable:
        named = ", ".join(f"{seen.topic}:{seen.partition}" for seen in flow.unreadable[:3])
        yield Reason(
            "unreadable_partition", f"{say_count(len(flow.unreadable), 'partition')} cannot be read: {named}."
        )
    if not flow.partitions:
        yield Reason("no_topics", "No topic matches. Check its tenants, topic_pattern and group.")
    if demand.hot:
        rate = say_number(max(track.mean_arriving for track in demand.hot))
        yield Reason(
            "hot_partition",
            f"{_named(demand.hot)} takes {rate} events/s, and one consumer handles {say_number(speed or 0)}. "
            "More consumers cannot help it. Spread its keys over more partitions.",
            f"kafka-topics.sh --describe --topic {demand.hot[0].seen.topic}",
        )
    if demand.stuck:
        worst = max(demand.stuck, key=lambda track: track.stalled)
        yield Reason(
            "stuck_partition",
            f"{_named(demand.stuck)} has had no commit for {say_duration(worst.stalled)}, while the others "
            "move. More consumers cannot help it. Look at the event that is next.",
            f"tidegate trace {worst.seen.topic}:{worst.seen.partition}:{worst.position}",
        )
    at_risk = [
        (left, track) for track in flow.tracks if track.waiting and (left := _time_left(track)) is not None
    ]
    if at_risk:
        left, track = min(at_risk, key=lambda pair: pair[0])
        text = f"Retention will remove unread events of {track.name} in {say_duration(left)}. Lengthen it."
        yield Reason("retention_risk", text)


def late(flow: Flow, delay: float, max_delay: float, catch_up: float | None) -> Reason:
    waited = f"{say_duration(delay)} of the {say_duration(max_delay)} allowed"
    text = f"The oldest event, in {flow.oldest.name}, has waited {waited}."
    by_tenant: dict[str, float] = {}
    for track in flow.tracks:
        tenant = track.seen.tenant or track.seen.topic
        by_tenant[tenant] = by_tenant.get(tenant, 0.0) + track.mean_arriving
    if len(by_tenant) > 1 and (total := sum(by_tenant.values())):
        busiest = max(by_tenant, key=by_tenant.__getitem__)
        text += f" {busiest} sends {by_tenant[busiest] / total:.0%} of the load."
    outlook = (
        "It is not catching up." if catch_up is None else f"It will catch up in {say_duration(catch_up)}."
    )
    return Reason("late", f"{text} {outlook}")


def _time_left(track: Track) -> float | None:
    """Until retention reaches the commit, if that comes before the consumers have caught up."""
    closing = track.mean_expiring - track.mean_handling
    if closing > 0 and track.seen.start is not None:
        left = (track.position - track.seen.start) / closing
        gaining = track.mean_handling - track.mean_arriving
        # Retention removes whole segments, so the start's pace says little about a small backlog.
        if track.waiting * 10 >= track.end - track.seen.start and (
            gaining <= 0 or left < track.waiting / gaining
        ):
            return left
    retention, delay = track.seen.retention, track.delay or 0.0
    if retention and delay > retention / 2 and track.mean_handling <= track.mean_arriving:
        return max(retention - delay, 0.0)
    return None


def _named(tracks: Sequence[Track]) -> str:
    return tracks[0].name + (f" and {len(tracks) - 1} more" if len(tracks) > 1 else "")

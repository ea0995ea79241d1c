"""A virtual cluster's size, in sentences."""

from collections.abc import Sequence

from coordinator.views.text import printable
from tidegate.model.plan import Plan, Reason, VirtualClusterPlan
from tidegate.model.units import say_count, say_duration


def explain(name: str, plan: Plan, other_alerts: Sequence[Reason], now: float) -> list[str]:
    own = plan.virtual_clusters[name]
    running = "an unknown number" if own.running is None else own.running
    wants = "would need" if own.observe_only else "is to have"
    sentences = [f"{name} {wants} {say_count(own.consumers, 'consumer')}, and has {running} running."]
    if own.observe_only:
        sentences.append("It is only observed, so nothing is started or stopped.")
    sentences += [*_backlog(own), *(reason.text for reason in own.reasons)]
    if own.startup is not None:
        pause = "" if own.pause is None else f", and a resize stops the group for {say_duration(own.pause)}"
        sentences.append(f"A consumer takes {say_duration(own.startup)} to start{pause}.")
    if resize := own.last_resize:
        change = f"from {resize.before} to {resize.after}, {say_duration(max(now - resize.time, 0))} ago"
        sentences.append(
            f"The last change was {change}: {' '.join(reason.text for reason in resize.reasons)}"
        )
    sentences += [f"Alert {alert.code}: {alert.text}" for alert in (*own.alerts, *plan.alerts, *other_alerts)]
    commands = dict.fromkeys(
        each.command for each in (*own.alerts, *own.reasons, *plan.alerts) if each.command
    )
    sentences += [f"Next: {command}" for command in commands]
    return list(map(printable, sentences))


def _backlog(own: VirtualClusterPlan) -> list[str]:
    if own.lag is None:
        return []
    if own.lag == 0:
        return [f"Nothing is waiting. An event may wait {say_duration(own.max_delay)}."]
    age = "for an unknown time" if own.delay is None else f"for {say_duration(own.delay)}"
    allowed = say_duration(own.max_delay)
    return [f"The lag is {own.lag:,}. The oldest event has waited {age}, and may wait {allowed}."]

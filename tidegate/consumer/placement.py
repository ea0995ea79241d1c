"""The rule that assigns by load, applied to a group's members and their subscriptions."""

from collections import Counter
from collections.abc import Mapping

from tidegate.consumer.backlog import Partition
from tidegate.model.assignment import assign_by_load

Subscriptions = Mapping[str, frozenset[str]]
"""Each member's topics."""


def place(
    loads: Mapping[Partition, float], owners: Mapping[Partition, str], subscriptions: Subscriptions
) -> dict[Partition, str]:
    """Each partition's member. Some member must subscribe to each partition's topic."""
    members, partitions = sorted(subscriptions), sorted(loads)
    numbers: dict[str | None, int] = {member: number for number, member in enumerate(members)}
    chosen = assign_by_load(
        [loads[partition] for partition in partitions],
        [numbers.get(owners.get(partition)) for partition in partitions],
        len(members),
    )
    # Subscriptions differ only while a change of topics reaches the members. So plan for when they
    # agree, and find a place meanwhile for what a member cannot take yet.
    plan = {
        partition: members[number]
        for partition, number in zip(partitions, chosen, strict=True)
        if partition[0] in subscriptions[members[number]]
    }
    totals, counts = member_loads(loads, plan), Counter(plan.values())
    for partition in sorted(loads.keys() - plan.keys(), key=lambda left: (-loads[left], left)):
        able = [member for member in members if partition[0] in subscriptions[member]]
        if (member := owners.get(partition)) is None or member not in able:
            member = min(
                able, key=lambda name: (totals.get(name, 0) if loads[partition] else 0, counts[name])
            )
        plan[partition] = member
        totals[member] = totals.get(member, 0) + loads[partition]
        counts[member] += 1
    return plan


def member_loads(loads: Mapping[Partition, float], owners: Mapping[Partition, str]) -> dict[str, float]:
    totals: dict[str, float] = {}
    for partition, member in owners.items():
        totals[member] = totals.get(member, 0) + loads[partition]
    return totals

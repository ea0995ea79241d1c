"""Reads each virtual cluster's offsets from Kafka, in a few requests however many partitions there are."""

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple, TypeVar

from kafka import OffsetAndMetadata

from metrics.topic_selection import selection
from tidegate.common.units import say_count
from tidegate.config.schema import Config
from tidegate.config.topics import tenant_of
from tidegate.errors import RefusedError, ServiceError
from tidegate.kafka.admin import KafkaAdmin, Partition, Topic
from tidegate.kafka.groups import CONSUMER_PROTOCOLS, Group
from tidegate.model.late_count import late_count_in
from tidegate.model.plan import Roster, offshoots_in
from tidegate.model.reading import GroupLag, PartitionReading

T = TypeVar("T")


class RegionLag(NamedTuple):
    groups: dict[str, GroupLag]
    newcomers: dict[str, str | None]
    """The unserved tenants, each with the virtual cluster whose group has commits for it, if any."""


def read_lag(admin: KafkaAdmin, config: Config, rosters: Mapping[str, Roster] | None = None) -> RegionLag:
    """Raises a `ServiceError` only if nothing at all can be read."""
    everything = config.with_offshoots(offshoots_in(rosters or {}))
    groups = {name: everything.group_of(name) for name in everything.virtual_clusters}
    topics = admin.topics()
    # Commits are read before ends, so that a commit is never ahead of its end.
    commits, problems = _read_groups(admin.commits_with_metadata, groups.values())
    described, _ = _read_groups(admin.groups, commits)
    left_out = {
        group: why
        for group, state in described.items()
        if (why := _why_left_out(state, bool(commits[group])))
    }
    selected, undecided, slow_patterns = selection(config, topics, rosters)
    for name, group in groups.items():
        if name not in selected and group in commits:
            selected[name] = sorted(_topics_in_use(described.get(group), commits[group]) & topics.keys())
    spans = admin.spans({topic: topics[topic] for chosen in selected.values() for topic in chosen})
    # These are read after the ends, so only an open transaction can make one lower than its end.
    stable_ends = admin.stable_ends(topics, _partitions_with_lag(groups, selected, topics, commits, spans))
    tenants = {topic: tenant_of(topic, config.topic_template) for topic in topics}

    def partition(key: Partition, group: str, holders: Mapping[Partition, str]) -> PartitionReading:
        start, end = spans.get(key, (None, None))
        stable_end, commit = stable_ends.get(key), commits[group].get(key)
        return PartitionReading(
            *key,
            start,
            commit.offset if commit else None,
            end,
            tenants[key[0]],
            member=holders.get(key),
            stable_end=stable_end if stable_end is not None and stable_end < (end or 0) else None,
            late_count=late_count_in(commit.metadata) if commit else None,
        )

    lags = {}
    for name, group in groups.items():
        chosen, state = tuple(selected[name]) if name in selected else None, described.get(group, Group())
        if chosen is None or group not in commits:
            lags[name] = GroupLag(
                topics=chosen, problem=f"Group {group}: {problems.get(group, 'no answer.')}"
            )
        elif group in left_out:
            problem = f"Group {group} is left out: {left_out[group]}"
            lags[name] = GroupLag(topics=chosen, problem=problem, protocol=state.protocol, left_out=True)
        else:
            keys = [(topic, number) for topic in chosen for number in sorted(topics[topic].leaders)]
            lags[name] = GroupLag(
                state.members,
                chosen,
                tuple(partition(key, group, state.holders) for key in keys),
                under_replicated=any(topics[topic].under_replicated for topic in chosen),
                protocol=state.protocol,
                assignor=state.assignor,
                static_members=state.static_members,
            )
    for name, why in slow_patterns.items():
        text = f"{why} So {say_count(len(undecided[name]), 'topic')} may or may not be its own."
        lag = (
            lags[name] if selected[name] else replace(lags[name], topics=None, partitions=None, problem=text)
        )
        lags[name] = replace(lag, undecided=tuple(undecided[name]), slow_pattern=text)
    open_homes = [name for name, settings in config.virtual_clusters.items() if settings.accepts_new_tenants]
    if not open_homes or problems:  # a group that cannot be read may be a newcomer's home already
        return RegionLag(lags, {})
    served = {
        tenants[topic]
        for name, names in (*selected.items(), *undecided.items())
        if _consumes(everything, name)
        for topic in names
    }
    earlier = {tenants.get(topic): name for name in open_homes for topic, _ in commits[groups[name]]}
    return RegionLag(
        lags, {tenant: earlier.get(tenant) for tenant in tenants.values() if tenant and tenant not in served}
    )


def _why_left_out(group: Group, has_commits: bool) -> str | None:
    """Why a group is not measured. It never commits, so all that is in its topics would look like lag."""
    if group.protocol is None or group.protocol in CONSUMER_PROTOCOLS or has_commits:
        return None
    if group.protocol == "share":
        return "it is a share group, which acknowledges single records and commits no offsets."
    if group.protocol == "connect":
        return "it only coordinates Kafka Connect's workers. A sink connector's own group is connect-NAME."
    return f"its members speak the protocol {group.protocol[:50]!r}, and it has no commits."


def _partitions_with_lag(
    groups: Mapping[str, str],
    selected: Mapping[str, list[str]],
    topics: Mapping[str, Topic],
    commits: Mapping[str, Mapping[Partition, OffsetAndMetadata]],
    spans: Mapping[Partition, tuple[int, int]],
) -> set[Partition]:
    """The partitions that some group has not read to the end. An open transaction affects no others."""
    return {
        key
        for name, group in groups.items()
        if group in commits
        for topic in selected[name]
        for number in topics[topic].leaders
        if (span := spans.get(key := (topic, number)))
        and (commit.offset if (commit := commits[group].get(key)) else span[0]) < span[1]
    }


def _consumes(config: Config, name: str) -> bool:
    """Whether it serves its tenants. A topic pattern that is only watched does not."""
    settings = config.virtual_clusters[name]
    return settings.consumer is not None or settings.topic_pattern is None or settings.accepts_new_tenants


def _topics_in_use(group: Group | None, commits: Collection[Partition]) -> frozenset[str]:
    """Commits outlive a subscription, so they count only while no member says what it reads."""
    return group.topics if group and group.topics else frozenset(topic for topic, _ in commits)


def _read_groups(
    read: Callable[[Collection[str]], dict[str, T]], groups: Collection[str]
) -> tuple[dict[str, T], dict[str, str]]:
    """One group's error fails the whole request, so after an error the groups are read one by one."""
    if not groups:
        return {}, {}
    with suppress(RefusedError):
        return read(groups), {}
    found: dict[str, T] = {}
    problems = {}
    for group in groups:
        try:
            found |= read([group])
        except RefusedError as error:
            problems[group] = str(error)
        except ServiceError as error:  # waiting this long for each of the rest would stall the round
            return found, dict.fromkeys(set(groups) - set(found), str(error)) | problems
    return found, problems

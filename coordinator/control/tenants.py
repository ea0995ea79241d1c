"""A round's part in placing and moving tenants. Pure."""

import shlex
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace

from coordinator.control.readings import KafkaSnapshot
from coordinator.control.sizing.memory import Memory
from coordinator.control.tenancy.moves import Region, review, waiting
from coordinator.control.tenancy.noisy_neighbours import Group
from coordinator.control.tenancy.room import Room, Shortage
from coordinator.control.tenancy.rosters import kinds_in, with_newcomers
from tidegate.config.schema import Config
from tidegate.config.topics import tenant_of
from tidegate.model.overrides import Overrides
from tidegate.model.plan import Plan, Reason, Roster, moves_under_way, paused_among
from tidegate.model.reasons import Code

EMPTYING = 90.0  # seconds; Kafka takes up to a session's time-out to drop a member that was killed


def still_with_room(rosters: Mapping[str, Roster], room: Room) -> dict[str, Roster]:
    """Look again just before the stop, a round after it was decided. `room.plan` is the plan in force."""
    placed = {name for node in room.plan.nodes.values() for name in node.virtual_clusters}
    checked = dict(rosters)
    for home, move in moves_under_way(rosters).items():
        if placed & {move.source, move.target} and (shortage := room.shortage({home: move})):
            checked[home] = replace(rosters[home], move=waiting(move, shortage.text))
    return checked


def room_awaited(room: Room) -> Shortage:
    """What pools should add, for the moves that wait."""
    processes, executors = Counter[str](), 0
    for home, roster in room.plan.rosters.items():
        if roster.move and roster.move.obstacle and (shortage := room.shortage({home: roster.move})):
            processes.update(shortage.processes)
            executors += shortage.executors
    return Shortage("", processes, executors)


def with_tenancy(
    config: Config,
    room: Room,
    lags: KafkaSnapshot,
    in_force: Plan | None,
    memories: Mapping[str, Memory],
    *,
    settling: bool,
) -> Plan:
    """`config` is the file's, without offshoots. `room.plan` has this round's sizes and places."""
    plan, thresholds = room.plan, room.thresholds
    sizes, configured = dict(plan.virtual_clusters), config.virtual_clusters
    earlier = in_force.tenants if in_force else {}
    tenants = {name: served for name, served in earlier.items() if name in sizes}
    for name, lag in lags.groups.items():
        if lag.topics is not None:
            named = (tenant_of(topic, config.topic_template) for topic in lag.topics)
            tenants[name] = tuple(sorted({tenant for tenant in named if tenant}))
    paused = paused_among(sizes, plan.overrides, plan.rosters)
    frozen = frozenset(
        name
        for name, planned in sizes.items()
        if planned.lag is None or memories[name].is_unsettled(plan.time) or name in paused
    )
    deadlines = [
        settings.consumer.stop_deadline
        for settings in configured.values()
        if settings.consumer and settings.movable
    ]
    region = Region(
        now=plan.time,
        interval=config.daemon.interval,
        groups={
            name: Group(planned, memories[name], thresholds.virtual_clusters[name])
            for name, planned in sizes.items()
        },
        tenants=tenants,
        kinds={name: kind for name, kind in kinds_in(config).items() if not sizes[name].observe_only},
        frozen=frozen,
        pins=Overrides(plan.overrides).of("move"),
        time_limit=max(deadlines, default=0.0) + EMPTYING + 3 * config.daemon.interval,
        room=room,
        settling=settling,
    )
    rosters = review(plan.rosters, list(configured), region)
    open_homes = [
        name for name, settings in configured.items() if settings.accepts_new_tenants and name not in frozen
    ]
    rosters = with_newcomers(rosters, lags.newcomers, open_homes, sizes, tenants)
    for home, roster in rosters.items():
        if alerts := tuple(_alerts(roster, can_move=home in region.kinds)):
            sizes[home] = replace(sizes[home], alerts=(*sizes[home].alerts, *alerts))
    return replace(plan, virtual_clusters=sizes, rosters=rosters, tenants=tenants)


def _alerts(roster: Roster, *, can_move: bool) -> Iterator[Reason]:
    if roster.failure:
        yield roster.failure
    if (move := roster.move) is None:
        return
    if move.goes_back:
        yield replace(move.reason, text=f"{move.reason.text} It is to go back to {move.target}.")
    if move.obstacle:
        text = f"{move.tenant} waits to move from {move.source} to {move.target}. {move.obstacle}"
        yield Reason(Code.MOVE_WAITS, text)
    if move.stage == "proposed":
        command = f"tidegate move {shlex.quote(move.tenant)}" if can_move else None
        yield Reason(Code.MOVE_PROPOSED, f"{move.reason.text} Give it a virtual cluster of its own.", command)

"""The plan in Consul: a summary, and a key for each node, pool and virtual cluster."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

from tidegate.common.codec import Time, decode_if_sound, encode
from tidegate.model.overrides import Override
from tidegate.model.plan import (
    JobPlan,
    NodePlan,
    Plan,
    PoolPlan,
    Reason,
    Roster,
    VirtualClusterPlan,
    WorkerPoolPlan,
)
from tidegate.stores.consul import keys
from tidegate.stores.consul.client import Consul, Operation, in_parts

T = TypeVar("T")
MAX_ALERTS = 100
_SUMMARY = f"{keys.PLAN}/{keys.SUMMARY}"


@dataclass(frozen=True)
class _Summary:
    version: int
    time: Time
    interval: float
    region: str | None = None
    overrides: tuple[Override, ...] = ()
    alerts: tuple[Reason, ...] = ()
    lost_nodes: dict[str, Time] = field(default_factory=dict)


@dataclass(frozen=True)
class _Tenants:
    names: tuple[str, ...]


@dataclass(frozen=True)
class StoredPlan:
    plan: Plan | None
    interval: float | None
    """The time between the writer's rounds, which says when the plan has gone stale."""
    region: str | None
    values: dict[str, bytes]
    index: int = 0
    """The summary's, or 0 if there is none."""


def stored_values(plan: Plan, interval: float, region: str | None) -> dict[str, bytes]:
    """The keys in write order. A node's plan must never be ahead of the state that a successor reads."""
    folders: dict[str, Mapping[str, object]] = {
        keys.ROSTERS: plan.rosters,
        keys.POOL_PLANS: plan.pools,
        keys.WORKER_POOL_PLANS: plan.worker_pools,
        keys.JOB_PLANS: plan.jobs,
        keys.NODE_PLANS: plan.nodes,
        keys.VIRTUAL_CLUSTER_PLANS: plan.virtual_clusters,
        keys.TENANTS: {name: _Tenants(tenants) for name, tenants in plan.tenants.items()},
    }
    parts = {f"{folder}/{name}": part for folder, inside in folders.items() for name, part in inside.items()}
    parts[keys.SUMMARY] = _Summary(
        plan.version, plan.time, interval, region, plan.overrides, plan.alerts[:MAX_ALERTS], plan.lost_nodes
    )
    return {key: encode(part).encode() for key, part in parts.items()}


class PlanStore:
    def __init__(self, consul: Consul) -> None:
        self._consul = consul

    def read(self, known: StoredPlan | None = None) -> StoredPlan:
        """Returns the very plan of `known` if Consul's values have not changed."""
        entries = self._consul.under(keys.PLAN)
        values = {key: entry.value for key, entry in entries.items()}
        index = entries[keys.SUMMARY].index if keys.SUMMARY in entries else 0
        if known and known.values == values:
            return replace(known, index=index)
        summary = self._decode(_Summary, keys.SUMMARY, values)
        rosters = self._folder(Roster, keys.ROSTERS, values)
        if summary is None:  # the first plan was cut short, or is damaged. Its rosters are still valid.
            return StoredPlan(Plan(time=0, rosters=rosters) if rosters else None, None, None, values, index)
        plan = Plan(
            version=summary.version,
            time=summary.time,
            virtual_clusters=self._folder(VirtualClusterPlan, keys.VIRTUAL_CLUSTER_PLANS, values),
            nodes=self._folder(NodePlan, keys.NODE_PLANS, values),
            lost_nodes=summary.lost_nodes,
            pools=self._folder(PoolPlan, keys.POOL_PLANS, values),
            worker_pools=self._folder(WorkerPoolPlan, keys.WORKER_POOL_PLANS, values),
            jobs=self._folder(JobPlan, keys.JOB_PLANS, values),
            rosters=rosters,
            tenants={
                name: tenants.names for name, tenants in self._folder(_Tenants, keys.TENANTS, values).items()
            },
            overrides=summary.overrides,
            alerts=summary.alerts,
        )
        return StoredPlan(plan, summary.interval, summary.region, values, index)

    def publish(
        self, new: StoredPlan, over: StoredPlan, guard: Operation, also: Sequence[Operation] = ()
    ) -> StoredPlan | None:
        """Write the keys that differ from `over`. None if the guard failed, or `over` is no longer there.

        Each transaction advances the summary's index. So one that timed out cannot land after a later one.
        """
        consul, index = self._consul, over.index
        if new.values == over.values and not also:
            return replace(new, index=index) if consul.transact([guard]) else None
        operations = [
            consul.set(f"{keys.PLAN}/{key}", value.decode())
            for key, value in new.values.items()
            if over.values.get(key) != value and key != keys.SUMMARY
        ]
        operations += [consul.delete(f"{keys.PLAN}/{key}") for key in over.values.keys() - new.values.keys()]
        before, after = (plan.values.get(keys.SUMMARY, b"").decode(errors="replace") for plan in (over, new))
        largest = consul.set(_SUMMARY, max(before, after, key=len))
        parts = in_parts([*operations, *also], beside=[guard, largest]) or [[]]
        for part in parts:
            if part is parts[-1]:
                check = consul.advance(_SUMMARY, after, index)
            else:
                check = consul.advance(_SUMMARY, before, index) if index else consul.check_absent(_SUMMARY)
            if (indexes := consul.transact_for_indexes([guard, *part, check])) is None:
                return None
            index = indexes.get(_SUMMARY, 0)
        return replace(new, index=index)

    def _folder(self, kind: type[T], folder: str, values: Mapping[str, bytes]) -> dict[str, T]:
        inside = {key.removeprefix(f"{folder}/"): key for key in values if key.startswith(f"{folder}/")}
        decoded = {name: self._decode(kind, key, values) for name, key in inside.items()}
        return {name: value for name, value in decoded.items() if value is not None}

    def _decode(self, kind: type[T], key: str, values: Mapping[str, bytes]) -> T | None:
        source = f"Consul key {self._consul.path(keys.PLAN)}/{key}"
        return decode_if_sound(kind, values[key], source) if key in values else None

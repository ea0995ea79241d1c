"""The plan in Consul: a summary, one key for each node, and two for each virtual cluster."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TypeVar

from coordinator.sizing.learning import Learned
from coordinator.sizing.memory import Memory
from tidegate.errors import FormatError, LaterFormatError
from tidegate.model.codec import Time, decode, encode
from tidegate.model.plan import NodePlan, Plan, Reason, VirtualClusterPlan
from tidegate.stores import keys
from tidegate.stores.consul import Consul, Operation

T = TypeVar("T")


@dataclass(frozen=True)
class _Summary:
    version: int
    time: Time
    interval: float
    alerts: tuple[Reason, ...] = ()


@dataclass(frozen=True)
class StoredPlan:
    plan: Plan | None
    interval: float | None
    """The time between the writer's rounds, which says when the plan has gone stale."""
    learned: dict[str, Learned]
    values: dict[str, bytes]

    def memories(self) -> dict[str, Memory]:
        """Where a new leader, or `plan`, picks up."""
        plans = self.plan.virtual_clusters if self.plan else {}
        return {
            name: Memory(
                learned=self.learned.get(name, Learned()), wanted=own.consumers, last_resize=own.last_resize
            )
            for name, own in plans.items()
        }


class PlanStore:
    def __init__(self, consul: Consul) -> None:
        self._consul = consul

    def read(self) -> StoredPlan:
        values = {key: entry.value for key, entry in self._consul.under(keys.PLAN).items()}
        summary = self._decode(_Summary, keys.SUMMARY, values)
        learned = self._folder(Learned, keys.LEARNED, values)
        if summary is None:
            return StoredPlan(None, None, learned, values)
        plan = Plan(
            version=summary.version,
            time=summary.time,
            virtual_clusters=self._folder(VirtualClusterPlan, keys.VIRTUAL_CLUSTER_PLANS, values),
            nodes=self._folder(NodePlan, keys.NODE_PLANS, values),
            alerts=summary.alerts,
        )
        return StoredPlan(plan, summary.interval, learned, values)

    def publish(
        self, plan: Plan, memories: Mapping[str, Memory], interval: float, over: StoredPlan, guard: Operation
    ) -> StoredPlan | None:
        """Write the keys that differ from `over`. None means that the guard failed."""
        learned = {name: memory.learned for name, memory in memories.items()}
        parts: dict[str, object] = {
            **{f"{keys.NODE_PLANS}/{node}": own for node, own in plan.nodes.items()},
            **{f"{keys.VIRTUAL_CLUSTER_PLANS}/{name}": own for name, own in plan.virtual_clusters.items()},
            **{f"{keys.LEARNED}/{name}": own for name, own in learned.items()},
            keys.SUMMARY: _Summary(plan.version, plan.time, interval, plan.alerts),
        }
        values = {key: encode(part).encode() for key, part in parts.items()}
        operations = [self._consul.delete(f"{keys.PLAN}/{key}") for key in over.values.keys() - values.keys()]
        operations += [
            self._consul.set(f"{keys.PLAN}/{key}", value.decode())
            for key, value in values.items()
            if over.values.get(key) != value
        ]
        if not self._consul.transact_in_parts(guard, operations or [guard]):
            return None
        return replace(over, plan=plan, interval=interval, learned=learned, values=values)

    def _folder(self, kind: type[T], folder: str, values: Mapping[str, bytes]) -> dict[str, T]:
        inside = {key.removeprefix(f"{folder}/"): key for key in values if key.startswith(f"{folder}/")}
        decoded = {name: self._decode(kind, key, values) for name, key in inside.items()}
        return {name: value for name, value in decoded.items() if value is not None}

    def _decode(self, kind: type[T], key: str, values: Mapping[str, bytes]) -> T | None:
        """A damaged value counts as missing, so the next plan replaces it."""
        with suppress(KeyError):
            try:
                return decode(kind, values[key], f"Consul key {self._consul.path(keys.PLAN)}/{key}")
            except LaterFormatError:
                raise
            except FormatError:
                pass
        return None

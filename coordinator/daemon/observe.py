"""The first step of a round: lag, busy shares and the fleet's reports, as one reading."""

import gc
import logging
import time
from collections.abc import Mapping
from dataclasses import dataclass, field

from metrics.busy_shares import read_busy_shares
from metrics.group_history import GroupHistory
from metrics.kafka_details import Details
from metrics.kafka_lag import GroupLag, read_lag
from scalers.base import Consumers, Scaler
from scalers.processes import Processes
from scalers.spark import SparkExecutors
from scalers.workloads import Pods
from tidegate.errors import ServiceError
from tidegate.kafka.access import KafkaAccess
from tidegate.kafka.admin import KafkaAdmin
from tidegate.logs import Outage
from tidegate.model.config import Config
from tidegate.model.plan import Plan, Roster, offshoots_in
from tidegate.model.reading import Reading, VirtualClusterReading
from tidegate.model.reports import Fleet
from tidegate.model.thresholds import ThresholdSet

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Lags:
    time: float
    groups: dict[str, GroupLag]
    problem: str | None = None
    newcomers: dict[str, str | None] = field(default_factory=dict)
    busy: Mapping[str, float | str] = field(default_factory=dict)
    """For each virtual cluster with a `busy_query`. A text says why its share is unknown."""


def spare_the_collector(partitions: int) -> None:
    """A round makes and frees a few objects for each partition. Looking for cycles would double its time."""
    gc.set_threshold(10_000 + 10 * partitions)


class LagWatcher:
    def __init__(self, config: Config) -> None:
        access = KafkaAccess.from_settings(config.kafka)
        self._config, self.admin = config, KafkaAdmin(access)
        self._details, self._history = Details(access, self.admin), GroupHistory()
        self._outage = Outage(log, "Kafka answers again.")

    def read_or_fail(self, rosters: Mapping[str, Roster] | None = None) -> Lags:
        (groups, newcomers), now = read_lag(self.admin, self._config, rosters), time.time()
        spare_the_collector(sum(len(each.partitions or ()) for each in groups.values()))
        groups = self._history.add_to(self._details.add_to(groups, time.monotonic()))
        return Lags(now, groups, newcomers=newcomers, busy=read_busy_shares(self._config))

    def read(self, rosters: Mapping[str, Roster] | None = None) -> Lags:
        """Turns a Kafka outage into unknown readings."""
        try:
            lags = self.read_or_fail(rosters)
        except ServiceError as error:
            self._outage.failed(error)
            names = self._config.with_offshoots(offshoots_in(rosters or {})).virtual_clusters
            unknown = dict.fromkeys(names, GroupLag(problem=str(error)))
            return Lags(time.time(), unknown, str(error))
        self._outage.succeeded()
        return lags

    def close(self) -> None:
        self.admin.close()


def scaler_for(name: str, config: Config, fleet: Fleet) -> Scaler | None:
    """None where tidegate has no way to resize the consumers, and so can only advise."""
    consumer = config.virtual_clusters[name].consumer
    if consumer is None:
        return SparkExecutors(drivers=0) if name in fleet.drivers else None
    if workload := config.workload_of(name):
        return Pods(workload, through_keda=consumer.keda)
    return SparkExecutors(drivers=1 + consumer.standby) if consumer.on_spark else Processes()


def consumers_in(config: Config, fleet: Fleet | None) -> dict[str, Consumers]:
    """For each virtual cluster that tidegate runs or can resize."""
    if fleet is None:
        return {}
    scalers = {name: scaler_for(name, config, fleet) for name in config.virtual_clusters}
    return {name: scaler.observe(name, fleet) for name, scaler in scalers.items() if scaler}


def combine(
    config: Config,
    lags: Lags,
    seen: Mapping[str, Consumers],
    thresholds: ThresholdSet,
    in_force: Plan | None,
    asked_since: Mapping[str, int],
) -> Reading:
    sizes = in_force.virtual_clusters if in_force else {}
    readings = {}
    for name, lag in lags.groups.items():
        consumers, own = seen.get(name), config.virtual_clusters[name].consumer
        observed = thresholds.virtual_clusters[name].observe_only
        if observed and own and own.on_nodes and not own.on_spark and consumers and not consumers.running:
            consumers = None  # something else runs them, so count the group's members
        asked = None
        if consumers and consumers.resizable and not observed:
            planned = name in sizes and not sizes[name].observe_only
            asked = asked_since.get(name, consumers.asked)
            if asked is None:
                asked = sizes[name].consumers if planned else _found_running(consumers, lag)
        readings[name] = _reading(lag, consumers, asked, lags.busy.get(name))
    return Reading(lags.time, readings)


def _found_running(consumers: Consumers, lag: GroupLag) -> int:
    """With no plan to go on from, start at the size that is there, whoever started it."""
    return (consumers.running or 0) + consumers.starting or lag.members or 0


def _reading(
    lag: GroupLag, consumers: Consumers | None, asked: int | None, busy: float | str | None
) -> VirtualClusterReading:
    consumers = consumers or Consumers(running=None if lag.commits_without_members else lag.members)
    return VirtualClusterReading(
        consumers=consumers.running,
        partitions=lag.partitions,
        asked=asked,
        speed=consumers.speed,
        batch_overhead=consumers.batch_overhead,
        splits_partitions=consumers.splits_partitions,
        under_replicated=lag.under_replicated,
        rolling_out=consumers.rolling_out,
        problem=lag.problem,
        assignor=lag.assignor,
        protocol=lag.protocol,
        members=lag.members,
        static_members=lag.static_members,
        # Series outlive their consumers by minutes.
        busy=busy if consumers.running and not isinstance(busy, str) else None,
        applied=consumers.applied,
        least_speed=consumers.least_speed,
        cpu_limit=consumers.cpu_limit,
    )


def known_topics(lags: Lags, in_force: Plan | None) -> Mapping[str, tuple[str, ...]]:
    """While Kafka cannot be read, consumers keep the topics that they have."""
    nodes = in_force.nodes.values() if in_force else ()
    earlier = {
        name: assignment.topics for node in nodes for name, assignment in node.virtual_clusters.items()
    }
    return earlier | {name: lag.topics for name, lag in lags.groups.items() if lag.topics is not None}

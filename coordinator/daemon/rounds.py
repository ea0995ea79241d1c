"""The control loop: observe, decide, apply."""

import logging
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Protocol

from coordinator.daemon.election import Election
from coordinator.daemon.journal import Journal
from coordinator.daemon.observe import LagWatcher
from coordinator.daemon.places import PlaceKeeper
from coordinator.daemon.plan_store import PlanStore, StoredPlan
from coordinator.daemon.planning import Observation, plan_round, reading_of, versioned
from coordinator.daemon.recording import Recorder
from coordinator.daemon.region import read_status
from coordinator.daemon.thresholds import ThresholdKeeper
from coordinator.sizing.memory import Memory
from metrics.exposition import Exposition
from metrics.fleet import read_fleet
from tidegate.errors import FormatError, ServiceError
from tidegate.logs import Outage
from tidegate.model.config import Config
from tidegate.model.plan import Reason
from tidegate.model.status import Status
from tidegate.stores.consul import Consul

log = logging.getLogger(__name__)

SETTLING_SECONDS = 6.0  # three of the agents' reports


class Rounds(Protocol):
    status: Status
    problem: str | None
    """Why the last round could not do its work."""

    def start(self, stop: threading.Event, run_now: Callable[[], None]) -> None: ...
    def run_round(self) -> None: ...
    def close(self) -> None: ...


class DryRun:
    """Rounds without the last step, and so without Consul."""

    def __init__(self, config: Config, exposition: Exposition, recorder: Recorder | None = None) -> None:
        self._recorder = recorder
        self._config, self._kafka, self._journal = config, LagWatcher(config), Journal(exposition)
        self._memories: Mapping[str, Memory] = {}
        self.status = Status(dry_run=True)
        self.problem: str | None = None

    def start(self, stop: threading.Event, run_now: Callable[[], None]) -> None:
        log.info("This is a dry run: it takes no lock, and starts and stops nothing.")

    def run_round(self) -> None:
        seen = Observation(lags=self._kafka.read())
        if self._recorder:
            self._recorder.append(reading_of(self._config, seen, self._config.thresholds()))
        plan, self._memories = plan_round(self._config, seen, self._config.thresholds(), self._memories)
        self._journal.record(plan)
        self.status, self.problem = Status(plan=plan, dry_run=True), seen.lags.problem

    def close(self) -> None:
        self._kafka.close()


class LiveRun:
    def __init__(self, config: Config, exposition: Exposition, recorder: Recorder | None = None) -> None:
        self._recorder = recorder
        self._config, self._exposition, self._journal = config, exposition, Journal(exposition)
        self._kafka, self._consul = LagWatcher(config), Consul(config.consul)
        self._places = PlaceKeeper(self._kafka.admin)
        self._plans = PlanStore(self._consul)
        self._thresholds = ThresholdKeeper(self._consul, config.thresholds())
        self._election = Election(self._consul)
        self._outage = Outage(log, "Rounds work again.")
        self._deciding = threading.Lock()
        self._memories: Mapping[str, Memory] = {}
        self._published: StoredPlan | None = None
        self._last_inputs: tuple[Observation, Mapping[str, Memory]] | None = None
        self._last_term: float | None = None
        self.status = Status()
        self.problem: str | None = None

    def start(self, stop: threading.Event, run_now: Callable[[], None]) -> None:
        self._exposition.follow_leadership(self._election.lease.held)
        self._election.start(stop, elected=run_now)
        self._thresholds.watch(self._decide_again, stop)

    def run_round(self) -> None:
        try:
            self.problem = self._lead() if self._election.lease.held() else self._stand_by()
            self._outage.succeeded()
        except (ServiceError, FormatError) as error:
            self._outage.failed(error)
            self.problem = str(error)
            self.status = replace(
                self.status, alerts=(Reason("sizes_held", f"{error} Sizes stay as they are."),)
            )
        self._exposition.show_thresholds(len(self._thresholds.drift), valid=self._thresholds.valid)

    def close(self) -> None:
        self._election.lease.release()
        self._kafka.close()

    def _lead(self) -> str | None:
        if guard := self._election.lease.guard():
            self._thresholds.maintain(self._election.name, guard)
        lags = self._kafka.read()
        with self._deciding:
            stored = self._resume()
            began = self._election.since
            settling = began is None or time.monotonic() - began < SETTLING_SECONDS
            seen = Observation(
                lags=lags, fleet=read_fleet(self._consul), in_force=stored.plan, settling=settling
            )
            self._last_inputs, self._last_term = (seen, self._memories), began
            self._decide_and_apply(seen, self._memories, stored, keep_places=True)
        if self._recorder:  # after the plan is out, so that a slow disk does not delay it
            self._recorder.append(reading_of(self._config, seen, self._thresholds.current))
        return lags.problem

    def _decide_and_apply(
        self,
        seen: Observation,
        memories: Mapping[str, Memory],
        stored: StoredPlan,
        *,
        keep_places: bool = False,
    ) -> None:
        plan, memories = plan_round(self._config, seen, self._thresholds.current, memories)
        plan = versioned(replace(plan, alerts=(*self._thresholds.alerts(), *plan.alerts)), stored.plan)
        if keep_places and self._election.lease.held():  # first, so that a woken consumer finds its place
            empty = (name for name, lag in seen.lags.groups.items() if lag.members == 0)
            groups = {
                self._config.group_of(name): (plan.virtual_clusters[name], memories[name]) for name in empty
            }
            self._places.keep(groups, seen.lags.time)
        guard = self._election.lease.guard()  # asked for only now, because observing took time
        published = guard and self._plans.publish(plan, memories, self._config.daemon.interval, stored, guard)
        if not published:
            log.warning("The lock has passed on, so this round's plan is dropped.")
            return
        self._published, self._memories = published, memories
        self._journal.record(plan)
        self.status = Status(
            plan=plan, leader=self._election.name, nodes=seen.fleet.nodes if seen.fleet else {}
        )

    def _resume(self) -> StoredPlan:
        """Go on from Consul's plan if another leader wrote it, and from our own if Consul has lost it."""
        stored = self._plans.read()
        if stored.plan is None:
            return replace(stored, plan=self._published.plan if self._published else self.status.plan)
        if self._published is None or stored.values != self._published.values:
            self._memories = stored.memories()
        return stored

    def _decide_again(self) -> None:
        """New thresholds apply at once, to the last reading. They do not wait for Kafka or for the timer."""
        with self._deciding:
            same_term = self._last_term is not None and self._last_term == self._election.since
            if same_term and self._last_inputs and self._published:
                self._decide_and_apply(*self._last_inputs, self._published)
        self._exposition.show_thresholds(len(self._thresholds.drift), valid=self._thresholds.valid)

    def _stand_by(self) -> str | None:
        status = read_status(self._consul)
        self.status = replace(status, plan=status.plan or self.status.plan)
        return self._election.outage.problem

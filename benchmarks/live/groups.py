"""Two groups of real consumers under real agents. The daemon sizes one, and the KEDA rule the other."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from benchmarks.live.handler import FOLDER_VARIABLE
from benchmarks.live.wave import TENANT, TOPIC
from coordinator.daemon.region import read_status
from coordinator.sandbox.process import LOOPBACK, TIDEGATE, Background
from coordinator.simulator.peers.rules import Keda, Seen
from coordinator.simulator.peers.settings import Settings
from coordinator.simulator.scenario import Scenario
from metrics.fleet import read_fleet
from metrics.kafka_lag import read_lag
from scalers.base import Consumers
from scalers.processes import Processes
from tidegate.agent.warden import Warden
from tidegate.installation import CONFIG_NAME, Installation
from tidegate.kafka.admin import KafkaAdmin
from tidegate.model.codec import encode
from tidegate.model.plan import Assignment, NodePlan
from tidegate.stores import keys
from tidegate.stores.consul import Consul

NAME = "main"
NODE = "bench"
CHECKOUT = Path(__file__).parents[2]


class Group(ABC):
    """Each has its own home, Consul prefix and consumer group. Both read the same topic."""

    def __init__(self, home: Path, servers: dict[str, Any], scenario: Scenario) -> None:
        self.home, self.waits, self._scenario = home, home / "waits", scenario
        self.waits.mkdir(parents=True)
        self.sizes: dict[int, int] = {}
        self.startups: list[float] = []
        self.speeds: list[float] = []
        self._asked_at: float | None = None
        most = scenario.limits(NAME)[1]
        main = {
            "max_delay": f"{scenario.max_delay(NAME):g}s",
            "rate": scenario.estimated_rate(NAME),
            "max_consumers": most,
            "tenants": [TENANT],
            "group": home.name,
            "consumer": {
                "handler": "benchmarks.live.handler:handle",
                "env": {FOLDER_VARIABLE: str(self.waits), "PYTHONPATH": str(CHECKOUT)},
                "stop_deadline": "10s",
            },
        }
        config = servers | {
            "consul": servers["consul"] | {"prefix": home.name},
            "daemon": {"interval": f"{scenario.world.interval}s", "listen": f"{LOOPBACK}:0"},
            "node": {"name": NODE, "units": 2 * most, "max_cpu": "100%", "max_memory": "100%"},
            "virtual_clusters": {NAME: main},
        }
        (home / CONFIG_NAME).write_text(yaml.safe_dump(config))
        self._config = Installation.find(home / CONFIG_NAME, home).config
        self._consul = Consul(self._config.consul)

    @abstractmethod
    def start(self, warden: Warden) -> Background: ...

    @abstractmethod
    def size_at(self, second: float) -> int:
        """How many consumers are asked for, and so paid for."""

    def consumers(self) -> Consumers:
        return Processes().observe(NAME, read_fleet(self._consul))

    def watch(self, second: float) -> None:
        size, seen = self.size_at(second), self.consumers()
        self.sizes[int(second) if self.sizes else 0] = size
        if seen.speed:
            self.speeds.append(seen.speed)
        if (seen.running or 0) < size:
            self._asked_at = self._asked_at or second
        elif self._asked_at:
            self.startups.append(second - self._asked_at)
            self._asked_at = None

    def _run(self, warden: Warden, *command: str) -> Background:
        where = ["-c", str(self.home / CONFIG_NAME), "--home", str(self.home)]
        return Background.start(self.home.name, [*TIDEGATE, *command, *where], self.home, warden)


class UnderDaemon(Group):
    def start(self, warden: Warden) -> Background:
        return self._run(warden, "run", "--agent", "--record", str(self.home / "readings.jsonl"))

    def size_at(self, second: float) -> int:
        plan = read_status(self._consul).plan
        return plan.virtual_clusters[NAME].consumers if plan else 0


class UnderKeda(Group):
    """The simulator's restatement of the rule reads the real lag, and writes the node's plan."""

    def __init__(
        self, home: Path, servers: dict[str, Any], scenario: Scenario, settings: Settings, admin: KafkaAdmin
    ) -> None:
        super().__init__(home, servers, scenario)
        knobs = {key: np.array([value], float) for key, value in settings.items()}
        self._rule, self._admin = Keda(knobs, scenario.world, scenario.true_rate(NAME)), admin
        self._size = self._least = int(settings["min_consumers"])
        self._rounds = 0

    def start(self, warden: Warden) -> Background:
        self._publish()
        return self._run(warden, "agent")

    def size_at(self, second: float) -> int:
        if second >= (self._rounds + 1) * self._scenario.world.interval:
            self._rounds += 1
            if partitions := read_lag(self._admin, self._config).groups[NAME].partitions:
                ends = sum(each.end or 0 for each in partitions)
                commits = sum(max(each.committed or 0, 0) for each in partitions)
                arrived, done, size = np.array([[ends], [commits], [self._size]], float)
                wanted = int(self._rule.wanted(Seen(int(second), arrived, done, size, size)).item())
                self._size = min(max(wanted, self._least), self._scenario.limits(NAME)[1])
                self._publish()
        return self._size

    def _publish(self) -> None:
        plan = NodePlan({NAME: Assignment(self._size, (TOPIC,))}, version=self._rounds + 1)
        self._consul.transact([self._consul.set(keys.node_plan(NODE), encode(plan))])

"""Consumers that are Spark executors. The driver follows the plan itself, and stays up at zero."""

from dataclasses import dataclass

from scalers.base import Consumers
from scalers.processes import node_alerts
from tidegate.model.reports import Fleet


@dataclass(frozen=True)
class SparkExecutors:
    agent_runs_driver: bool

    def observe(self, name: str, fleet: Fleet) -> Consumers:
        driver = fleet.drivers.get(name)
        if driver is None:
            return Consumers(running=0, splits_partitions=True, alerts=node_alerts(name, fleet))
        return Consumers(
            running=driver.executors,
            speed=driver.speed,
            batch_overhead=driver.batch_overhead,
            splits_partitions=driver.splits_partitions,
            alerts=node_alerts(name, fleet) + driver.alerts,
        )

    def processes(self, consumers: int) -> int:
        return int(self.agent_runs_driver)

"""Consumers that are Spark executors. The driver follows the plan itself, and stays up at zero."""

from dataclasses import dataclass

from scalers.base import Consumers
from scalers.processes import node_alerts
from tidegate.model.reports import Fleet


@dataclass(frozen=True)
class SparkExecutors:
    drivers: int
    """How many the agents run: none for a job that its owner starts, and two with a standby."""

    def observe(self, name: str, fleet: Fleet) -> Consumers:
        driver = fleet.drivers.get(name)
        if driver is None:
            return Consumers(
                running=0, least_speed=0.0, splits_partitions=True, alerts=node_alerts(name, fleet)
            )
        return Consumers(
            running=driver.executors,
            resizable=driver.resizes,
            speed=driver.speed,
            least_speed=driver.least_speed,
            cpu_limit=driver.cpu_limit,
            batch_overhead=driver.batch_overhead,
            splits_partitions=driver.splits_partitions,
            alerts=node_alerts(name, fleet) + driver.alerts,
        )

    def processes(self, consumers: int) -> int:
        return self.drivers

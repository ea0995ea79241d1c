"""A driver's side of the plan: it resizes the executors, and reports on them."""

import json
import logging
import threading
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from tidegate.errors import FormatError, LaterFormatError
from tidegate.logs import Outage
from tidegate.model.codec import decode
from tidegate.model.config import Config
from tidegate.model.plan import Reason, VirtualClusterPlan, unknown_format
from tidegate.model.reports import DriverReport
from tidegate.spark.jvm import Executors
from tidegate.spark.progress import Progress, SpeedMeter, parse_progress
from tidegate.stores import keys
from tidegate.stores.consul import Consul, Entry
from tidegate.stores.presence import Presence

if TYPE_CHECKING:
    from pyspark.sql import SparkSession
    from pyspark.sql.streaming.query import StreamingQuery

log = logging.getLogger(__name__)

STEP_SECONDS = 0.25


class Follower:
    """Its owner calls `step` every `STEP_SECONDS`, from one thread."""

    def __init__(
        self,
        spark: "SparkSession",
        config: Config,
        name: str,
        *,
        splits_partitions: bool,
        alerts: Callable[[], tuple[Reason, ...]],
        session_file: Path | None = None,
    ) -> None:
        self.executors = Executors(spark)
        self.meter = SpeedMeter(self.executors.cores)
        self.plan: VirtualClusterPlan | None = None
        self.running = len(self.executors.ids())
        self._name, self._splits_partitions, self._alerts = name, splits_partitions, alerts
        self._measured = 0.0
        self._plan_alerts: tuple[Reason, ...] = ()
        self._outage = Outage(log, "Spark's scheduler answers again.")
        self._closed = threading.Event()
        consul = Consul(config.consul)
        self._presence = Presence(consul, f"{keys.DRIVERS}/{name}", self._report, session_file=session_file)
        self._presence.start()
        consul.watch(keys.virtual_cluster_plan(name), self._plan_changed, self._closed)

    def step(self, query: "StreamingQuery | None", without_a_plan: int | None = None) -> Progress | None:
        """Resize, and return the query's progress if there is new progress."""
        from py4j.protocol import Py4JJavaError

        latest = query.lastProgress if query else None
        progress = parse_progress(json.loads(latest.json)) if latest else None
        if progress and progress.began <= self._measured:
            progress = None
        plan = self.plan
        wanted = without_a_plan if plan is None else None if plan.observe_only else plan.consumers
        try:
            if wanted is not None:
                self.executors.resize(wanted)
            executors = self.executors.ids()
            if query and progress:
                self._measured = progress.began
                ended = progress.began + progress.seconds
                self.meter.add(
                    progress, self.executors.task_seconds(str(query.runId), progress.began, ended), executors
                )
            self._outage.succeeded()
        except Py4JJavaError as error:
            self._outage.failed(RuntimeError(f"Spark's scheduler failed: {error.java_exception.toString()}"))
            return progress
        if len(executors) != self.running:
            self.running = len(executors)
            self._presence.report_now()
        return progress

    def close(self) -> None:
        self._closed.set()
        self._presence.close()

    def _plan_changed(self, entry: Entry | None) -> None:
        """A missing or unreadable plan is no order to stop."""
        self._plan_alerts = ()
        try:
            if entry is not None:
                self.plan = decode(VirtualClusterPlan, entry.value, f"The plan of {self._name} in Consul")
        except FormatError as error:
            log.error("%s The last good plan stays in force.", error)
            self._plan_alerts = (unknown_format(error),) if isinstance(error, LaterFormatError) else ()

    def _report(self) -> DriverReport:
        alerts = self._plan_alerts + self._alerts()
        if not self.executors.resizable:
            alerts += (
                Reason("cannot_resize", "The driver runs in local mode, which has no executors to resize."),
            )
        return DriverReport(
            executors=self.running,
            speed=self.meter.speed,
            batch_overhead=self.meter.batch_overhead,
            splits_partitions=self._splits_partitions,
            alerts=alerts,
        )

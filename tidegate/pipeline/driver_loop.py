"""The built-in driver. One thread keeps the executors as the plan says, and another runs the batches."""

import logging
import threading
import time
from concurrent.futures import Future, wait
from contextlib import ExitStack, closing, nullcontext

from py4j.protocol import Py4JError, Py4JJavaError
from pyspark.sql import SparkSession

from tidegate.common.logs import Outage, redacted
from tidegate.errors import ServiceError, TidegateError
from tidegate.model.plan import Reason
from tidegate.model.reasons import Code
from tidegate.model.reports import ConsumerReport, DriverReport, driver_report
from tidegate.pipeline.runner import Runner
from tidegate.pipeline.warming import WarmExecutors
from tidegate.runtime.agent_link import AgentLink
from tidegate.spark.follower import Follower
from tidegate.spark.standby import Standby
from tidegate.spark.tidegate_attach import STEP_SECONDS, Executors
from tidegate.stores.consul.client import Consul
from tidegate.stores.ledger.database import Database

log = logging.getLogger(__name__)

LEDGER_RETRY_SECONDS = 1.0


def run_pipeline(link: AgentLink, stop: threading.Event) -> None:
    config = link.installation.config
    if (database := open_ledger(link, stop)) is None:
        return
    with closing(database), ExitStack() as resources:
        # A standby may share its folder with the driver that it stands by for.
        session_file = None if link.consumer.standby else link.folder / "session"
        follower = resources.enter_context(closing(Follower(config, link.name, session_file)))
        standby = Standby(Consul(config.consul), link.name) if link.consumer.standby else None
        resources.enter_context(standby or nullcontext())
        try:
            spark = resources.enter_context(SparkSession.builder.getOrCreate())
        except Exception as error:  # py4j and pyspark each have their own
            log.exception("Spark did not start.")
            raise ServiceError(f"Spark did not start. Is its master at {config.spark.master}?") from error
        try:
            _Driver(link, spark, database, follower, standby).run(stop)
        except (Py4JError, ConnectionError) as error:
            # The text of a Java exception would be asked of the JVM, which is most likely gone.
            raise ServiceError(f"The driver's JVM has failed or ended ({type(error).__name__}).") from None


def open_ledger(link: AgentLink, stop: threading.Event) -> Database | None:
    """None if it is told to stop first. A crash would count against a node that is not at fault."""
    outage = Outage(log, "The ledger answers again.")
    while not stop.is_set():
        try:
            database = Database.of(link.installation)
        except ServiceError as error:
            outage.failed(error)
            alert = Reason(Code.QUERY_FAILED, redacted(f"{error} The driver waits for it."))
            link.report(ConsumerReport(alerts=(alert,)))
            stop.wait(LEDGER_RETRY_SECONDS)
        else:
            outage.succeeded()
            link.report(ConsumerReport())
            return database
    return None


class _Driver:
    def __init__(
        self,
        link: AgentLink,
        spark: SparkSession,
        database: Database,
        follower: Follower,
        standby: Standby | None,
    ) -> None:
        self._link, self._spark, self._follower, self._standby = link, spark, follower, standby
        self._executors = Executors(spark.sparkContext)
        self._runner = Runner(link, spark, database, follower, self._executors)
        self._warm = WarmExecutors(self._runner.warm_up)
        self._outage = Outage(log, "Spark's scheduler answers again.")
        link.vital_sign = self._executors.stopped  # calls to a frozen JVM have no time-out

    def run(self, stop: threading.Event) -> None:
        self._step()  # so that executors start while the plan is being built
        running = self._runner.start(stop)
        try:
            while not (stop.is_set() or wait([running], STEP_SECONDS).done):
                self._step()
        finally:
            stop.set()
        self._finish(running)

    def _step(self) -> None:
        if self._executors.stopped():
            raise TidegateError(f"Spark has stopped. Is its master at {self._spark.sparkContext.master}?")
        least = self._link.installation.virtual_cluster(self._link.name).min_consumers
        active = self._standby is None or self._follower.presence.established.is_set()
        try:
            if (wanted := self._follower.wanted(max(least, 1)) if active else 1) is not None:
                self._executors.resize(wanted)
            if self._runner.prepared.is_set():
                self._runner.executors = self._warm.among(self._executors.offered())
            self._outage.succeeded()
        except Py4JJavaError as error:
            self._outage.failed(RuntimeError(f"Spark's scheduler failed: {error.java_exception.toString()}"))
        if active:
            self._runner.active.set()
        if self._standby and active:
            self._standby.close()
        elif self._standby and self._runner.executors:
            self._standby.ready()
        if not self._standby or self._standby.called:
            self._follower.report(self._report())

    def _finish(self, running: Future[None]) -> None:
        """The batch under way gets half of the time to stop, and is otherwise left to the next driver."""
        give_up_at = time.monotonic() + self._link.consumer.stop_deadline / 2
        while not wait([running], STEP_SECONDS).done:
            if time.monotonic() > give_up_at or not self._executors.ids():
                self._spark.sparkContext.cancelAllJobs()
        running.result()

    def _report(self) -> DriverReport:
        executors, meter = self._executors, self._runner.meter
        return driver_report(
            application=executors.application,
            executors=len(self._runner.executors),
            speed=meter.speed and meter.speed * executors.cores,
            least_speed=meter.best_speed * executors.cores,
            batch_overhead=meter.batch_overhead,
            splits_partitions=True,
            cpu_limit=self._runner.cpu_limit,
            cannot_resize=executors.cannot_resize,
            alerts=self._runner.alerts(),
        )

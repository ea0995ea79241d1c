"""Everything that reaches past PySpark's public interface, into the driver's JVM."""

import logging
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pyspark.sql import Column, SparkSession

log = logging.getLogger(__name__)


def remember_lookups(spark: "SparkSession") -> None:
    """PySpark has the JVM search its jars for these classes at each call, which doubles a column's cost."""
    context: Any = spark.sparkContext
    for name in ("functions", "org.apache.spark.sql.functions", "PythonSQLUtils", "PythonUtils"):
        if name not in vars(context._jvm):
            setattr(context._jvm, name, _Remembering(getattr(context._jvm, name)))


class _Remembering:
    """A class of the JVM whose members are each looked up once."""

    def __init__(self, java_class: Any) -> None:
        self._java_class = java_class

    def __getattr__(self, name: str) -> Any:
        member = vars(self)[name] = getattr(self._java_class, name)
        return member


def quieten_query_restarts(spark: "SparkSession") -> None:
    """These warn, some with stack traces, whenever a query is stopped or a batch outlasts its trigger."""
    context: Any = spark.sparkContext
    log4j = context._jvm.org.apache.logging.log4j
    for source in (
        "org.apache.hadoop.util.Shell",
        "org.apache.spark.scheduler.DAGScheduler",
        "org.apache.spark.sql.execution.streaming.runtime.ProcessingTimeExecutor",
        "org.apache.spark.sql.execution.streaming.runtime.ResolveWriteToStream",
    ):
        log4j.core.config.Configurator.setLevel(source, log4j.Level.ERROR)


def column_references(spark: "SparkSession", expression: str) -> list[tuple[int, int, str]]:
    """Where each column's name starts and ends in the text, and that name with its dots."""
    session: Any = spark._jsparkSession
    found, waiting = set(), [session.sessionState().sqlParser().parseExpression(expression)]
    while waiting:
        node = waiting.pop()
        if node.nodeName() == "UnresolvedAttribute":
            origin = node.origin()
            found.add(
                (origin.startIndex().get(), origin.stopIndex().get() + 1, node.nameParts().mkString("."))
            )
        children = node.children()
        waiting += [children.apply(index) for index in range(children.size())]
    return sorted(found)


def null_on_exception(spark: "SparkSession", value: "Column") -> "Column":
    """What Spark's own `try_` functions are built on. Without it, one event's error fails the task."""
    from pyspark.sql.classic.column import Column

    own: Any = spark
    spark_sql = own._jvm.org.apache.spark.sql
    guarded = spark_sql.catalyst.expressions.TryEval(own._jsparkSession.expression(value._jc))
    return Column(spark_sql.classic.ExpressionUtils.column(guarded))


class Executors:
    """Takes the number of executors out of Spark's hands."""

    def __init__(self, spark: "SparkSession") -> None:
        context: Any = spark.sparkContext
        self._jvm, self._context = context._jvm, context._jsc.sc()
        self._backend = self._context.schedulerBackend()
        self._leaving: set[str] = set()
        self._requested: int | None = None
        self._decommissions = context.getConf().get("spark.decommission.enabled", "false") == "true"
        self.resizable = not self._context.isLocal()
        self.cores = int(context.getConf().get("spark.executor.cores", "1"))

    def stopped(self) -> bool:
        return bool(self._context.isStopped())

    def ids(self) -> list[str]:
        """The executors that take tasks."""
        if not self.resizable:
            return ["driver"]
        registered = set(self._list(self._backend.getExecutorIds()))
        self._leaving &= registered
        # One whose worker is being drained is still registered, while its replacement starts.
        return sorted(filter(self._backend.isExecutorActive, registered - self._leaving), key=int)

    def resize(self, wanted: int) -> None:
        """One step towards `wanted`. Safe to repeat, and it interrupts no task."""
        if not self.resizable:
            return
        if self._requested is None and (manager := self._context.executorAllocationManager()).isDefined():
            manager.get().stop()
        if wanted != self._requested and self._context.requestTotalExecutors(
            wanted, 0, self._jvm.PythonUtils.toScalaMap({})
        ):
            log.info("Asked Spark for %d executors.", wanted)
            self._requested = wanted
        for executor in self.ids()[wanted:]:
            if self._remove(executor):
                self._leaving.add(executor)

    def _remove(self, executor: str) -> bool:
        if self._decommissions:
            why = self._jvm.org.apache.spark.scheduler.ExecutorDecommissionInfo(
                "tidegate", self._jvm.scala.Option.empty()
            )
            return bool(self._backend.decommissionExecutor(executor, why, False, False))
        # Without force, this leaves a busy executor alone, and a later step finds it idle.
        return bool(
            self._backend.killExecutors(
                self._jvm.PythonUtils.toSeq([executor]), False, False, False
            ).nonEmpty()
        )

    def task_seconds(self, run_id: str, began: float, ended: float) -> float:
        """The time that executors spent on the jobs that a query started between two moments."""
        store, seconds = self._context.statusStore(), 0.0
        for job_id in sorted(self._context.statusTracker().getJobIdsForGroup(run_id), reverse=True):
            job = store.job(job_id)
            submitted = job.submissionTime().get().getTime() / 1000
            if submitted < began:
                break
            if submitted <= ended:
                seconds += (
                    sum(
                        store.lastStageAttempt(stage).executorRunTime()
                        for stage in self._list(job.stageIds())
                    )
                    / 1000
                )
        return seconds

    def _list(self, sequence: Any) -> list[Any]:
        return [sequence.apply(index) for index in range(sequence.size())]

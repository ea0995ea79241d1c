"""One batch, from its records to its commit. The stream, `load` and replays all come through here.

A pass is one Spark job, however many tables there are. Events that fit what is known are settled in
the first. The others are deferred, the driver makes room for them, and only they run again.
"""

import logging
import math
import pickle
import tempfile
import threading
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from copy import deepcopy
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from py4j.protocol import Py4JError, Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sql
from sqlalchemy import Connection

from tidegate.common.logs import Outage
from tidegate.config.installation import Installation
from tidegate.errors import InputError, ServiceError
from tidegate.jobs.fence import Fence
from tidegate.kafka.oidc import java_login_problem
from tidegate.model.balance import Balance
from tidegate.model.table_counts import Tally
from tidegate.pipeline.counting import by_outcome, with_tables
from tidegate.pipeline.decoding.registry.schemas import Schemas
from tidegate.pipeline.decoding.stage import Decoder
from tidegate.pipeline.definitions import Definition, Outlet
from tidegate.pipeline.delivery import BrokenTables
from tidegate.pipeline.fault_points import reached
from tidegate.pipeline.lake import LakeReader
from tidegate.pipeline.mapping.catalog import Catalog
from tidegate.pipeline.outages import Outages
from tidegate.pipeline.publishing import publish, remove_attempt
from tidegate.pipeline.source_tables import MAX_REPEATS, SourceTables, joined
from tidegate.pipeline.sources import from_files
from tidegate.pipeline.task import run_task
from tidegate.pipeline.task_spec import TaskReport, TaskSpec
from tidegate.pipeline.transformation.rules import Rules
from tidegate.pipeline.transformation.steps import Step, through
from tidegate.pipeline.wire import EVENT_COLUMNS, as_ddl
from tidegate.spark.jvm import remember_lookups
from tidegate.spark.prepared import PreparedPlan
from tidegate.stores.ledger.batches import Advance, Batch, Ledger, Owner, Ranges
from tidegate.stores.ledger.database import Database
from tidegate.stores.ledger.leases import BATCH
from tidegate.stores.ledger.mappings import MappingStore
from tidegate.stores.ledger.source_tables import SourceTableStore
from tidegate.stores.objects.staging import ABANDONED_AFTER, began_at, new_batch_id, staging_folder
from tidegate.stores.objects.storage import Storage
from tidegate.suppression.erased import Erased, InForce

log = logging.getLogger(__name__)

SPARE_PASSES = 6  # beyond one for each expression
SAMPLE_EVENTS = 2000
Sample = Callable[[], DataFrame]
SESSION = {
    "spark.sql.adaptive.enabled": "false",  # nothing is shuffled
    "spark.sql.ansi.enabled": "true",  # or a user's bad cast would make a NULL without a word
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.legacy.timeParserPolicy": "CORRECTED",
    "spark.sql.variant.allowDuplicateKeys": "true",  # the mapping parks those, with a better reason
    "spark.sql.constraintPropagation.enabled": "false",  # its cost grows steeply with the steps
    "spark.sql.codegen.wholeStage": "false",  # one method for all steps is too large for the JIT compiler
    "spark.sql.execution.arrow.maxBytesPerBatch": "16m",
}


class _Compiled(NamedTuple):
    fingerprint: str
    rules: Rules


class Batches:
    def __init__(
        self,
        spark: SparkSession,
        installation: Installation,
        database: Database,
        definition: Definition,
        owner: Owner,
        node: str,
        *,
        rehearsal: bool = False,
        wait_per_event: float = 0.0,
        max_splits: float = math.inf,
    ) -> None:
        """A `rehearsal` finds what would become of the events, and changes nothing."""
        for name, value in SESSION.items():
            spark.conf.set(name, value)
        remember_lookups(spark)
        self._spark, self._installation, self._definition = spark, installation, definition
        self._owner, self._node, self._rehearsal = owner, node, rehearsal
        self._wait_per_event, self._max_splits = wait_per_event, max_splits
        self._ledger, self._storage = Ledger(database), Storage(installation.config.aws)
        self._outages = Outages()
        self._catalog = Catalog(MappingStore(database), definition, self._outages, rehearsal=rehearsal)
        self._decoder = Decoder.of(
            definition.pipeline,
            installation.config.topic_template,
            needs_ids=definition.needs_ids,
            schemas=Schemas.of(installation, keeps=not rehearsal),
        )
        self._sources = SourceTables(
            SourceTableStore(database, definition.name), definition.name, self._decoder, in_memory=rehearsal
        )
        self._restarts: Mapping[str, Sequence[float]] = {}
        self.broken_tables = BrokenTables()
        self._compiled = self._compile(definition.fingerprint())
        self._plan = self._prepare()
        self._reloading = Outage(log, "The transformations load again.")
        self._scouted: set[str] = set()
        self._database, self._erasures = database, InForce(database, installation.config.traces)
        self._fences: dict[str, Fence] = {}
        self.last_report = TaskReport()
        self._warming = deepcopy(
            replace(self._task_spec(new_batch_id(), {}, Erased([], {}, {})), scouting=True)
        )

    def stage(self, records: DataFrame, tenants: Collection[str], sample: Sample | None = None) -> Batch:
        """SQL destinations are written now, in a way that can be repeated. Files wait for the commit.

        For new tenants, tables and columns are first made from the `sample`, so that the rest runs once.
        """
        self._follow_files()
        self._catalog.begin_batch(tenants)
        self._restarts = self._ledger.restarts()
        if self._definition.has_changes:
            with tempfile.TemporaryDirectory(prefix="tidegate-") as scratch:
                lake = LakeReader(
                    self._storage,
                    self._installation.storage,
                    self._definition.name,
                    Path(scratch) / "outcomes",
                )
                self._sources.begin_batch(tenants, self._catalog.mappings, lake)
        batch, down = new_batch_id(), self._outages.down.keys()
        if self._rehearsal:
            return self._stage(batch, records, tenants, sample)
        fence = self._fences[batch] = Fence(self._database, batch, BATCH, self._owner.id)
        try:
            staged = self._stage(batch, records, tenants, sample)
        except BaseException:
            fence.lingers = True
            self._fences.pop(batch).close()
            raise
        fence.lingers = bool(self._outages.down.keys() - down)
        return staged

    def commit(self, batch: Batch, ranges: Ranges, advance: Advance | None = None) -> None:
        def fenced(connection: Connection) -> None:
            fence.fence(connection)
            if advance:
                advance(connection)

        with closing(self._fences.pop(batch.id)) as fence:
            if time.time() - began_at(batch.id) > ABANDONED_AFTER / 2:
                raise ServiceError(f"Batch {batch.id} took so long that its files may have been cleaned up.")
            self._ledger.commit(self._owner, batch, ranges, fenced)
            reached("committed")
            publish(self._ledger, self._storage, batch.id, batch.files)
        reached("published")

    def warm_up(self, records: DataFrame) -> None:
        """Takes them through every stage as tombstones, and keeps nothing. Any thread may call this."""
        emptied = records.withColumn("value", sql.lit(None).cast("binary"))
        self._run(emptied, self._warming)

    def outages(self) -> list[str]:
        return list(dict.fromkeys(self._outages.down.values()))

    def close(self) -> None:
        self._outages.close()
        while self._fences:
            self._fences.popitem()[1].close()

    def _stage(
        self, batch: str, records: DataFrame, tenants: Collection[str], sample: Sample | None
    ) -> Batch:
        erased = self._erasures.read()
        aws, scratch = self._installation.config.aws, f"{staging_folder(self._installation.storage)}/{batch}"
        outlets = {tenant: self._definition.outlet(tenant, aws) for tenant in tenants}
        self._outages.follow({tenant: outlet.target for tenant, outlet in outlets.items()})
        if sample:
            self._scout(sample, batch, outlets, erased)
        try:
            settled = self._settle(records, partial(self._task_spec, batch, outlets, erased))
        except BaseException:
            remove_attempt(self._storage, [scratch])
            raise
        if self._rehearsal:
            remove_attempt(self._storage, [scratch])
        reached("staged")
        self.last_report = settled
        tally = with_tables(settled.tally, self._catalog.mappings, self._definition.pipeline.table)
        return _summed(batch, self._definition.name, settled, tally)

    def _settle(self, records: DataFrame, spec: Callable[[], TaskSpec]) -> TaskReport:
        settled, reports = TaskReport(), self._first_pass(records, spec)
        for left in reversed(range(SPARE_PASSES + self._compiled.rules.expressions)):
            if not (deferred := self._make_room(reports, spec().outlets, settled)):
                break
            reached("evolved")
            reports = self._run(
                from_files(self._spark, self._storage, deferred), replace(spec(), last_pass=left == 1)
            )
        return settled

    def _first_pass(self, records: DataFrame, spec: Callable[[], TaskSpec]) -> list[TaskReport]:
        """It runs again if it shows a new history. Its rows are then rewritten, and its files left out."""
        for _ in range(MAX_REPEATS):
            reports = self._run(records, spec())
            if not self._sources.learn(joined(seen for report in reports for seen in report.sightings)):
                break
        return reports

    def _scout(self, sample: Sample, batch: str, outlets: Mapping[str, Outlet], erased: Erased) -> None:
        expressions = self._compiled.rules.expressions
        known = set() if expressions else {route.tenant for route in self._catalog.mappings}
        if not outlets.keys() - self._scouted - known:
            return
        for _ in range(expressions + 1):
            plan = self._plan
            reports = self._first_pass(
                sample(), lambda: replace(self._task_spec(batch, outlets, erased), scouting=True)
            )
            self._make_room(reports, outlets, TaskReport())
            if self._plan is plan:  # no expression met a new shape, so the events reached the mapping
                break
        self._scouted |= outlets.keys()

    def _task_spec(self, batch: str, outlets: Mapping[str, Outlet], erased: Erased) -> TaskSpec:
        return TaskSpec(
            batch=batch,
            pipeline=self._definition.name,
            rules=self._compiled.fingerprint,
            virtual_cluster=self._owner.virtual_cluster,
            node=self._node,
            storage=self._storage,
            root=self._installation.storage,
            id_key=self._installation.config.traces.key,
            erased=erased,
            id_paths=self._definition.pipeline.id,
            decoder=None if self._definition.pipeline.transformations else self._decoder,
            flatten=self._definition.pipeline.flatten,
            soft_deletes=self._definition.pipeline.soft_deletes,
            outlets=outlets,
            mappings=self._catalog.mappings,
            tried=self._catalog.tried,
            blocked=self._catalog.blocked,
            down=self._outages.down,
            broken=set(self.broken_tables.causes),
            max_splits=self._max_splits,
            sources=self._sources.known if self._definition.has_changes else None,
            has_rows=self._definition.has_rows,
            ranked=self._definition.pipeline.version is not None,
            restarts=self._restarts,
            wait_per_event=self._wait_per_event,
            rehearsal=self._rehearsal,
        )

    def _prepare(self) -> Step:
        """Without transformations, the JVM only hands the records over."""
        if not self._definition.pipeline.transformations:
            return lambda records: records
        steps, events = list(self._compiled.rules.steps()), as_ddl(EVENT_COLUMNS)
        plan = PreparedPlan(self._spark, events, lambda given: through(steps, given).select(*EVENT_COLUMNS))
        return lambda records: plan(records.mapInArrow(self._decoder.events, events))

    def _run(self, records: DataFrame, spec: TaskSpec) -> list[TaskReport]:
        rows = self._plan(records).mapInArrow(partial(run_task, spec), "report binary").collect()
        return [pickle.loads(row.report) for row in rows]

    def _make_room(
        self, reports: list[TaskReport], outlets: Mapping[str, Outlet], settled: TaskReport
    ) -> list[list[str]]:
        """Returns each task's files of deferred records, once there is room for them."""
        wanted = TaskReport()
        for report in reports:
            settled.add_settled(report)
            for route, kinds in report.needs.items():
                wanted.need(route, kinds)
            for target, why in report.down.items():
                self._outages.add(target, why)
            self.broken_tables.add(report.broken, report.rejected)
        for text in {text for report in reports for text in report.tracebacks}:
            log.error("A task met a bug, and parked its events:\n%s", text)
        if self._compiled.rules.learn({note for report in reports for note in report.shapes}):
            self._plan = self._prepare()
        if wanted.needs:
            self._catalog.make_room(wanted.needs, outlets, self._sources.known)
        return [report.deferred for report in reports if report.deferred]

    def _compile(self, fingerprint: str) -> _Compiled:
        definition = self._definition
        return _Compiled(
            fingerprint,
            Rules(self._spark, definition.pipeline.transformations, definition.name, definition.folder),
        )

    def _follow_files(self) -> None:
        """Takes up a changed reference table or function. A broken one leaves the last in force."""
        try:
            if (fingerprint := self._definition.fingerprint()) != self._compiled.fingerprint:
                self._compiled = self._compile(fingerprint)
                self._plan, self._scouted = self._prepare(), set()
            self._reloading.succeeded()
        except InputError as error:
            self._reloading.failed(error)


def _summed(batch: str, pipeline: str, report: TaskReport, tally: Tally) -> Batch:
    outcome, books = Balance(), dict[str, Balance]()
    for (tenant, previous, latest), count in by_outcome(tally).items():
        outcome += Balance(**{latest: count})
        change = Balance(received=count) if previous is None else Balance(**{previous: -count})
        books[tenant] = books.get(tenant, Balance()) + change + Balance(**{latest: count})
    return Batch(
        id=batch,
        pipeline=pipeline,
        files=tuple(report.files),
        parked_files=tuple(report.parked),
        outcome=outcome,
        books=books,
        tally=tally,
    )


def _explained(failure: Exception) -> ServiceError:
    """Spark's own text goes to the log alone, since it can quote an event."""
    prefix = f"{ServiceError.__module__}.{ServiceError.__name__}: "
    if ours := [line for line in str(failure).splitlines() if line.startswith(prefix)]:
        return ServiceError(ours[-1].removeprefix(prefix))
    log.error("A batch failed: %s", failure)
    if problem := java_login_problem(str(failure)):
        return ServiceError(problem)
    return ServiceError(f"A batch failed with {type(failure).__name__}. The log has the cause.")


@contextmanager
def spark_errors(cancelled: threading.Event | None = None) -> Iterator[None]:
    """Once `cancelled` is set, a job's failure is no news."""
    try:
        yield
    except (PySparkException, Py4JJavaError) as error:
        if not (cancelled and cancelled.is_set()):
            raise _explained(error) from None
    except Py4JError as error:
        raise ServiceError(f"Spark's JVM has failed or ended ({type(error).__name__}).") from None

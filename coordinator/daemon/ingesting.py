"""The worker pools' part of a reading, and the leader's upkeep of their jobs."""

import logging
from collections.abc import Mapping
from contextlib import closing
from dataclasses import asdict

from metrics.job_waits import LEDGER_TIMEOUT
from tidegate.errors import TidegateError
from tidegate.installation import Installation
from tidegate.logs import Outage
from tidegate.model.plan import Plan
from tidegate.model.reading import WorkerPoolReading
from tidegate.model.reports import Fleet, NodeReport
from tidegate.model.waits import Waits

log = logging.getLogger(__name__)


def worker_readings(
    waits: Mapping[str, Waits | str], fleet: Fleet | None, in_force: Plan | None
) -> dict[str, WorkerPoolReading]:
    drained = {name for name, own in (in_force.nodes if in_force else {}).items() if own.drain}
    nodes = [
        report
        for name, report in (fleet.nodes if fleet else {}).items()
        if not (report.spark_worker or report.leaving or name in drained)
    ]
    return {name: _reading(name, own, None if fleet is None else nodes) for name, own in waits.items()}


def _reading(pool: str, waits: Waits | str, nodes: list[NodeReport] | None) -> WorkerPoolReading:
    if isinstance(waits, str):
        return WorkerPoolReading(problem=waits)
    known = asdict(waits)
    known["wait"] = known.pop("longest")
    if nodes is None:
        return WorkerPoolReading(**known)
    # A node whose workers are still starting counts with its room, and as one that can add more.
    ours = (
        nodes
        if waits.waiting is None
        else [each for each in nodes if each.ingestion and not each.ingestion.problem]
    )
    crews = [(each, own) for each in ours if each.ingestion and (own := each.ingestion.crews.get(pool))]
    causes = [own.used_up for _, own in crews if own.used_up]
    used_up = (
        None
        if waits.waiting is None or len(causes) < len(ours)
        else causes[0]
        if causes
        else "none runs them"
    )
    return WorkerPoolReading(
        **known,
        room=sum(max(each.units - each.units_used, 0) for each in ours),
        workers=sum(own.workers for _, own in crews),
        busy=sum(own.busy for _, own in crews),
        load=round(sum(node.units * own.load for node, own in crews), 3),
        pages=round(sum(own.pages for _, own in crews), 3) if crews else None,
        used_up=used_up,
    )


class SourceKeeper:
    """Makes the ledger's ingestion jobs match the config, once in each term as leader."""

    def __init__(self, installation: Installation) -> None:
        self._installation, self._outage = installation, Outage(log, "The sources are in the ledger.")
        self._term: float | None = None

    def maintain(self, term: float | None) -> None:
        config = self._installation.config
        if term == self._term or not (config.sources or config.worker_pools):
            return
        from tidegate.jobs.kinds import ingestion_jobs
        from tidegate.stores.database import Database
        from tidegate.stores.ingestion import IngestionStore

        try:
            if config.sources or self._installation.has_ledger:
                with closing(
                    Database(self._installation.ledger.model_copy(update={"timeout": LEDGER_TIMEOUT}))
                ) as database:
                    IngestionStore(database).sync(
                        ingestion_jobs(self._installation), config.tenant_jobs, whole=True
                    )
            self._term = term
            self._outage.succeeded()
        except TidegateError as error:
            self._outage.failed(error)

"""The kinds of job, and how each is asked for."""

import hashlib
from typing import NamedTuple

from tidegate.model.codec import to_plain
from tidegate.model.config import Config
from tidegate.model.jobs import Job
from tidegate.model.lake import LakeRange
from tidegate.model.parked import Selection

DAY = 86400.0


class Kind(NamedTuple):
    function: str
    """`module:function`. It takes a `Run` and returns the result. It is imported only when it runs."""
    own_process: bool = False
    """For work that starts Spark."""


KINDS = {
    "replay": Kind("tidegate.parking.replay:replay", own_process=True),
    "reprocess": Kind("tidegate.pipeline.reprocessing:reprocess", own_process=True),
    "recover": Kind("tidegate.parking.recovery:recover"),
    "clean_up": Kind("tidegate.parking.clean_up:clean_up"),
}


def replay_job(
    selection: Selection, author: str, *, rate: float | None = None, only_due: bool = False
) -> Job:
    given = {name: value for name, value in to_plain(selection).items() if value not in (None, [])}
    options = {name: value for name, value in (("rate", rate), ("only_due", only_due)) if value}
    return Job(kind="replay", arguments={"selection": given, **options}, author=author, timeout=DAY)


def reprocess_job(wanted: LakeRange, author: str) -> Job:
    """Two at once would each take an event's earlier outcome out of the books."""
    return Job(
        kind="reprocess",
        arguments=to_plain(wanted),
        author=author,
        timeout=DAY,
        excludes=f"reprocess {wanted.pipeline}",
    )


def upkeep_job(kind: str, author: str = "tidegate", recurrence: str | None = None) -> Job:
    return Job(
        kind=kind, author=author, recurrence=recurrence, excludes=kind, timeout=3600.0, most_attempts=3
    )


def recurring_jobs(config: Config) -> list[Job]:
    return [
        upkeep_job("recover", recurrence=config.jobs.recover),
        upkeep_job("clean_up", recurrence=config.jobs.clean_up),
    ]


def config_digest(config: Config) -> str:
    """A command leaves its job to an agent only if that agent would do the same with it."""
    return hashlib.sha256(config.model_dump_json(include={"pipelines", "storage"}).encode()).hexdigest()[:16]

"""Attaching a user's own streaming query."""

import atexit
import logging
import os
import threading
from pathlib import Path
from typing import TYPE_CHECKING, Self

from tidegate.agent.orders import AgentLink
from tidegate.errors import InputError
from tidegate.installation import Installation
from tidegate.kafka.access import KafkaAccess
from tidegate.spark.follower import STEP_SECONDS, Follower
from tidegate.spark.group_commits import GroupCommits

if TYPE_CHECKING:
    from pyspark.sql import SparkSession
    from pyspark.sql.streaming.query import StreamingQuery

log = logging.getLogger(__name__)

ConfigFile = str | os.PathLike[str] | None


def attach(
    query: "StreamingQuery", virtual_cluster: str | None = None, *, config: ConfigFile = None
) -> "Attachment":
    """Commit a running query's offsets to its group, and resize its executors by the plan.

    This returns at once, and works in the background until the query ends. In a job that an agent
    starts, `virtual_cluster` and `config` are already known.
    """
    from pyspark.sql import SparkSession

    link = AgentLink.inherited()
    installation = _installation(config, link)
    name = virtual_cluster or (link.name if link else None)
    if name is None:
        raise InputError('Name the virtual cluster, as in attach(query, "main").')
    installation.virtual_cluster(name)
    return Attachment(
        SparkSession.active(), query, installation, name, link.folder / "session" if link else None
    )


def kafka_options(*, config: ConfigFile = None) -> dict[str, str]:
    """The config's brokers, TLS and SASL settings, as options for Spark's Kafka source or sink."""
    return source_options(
        KafkaAccess.from_settings(_installation(config, AgentLink.inherited()).config.kafka)
    )


def source_options(access: KafkaAccess) -> dict[str, str]:
    return {f"kafka.{name}": value for name, value in access.for_java().items()}


def _installation(config: ConfigFile, link: AgentLink | None) -> Installation:
    if config is None and link:
        return link.installation
    return Installation.find(None if config is None else Path(config), None)


class Attachment:
    """What `attach` returns. Only `close`, and use as a context manager, are public."""

    def __init__(
        self,
        spark: "SparkSession",
        query: "StreamingQuery",
        installation: Installation,
        name: str,
        session_file: Path | None,
    ) -> None:
        config = installation.config
        self._query = query
        self._commits = GroupCommits(KafkaAccess.from_settings(config.kafka), config.group_of(name))
        self._follower = Follower(
            spark,
            config,
            name,
            splits_partitions=False,
            alerts=self._commits.alerts,
            session_file=session_file,
        )
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._follow, name="tidegate", daemon=True)
        self._thread.start()
        atexit.register(self.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Commit the last finished batch and stop following the plan. The query and its executors stay."""
        atexit.unregister(self.close)
        self._closing.set()
        self._thread.join()

    def _follow(self) -> None:
        from py4j.protocol import Py4JError

        try:
            last = False
            while not last:
                last = self._closing.wait(STEP_SECONDS) or not self._query.isActive
                if (progress := self._follower.step(self._query)) and progress.ends:
                    self._commits.advance(progress.ends)
        except (Py4JError, OSError):
            log.info("Spark has stopped, so the query no longer follows the plan.")
        finally:
            self._commits.close()
            self._follower.close()

"""The ledger: who owns each topic, how far it is done, and which files each batch made."""

import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from alembic import command
from alembic.config import Config as AlembicConfig
from alembic.util import CommandError
from sqlalchemy import URL, Connection, create_engine, delete, event, insert, select, update
from sqlalchemy.exc import DBAPIError

from tidegate.errors import LaterFormatError, ServiceError, TidegateError
from tidegate.stores import ledger_tables as tables

Partition = tuple[str, int]
LOCK_SECONDS = 30


class FencedError(TidegateError):
    """Another driver has taken over the topics."""


class Owner(NamedTuple):
    virtual_cluster: str
    id: str
    """One run of one driver."""


class Gap(NamedTuple):
    """Offsets that retention removed before they were read."""

    topic: str
    partition: int
    first_offset: int
    next_offset: int


class BatchFile(NamedTuple):
    kind: str
    staged_path: Path
    path: Path
    events: int
    bytes: int


@dataclass(frozen=True, kw_only=True)
class Batch:
    id: str
    ranges: Mapping[Partition, tuple[int, int]]
    """The first offset of each partition, and the one after its last."""
    files: tuple[BatchFile, ...] = ()
    loaded: int = 0
    dropped: int = 0
    parked: int = 0


class Ledger:
    def __init__(self, path: Path) -> None:
        self._path = path
        path.parent.mkdir(parents=True, exist_ok=True)
        self._engine = create_engine(
            URL.create("sqlite", database=str(path)), connect_args={"timeout": LOCK_SECONDS}
        )
        event.listen(self._engine, "connect", _configure_sqlite)
        # The write lock is taken first, so that a check and the writes that rely on it cannot be parted.
        event.listen(self._engine, "begin", lambda connection: connection.exec_driver_sql("BEGIN IMMEDIATE"))
        self._migrate()

    def close(self) -> None:
        self._engine.dispose()

    def claim(self, owner: Owner, topic_ids: Mapping[str, str]) -> None:
        """Become the topics' only owner. One that was deleted and made again starts from its beginning."""
        with self._transaction() as sql:
            known = {row.topic: row.topic_id for row in sql.execute(select(tables.topics))}
            for topic, topic_id in topic_ids.items():
                values = {"topic_id": topic_id, "virtual_cluster": owner.virtual_cluster, "owner": owner.id}
                if topic not in known:
                    sql.execute(insert(tables.topics).values(topic=topic, **values))
                    continue
                sql.execute(update(tables.topics).where(tables.topics.c.topic == topic).values(values))
                if known[topic] != topic_id:
                    sql.execute(
                        update(tables.offsets).where(tables.offsets.c.topic == topic).values(next_offset=0)
                    )

    def check_owner(self, owner: Owner, topics: Collection[str]) -> None:
        with self._transaction() as sql:
            _check_owner(sql, owner, topics)

    def resume(
        self, owner: Owner, spans: Mapping[Partition, tuple[int, int]], commits: Mapping[Partition, int]
    ) -> tuple[dict[Partition, int], list[Gap]]:
        """Where to start each partition. The group's commit counts only if the ledger has never seen it."""
        starts, gaps = {}, []
        with self._transaction() as sql:
            _check_owner(sql, owner, {topic for topic, _ in spans})
            done = _offsets(sql)
            for key, (start, end) in spans.items():
                reached = done.get(key, commits.get(key, start))
                if reached < start:
                    gaps.append(Gap(*key, reached, start))
                    sql.execute(insert(tables.gaps).values(**gaps[-1]._asdict(), found_at=time.time()))
                starts[key] = min(max(reached, start), end)
                if starts[key] != done.get(key):
                    _set_offset(sql, key, starts[key])
        return starts, gaps

    def commit(self, owner: Owner, batch: Batch) -> None:
        """The commit point. Before it the batch has not happened, and after it, it has."""
        with self._transaction() as sql:
            _check_owner(sql, owner, {topic for topic, _ in batch.ranges})
            done = _offsets(sql)
            sql.execute(
                insert(tables.batches).values(
                    id=batch.id,
                    virtual_cluster=owner.virtual_cluster,
                    owner=owner.id,
                    committed_at=time.time(),
                    loaded=batch.loaded,
                    dropped=batch.dropped,
                    parked=batch.parked,
                    finished=False,
                )
            )
            for (topic, partition), (first, after) in batch.ranges.items():
                if first != (reached := done.get((topic, partition))):
                    raise TidegateError(
                        f"A batch starts {topic}:{partition} at {first}, but the ledger is at {reached}."
                    )
                _set_offset(sql, (topic, partition), after)
                where = {"batch": batch.id, "topic": topic, "partition": partition}
                sql.execute(
                    insert(tables.batch_ranges).values(**where, first_offset=first, next_offset=after)
                )
            for file in batch.files:
                paths = {"staged_path": str(file.staged_path), "path": str(file.path)}
                sql.execute(insert(tables.batch_files).values({"batch": batch.id, **file._asdict(), **paths}))

    def unfinished(self) -> dict[str, list[BatchFile]]:
        """Committed batches whose files may not be in place yet, oldest first."""
        batches, files = tables.batches, tables.batch_files
        with self._transaction() as sql:
            waiting = sql.scalars(
                select(batches.c.id).where(~batches.c.finished).order_by(batches.c.committed_at)
            ).all()
            return {
                batch: [
                    BatchFile(row.kind, Path(row.staged_path), Path(row.path), row.events, row.bytes)
                    for row in sql.execute(select(files).where(files.c.batch == batch))
                ]
                for batch in waiting
            }

    def finish(self, batch: str) -> None:
        with self._transaction() as sql:
            sql.execute(update(tables.batches).where(tables.batches.c.id == batch).values(finished=True))

    def _migrate(self) -> None:
        settings = AlembicConfig()
        settings.set_main_option("script_location", "tidegate.stores:migrations")
        with self._transaction() as sql:
            settings.attributes["connection"] = sql
            try:
                command.upgrade(settings, "head")
            except CommandError as error:
                raise LaterFormatError(
                    f"The ledger {self._path} is from a later release ({error})."
                ) from None

    @contextmanager
    def _transaction(self) -> Iterator[Connection]:
        try:
            with self._engine.begin() as connection:
                yield connection
        except DBAPIError as error:
            raise ServiceError(f"The ledger {self._path} failed: {error.orig}.") from error


def _configure_sqlite(connection: Any, _: object) -> None:
    connection.isolation_level = None  # or the driver would begin transactions late, and none for DDL
    connection.execute("PRAGMA foreign_keys = ON")
    connection.execute("PRAGMA synchronous = FULL")


def _check_owner(sql: Connection, owner: Owner, topics: Collection[str]) -> None:
    owners = {row.topic: row for row in sql.execute(select(tables.topics))}
    for topic in sorted(topics):
        if (row := owners.get(topic)) is None or row.owner != owner.id:
            successor = f"{row.owner}, of virtual cluster {row.virtual_cluster}," if row else "nobody"
            raise FencedError(
                f"This driver stops, because {successor} now owns {topic}. Only its owner may write."
            )


def _offsets(sql: Connection) -> dict[Partition, int]:
    return {(topic, partition): reached for topic, partition, reached in sql.execute(select(tables.offsets))}


def _set_offset(sql: Connection, key: Partition, reached: int) -> None:
    offsets = tables.offsets
    sql.execute(delete(offsets).where(offsets.c.topic == key[0], offsets.c.partition == key[1]))
    sql.execute(insert(offsets).values(topic=key[0], partition=key[1], next_offset=reached))

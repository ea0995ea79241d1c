import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import create_engine

from tidegate.errors import LaterFormatError, ServiceError, TidegateError
from tidegate.stores.ledger import Batch, BatchFile, FencedError, Gap, Ledger, Owner
from tidegate.stores.ledger_tables import metadata

FIRST, SECOND = Owner("main", "first"), Owner("main", "second")
PARTITION = ("acme.warehouse", 0)
FILE = BatchFile("events", Path("/staged"), Path("/final"), 10, 99)


@pytest.fixture
def ledger(tmp_path):
    with closing(Ledger(tmp_path / "ledger.db")) as ledger:
        ledger.claim(FIRST, {"acme.warehouse": "id-1"})
        ledger.resume(FIRST, {PARTITION: (0, 100)}, {})
        yield ledger


def batch(name, first, after):
    return Batch(id=name, ranges={PARTITION: (first, after)}, files=(FILE,), loaded=after - first)


def start(ledger, owner=FIRST, span=(0, 100), commit=None):
    starts, gaps = ledger.resume(owner, {PARTITION: span}, {} if commit is None else {PARTITION: commit})
    return starts[PARTITION], gaps


def test_a_commit_advances_the_offsets_and_lists_the_files_until_they_are_in_place(ledger):
    ledger.commit(FIRST, batch("a", 0, 10))
    assert start(ledger) == (10, [])
    assert ledger.unfinished() == {"a": [FILE]}
    ledger.finish("a")
    assert ledger.unfinished() == {}


def test_an_earlier_owner_cannot_commit_and_is_told_why(ledger):
    ledger.claim(SECOND, {"acme.warehouse": "id-1"})
    with pytest.raises(FencedError, match=r"second, of virtual cluster main, now owns acme\.warehouse"):
        ledger.commit(FIRST, batch("a", 0, 10))
    assert (start(ledger, SECOND), ledger.unfinished()) == ((0, []), {})


@pytest.mark.parametrize("first", [0, 5, 11], ids=["repeated", "overlapping", "skipping"])
def test_a_batch_must_start_where_the_last_one_ended(ledger, first):
    ledger.commit(FIRST, batch("a", 0, 10))
    with pytest.raises(TidegateError, match="the ledger is at 10"):
        ledger.commit(FIRST, batch("b", first, 20))
    assert (start(ledger), list(ledger.unfinished())) == ((10, []), ["a"])


def test_the_groups_commit_counts_only_for_a_partition_that_is_new(ledger):
    starts, _ = ledger.resume(
        FIRST, {PARTITION: (0, 99), ("acme.warehouse", 1): (0, 99)}, {PARTITION: 7, ("acme.warehouse", 1): 8}
    )
    assert list(starts.values()) == [0, 8]


def test_a_gap_that_retention_made_is_reported_once_and_the_rest_goes_on(ledger):
    assert start(ledger, span=(40, 100)) == (40, [Gap(*PARTITION, 0, 40)])
    assert start(ledger, span=(40, 100)) == (40, [])


def test_a_topic_that_was_made_again_starts_from_its_beginning(ledger):
    ledger.commit(FIRST, batch("a", 0, 10))
    ledger.claim(FIRST, {"acme.warehouse": "id-2"})
    assert start(ledger) == (0, [])


def test_the_migrations_lead_to_todays_tables(ledger, tmp_path):
    engine = create_engine(f"sqlite:///{tmp_path / 'ledger.db'}")
    with engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []
    engine.dispose()


def test_a_ledger_from_a_later_release_is_refused(ledger, tmp_path):
    with closing(sqlite3.connect(tmp_path / "ledger.db")) as database, database:
        database.execute("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(LaterFormatError, match="from a later release"):
        Ledger(tmp_path / "ledger.db")


def test_a_file_that_is_no_ledger_is_named(tmp_path):
    (tmp_path / "other.db").write_text("words " * 100)
    with pytest.raises(ServiceError, match=r"other\.db failed: file is not a database"):
        Ledger(tmp_path / "other.db")

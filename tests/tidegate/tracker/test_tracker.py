import subprocess
import sys
from datetime import UTC, datetime

import pytest

from tests.support.waiting import Clock
from tidegate import Event
from tidegate.tracker import layout
from tidegate.tracker.recorder import SEAL_SECONDS, Recorder
from tidegate.tracker.trail import find_trail
from tidegate.tracker.upkeep import MERGE_AT, Upkeep

NOON = datetime(2026, 1, 5, 12, tzinfo=UTC).timestamp()
DAY = 86400


@pytest.fixture
def directory(tmp_path):
    return tmp_path / "it's [a] folder*"


def event(name, offset=0):
    where = {"topic": "acme.warehouse", "partition": 2, "offset": offset}
    return Event(id=name, tenant="acme", time=datetime.now(UTC), key=None, value=b"payload", **where)


def record(directory, *names, at=NOON, node="007"):
    recorder = Recorder(directory, node, "main", Clock(at))
    for offset, name in enumerate(names):
        recorder.record(event(name, offset), "handler", "handled")
    recorder.close()


def upkeep(directory, now=NOON):
    keeper = Upkeep(directory, keep=30 * DAY)
    keeper.run(now)
    return keeper.health


def test_a_trail_is_the_same_before_and_after_compaction(directory):
    record(directory, "a", "b")
    record(directory, "b", at=NOON + DAY, node="n2")
    before = find_trail(directory, "b")
    health = upkeep(directory)
    assert [(trace.node, trace.time) for trace in before] == [("007", NOON), ("n2", NOON + DAY)]
    assert find_trail(directory, "b") == before
    assert (health.waiting_files, health.problem, health.stored_bytes > 0) == (0, None, True)
    folders = [str(path.parent.relative_to(directory)) for path in layout.compacted_files(directory)]
    assert folders == ["date=2026-01-05/node=007", "date=2026-01-06/node=n2"]


@pytest.mark.parametrize("name", ["' OR 1=1 --", "%", "two\nlines", "café \N{WATER WAVE}", "nul\x00"])
def test_any_text_is_just_an_id(directory, name):
    record(directory, name, "other")
    assert [trace.id for trace in find_trail(directory, name)] == [name]


def test_an_event_is_found_by_its_position_too(directory):
    record(directory, "a", "b")
    assert [trace.id for trace in find_trail(directory, "acme.warehouse:2:1")] == ["b"]


def test_a_live_writers_file_is_searched_but_left_alone_until_it_is_old(directory):
    clock = Clock(NOON)
    recorder = Recorder(directory, "n1", "main", clock)
    recorder.record(event("a"), "handler", "handled")
    recorder.flush()
    assert (upkeep(directory).waiting_files, len(find_trail(directory, "a"))) == (1, 1)
    clock.now += SEAL_SECONDS
    recorder.flush()
    assert (upkeep(directory).waiting_files, len(find_trail(directory, "a"))) == (0, 1)


def test_every_whole_line_of_a_killed_writer_is_kept(directory):
    script = f"""
import os, pathlib, types
from tidegate.tracker.recorder import Recorder
recorder = Recorder(pathlib.Path({str(directory)!r}), "n1", "main")
event = types.SimpleNamespace(id="a", tenant=None, topic="t", partition=0, offset=0)
recorder.record(event, "handler", "handled")
recorder.flush()
os.kill(os.getpid(), 9)
"""
    assert subprocess.run([sys.executable, "-c", script], timeout=60, check=False).returncode == -9
    (abandoned,) = layout.incoming_files(directory, layout.OPEN)
    with abandoned.open("a") as file:
        file.write('{"format": 1, "id": "a", "ten')
    assert (upkeep(directory).waiting_files, len(find_trail(directory, "a"))) == (0, 1)


def test_a_crash_during_compaction_doubles_nothing(directory):
    record(directory, "a")
    (sealed,) = layout.incoming_files(directory, layout.SEALED)
    content = sealed.read_bytes()
    upkeep(directory)
    sealed.write_bytes(content)
    assert len(find_trail(directory, "a")) == 1


def test_small_files_are_merged(directory):
    for number in range(MERGE_AT):
        record(directory, "a", at=NOON + number)
        upkeep(directory)
    assert (len(layout.compacted_files(directory)), len(find_trail(directory, "a"))) == (1, MERGE_AT)


@pytest.mark.parametrize(("days_later", "kept"), [(30, 1), (31, 0)])
def test_old_days_are_deleted(directory, days_later, kept):
    record(directory, "a")
    upkeep(directory)
    upkeep(directory, NOON + days_later * DAY)
    assert len(find_trail(directory, "a")) == kept


def test_a_recorder_that_cannot_write_sheds_traces_and_recovers(directory):
    directory.write_text("a file is in the way")
    recorder = Recorder(directory, "n1", "main")
    recorder.record(event("a"), "handler", "handled")
    recorder.flush()
    assert (recorder.shed, "cannot write" in recorder.problem, upkeep(directory).healthy) == (1, True, False)
    directory.unlink()
    recorder.record(event("b"), "handler", "handled")
    recorder.close()
    assert (recorder.problem, len(find_trail(directory, "b"))) == (None, 1)

"""No trace is lost without being counted: not on a full disk, and not in a pool's workers."""

import subprocess
import sys
import threading

import pytest

from tests.support.tracking import ask
from tests.support.waiting import wait_for
from tidegate import Recorder
from tidegate.config.connections import AwsSettings
from tidegate.recorder.spool import service
from tidegate.recorder.spool.book import ForgivingBook
from tidegate.recorder.spool.folder import is_locked, spool_in

POOLS = """
import multiprocessing, os, sys, time, tidegate
recorder = tidegate.Recorder(sys.argv[1], flush_interval=3600)

def work(name):
    recorder.record(name, "s", "handled")

def stay_busy(started):
    work(started)
    open(started, "w").close()
    time.sleep(600)

if __name__ == "__main__":
    for method in ("fork", "spawn", "forkserver"):
        with multiprocessing.get_context(method).Pool(2) as pool:  # leaving it sends SIGTERM
            pool.map(work, [f"{method}-{number}" for number in range(499)])
            pool.apply_async(stay_busy, [started := os.path.join(sys.argv[1], method)])
            while not os.path.exists(started):
                time.sleep(0.01)
    if not (child := os.fork()):
        work("bare fork")
        os._exit(0)
    os.waitpid(child, 0)
"""
# A limit on the size of files fails writes as a full disk does, and needs no root.
FULL_DISK = """
import gzip, os, resource, sys, time, tidegate
from pathlib import Path
from tidegate.config.connections import AwsSettings
from tidegate.recorder.spool import book, service
from tidegate.recorder.spool.book import ForgivingBook
from tidegate.recorder.spool.folder import is_locked, spool_in

def limit(size):
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

def until(condition):
    while not condition():
        time.sleep(0.02)

class Store:
    lines = []

    def __init__(self, aws):
        pass

    def put(self, key, data):
        self.lines += gzip.decompress(data).splitlines()

def record():
    recorder = tidegate.Recorder(home, max_wait=0, flush_interval=3600)
    for number in range(50):
        recorder.record("x" * 600 if number >= 2 else number, "s", "handled")
    return recorder

home = Path(sys.argv[1])
service.Storage, service.HEALTH_SECONDS, book.REOPEN_SECONDS = Store, 0.05, 0.1
node = service.NodeShipper(spool := spool_in(home), str(home), AwsSettings())
node.start()
until(lambda: spool.has_book)
limit(600)
if not (child := os.fork()):
    os._exit(record().shed)
in_child = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
(recorder := record()).close(0)
until(lambda: node.health.problem and not spool.waiting())
until(lambda: node.alerts and "96" in node.alerts[0].text)
print(in_child, recorder.shed, len(Store.lines), node.alerts[0].code)
print(node.alerts[0].text, node.health.problem, sep="\\n")
limit(resource.RLIM_INFINITY)
until(lambda: node.health.healthy)
node.close()
"""


def run(tmp_path, text, *arguments):
    (script := tmp_path / "program.py").write_text(text)
    command = [sys.executable, script, tmp_path, *arguments]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert ended.returncode == 0, ended.stderr
    return ended


@pytest.mark.slow
def test_workers_that_are_terminated_lose_nothing_and_their_traces_are_uploaded(tmp_path):
    run(tmp_path, POOLS)
    assert ask(tmp_path, "SELECT count(*), count(DISTINCT id) FROM traces") == [(1501, 1501)]
    spool = spool_in(tmp_path)
    wait_for(lambda: not spool.waiting() and not is_locked(spool.lock), 120)
    assert ask(tmp_path, "SELECT count(*) FROM stored_traces") == [(1501,)]


@pytest.mark.slow
def test_on_a_full_disk_uploads_go_on_and_the_node_tells_how_many_traces_were_shed(tmp_path):
    ended = run(tmp_path, FULL_DISK)
    counts, alert, health = ended.stdout.splitlines()
    assert counts == "48 48 4 traces_shed"
    assert ("96 traces" in alert, "File too large" in alert, "file book" in health) == (True, True, True)
    assert "Traceback" not in ended.stderr


def test_a_nodes_shipper_comes_back_after_its_home_is_deleted(tmp_path):
    spool = spool_in(home := tmp_path / "home")
    node = service.NodeShipper(spool, str(tmp_path), AwsSettings())
    node.start()
    try:
        wait_for(lambda: spool.has_book)
        home.rename(tmp_path / "gone")
        wait_for(lambda: spool.has_book and is_locked(spool.lock))
        with Recorder(home, storage=tmp_path) as recorder:
            recorder.record("a", "s", "handled")
        wait_for(lambda: not spool.waiting())
    finally:
        node.close()
    assert ask(tmp_path, "SELECT id FROM stored_traces") == [("a",)]


def test_a_shipper_gives_way_if_its_home_is_deleted_while_it_starts(tmp_path, monkeypatch):
    def delete_the_home_and_open(*_):
        home.rename(tmp_path / "gone")
        return ForgivingBook(tmp_path / "book", {})

    spool, stop = spool_in(home := tmp_path / "home"), threading.Event()
    monkeypatch.setattr(service, "ForgivingBook", delete_the_home_and_open)
    with service.shipping(spool, str(tmp_path), AwsSettings()) as shipper:
        shipper.step = stop.set
        shipper.run(stop)
    assert not stop.is_set()

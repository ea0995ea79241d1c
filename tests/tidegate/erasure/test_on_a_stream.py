"""An erasure in the middle of a stream, on a real cluster, with an agent to run its job."""

import json
import threading

import pytest

from tests.support.events import written
from tests.support.searching import holders, in_folder
from tests.support.waiting import wait_for

GONE, SECRET = "ada-4711", "lovelace-street"
SLOW = 240  # seconds; Spark takes a while on a small machine


@pytest.mark.heavy
def test_an_id_that_keeps_coming_is_gone_when_the_erasure_ends_and_stays_so(site, kafka, consul, spark):
    pipeline = {"id": "id", "destination": "rows", "wait_per_event": "20ms"}
    site.configure(
        {"pipelines": {"main": pipeline}, "traces": {"compact": "20s"}},
        max_delay="12s",
        moves="off",
        tenants=["acme"],
        max_consumers=1,
        consumer={"pipeline": "main", "stop_deadline": "10s"},
    )
    topic, stop, sent = site.create_topic("acme", 1), threading.Event(), []

    def send():
        while len(sent) < 10 * SLOW and not stop.wait(0.2):
            sent.append(f"bob-{len(sent)}")
            for event in ({"id": GONE, "street": SECRET}, {"id": sent[-1]}):
                site.producer.send(topic, json.dumps(event).encode()).get(timeout=60)

    daemon = site.start_daemon("--agent", "--node", "n1")
    (sender := threading.Thread(target=send)).start()
    try:
        wait_for(lambda: written(site)[GONE], SLOW)
        report = site.json("erase", GONE, "--yes", status=0)
        assert (report["removed"]["rows"] > 0, written(site)[GONE]) == (True, 0)
        then = len(sent)
        wait_for(lambda: len(sent) > then + 5)
    finally:
        stop.set()
        sender.join()
    wait_for(lambda: written(site).keys() >= set(sent), SLOW)
    assert site.json("jobs", "show", report["job"])["worker"].startswith("n1")
    audit = site.json("audit", "--restore", status=0)
    assert (audit["received"], audit["missing"], audit["dropped"] >= 5) == (2 * len(sent), 0, True)
    site.stop(daemon.process)
    assert (written(site), holders(in_folder(site.folder), GONE, SECRET)) == (dict.fromkeys(sent, 1), [])

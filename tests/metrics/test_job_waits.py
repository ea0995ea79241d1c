"""Wait times from a real Prometheus."""

import pytest

from metrics.job_waits import WaitMonitor
from tests.support.tracking import installed


def read(tmp_path, url, query):
    pools = {"theirs": {"wait_query": {"url": url, "query": query, "timeout": "2s"}}, "ours": {}}
    waits = WaitMonitor(installed(tmp_path, worker_pools=pools)).read()
    assert waits["ours"].longest == 0
    return waits["theirs"]


def test_the_longest_wait_counts_and_its_labels_name_the_groups(tmp_path, prometheus):
    labelled = (
        f'label_replace(vector({wait}), "tenant", "{name}", "", "")'
        for name, wait in (("a", 3), ("b", 40.5), ("c", "NaN"))
    )
    waits = read(tmp_path, prometheus, " or ".join(labelled))
    assert (waits.longest, waits.waiting, waits.by_tenant) == (40.5, None, {"b": 40.5, "a": 3})
    assert read(tmp_path, f"{prometheus}/", "7").longest == 7


@pytest.mark.parametrize(
    ("path", "query", "cause"),
    [
        ("", "absent_metric", "has no value"),
        ("", "max(", "could not run"),
        ("/elsewhere", "1", "no instant vector"),
    ],
)
def test_no_answer_is_unknown_and_never_zero(tmp_path, prometheus, path, query, cause):
    assert cause in read(tmp_path, prometheus + path, query)


def test_a_prometheus_that_is_away_blinds_no_other_pool(tmp_path):
    assert "Cannot reach" in read(tmp_path, "http://127.0.0.1:9", "1")

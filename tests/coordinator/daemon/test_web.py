import time

import pytest
import requests

from coordinator.daemon.web import create_app, serving
from metrics.exposition import Exposition
from tidegate.model.plan import Plan, Reason, VirtualClusterPlan
from tidegate.model.status import Status


@pytest.mark.parametrize(
    ("age", "lag", "name", "status"),
    [
        (0, 5, "main", 200),
        (60, 5, "main", 503),
        (0, None, "main", 503),
        (None, 5, "main", 503),
        (0, 5, "other", 404),
    ],
    ids=["fresh", "stale", "lag unknown", "no plan", "no such name"],
)
def test_keda_gets_the_size_only_while_it_is_current(age, lag, name, status):
    own = VirtualClusterPlan(consumers=4, max_delay=60, lag=lag, reasons=(Reason("on_time", ""),))
    plan = None if age is None else Plan(time=time.time() - age, virtual_clusters={"main": own})
    app = create_app(Exposition(), lambda: Status(plan=plan), lambda: None, lambda: None, interval=5)
    with serving(app, "127.0.0.1:0") as url:
        reply = requests.get(f"{url}/v1/wanted/{name}", timeout=10)
    assert (reply.status_code, reply.json().get("consumers")) == (status, 4 if status == 200 else None)

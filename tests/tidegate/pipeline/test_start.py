"""A driver that starts while its ledger is away. Spark is not started before the ledger answers."""

import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from coordinator.sandbox.postgresql import PASSWORD
from tests.support.links import Link
from tests.support.waiting import wait_for
from tidegate.config.pipelines import LedgerSettings
from tidegate.model.reports import ConsumerReport
from tidegate.pipeline.driver_loop import open_ledger, run_pipeline


@pytest.fixture
def away(postgresql):
    server, reports = postgresql.server, []
    with Link(server.port) as network:
        network.refuse()
        url = server.url(server.create_database()).replace(f":{server.port}/", f":{network.port}/")
        installation = SimpleNamespace(config=None, ledger=LedgerSettings(url=url, password=PASSWORD))
        link = SimpleNamespace(installation=installation, report=reports.append)
        yield SimpleNamespace(network=network, link=link, reports=reports, stop=threading.Event())


def test_it_waits_with_an_alert_and_is_no_crash(away):
    with ThreadPoolExecutor() as thread:
        ended = thread.submit(run_pipeline, away.link, away.stop)
        wait_for(lambda: away.reports or ended.done())
        away.stop.set()
        ended.result()
    (alert,) = away.reports[-1].alerts
    assert (alert.code, away.network.address in alert.text) == ("query_failed", True)


def test_it_goes_on_once_the_ledger_answers(away):
    with ThreadPoolExecutor() as thread:
        opened = thread.submit(open_ledger, away.link, away.stop)
        wait_for(lambda: away.reports)
        away.network.mend()
        opened.result().close()
    assert away.reports[-1] == ConsumerReport()

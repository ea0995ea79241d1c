"""Real servers, started once on first use. A warden stops them even if pytest is killed."""

import os
import signal
from contextlib import closing

import pytest
from hypothesis import settings

from coordinator.sandbox.consul import ConsulServer
from coordinator.sandbox.kafka import KafkaServer
from coordinator.sandbox.process import NO_CLOUD, accepts_connections, free_ports, stop
from coordinator.sandbox.spark import SparkCluster
from tests.support.aws import Moto
from tests.support.certificates import Certificates, secure_listeners
from tests.support.kubernetes import Cluster
from tests.support.servers import Running
from tests.support.site import Site
from tidegate.agent.warden import Warden
from tidegate.downloads.java import java_home

NEEDS_A_SERVER = {"kafka", "consul", "own_kafka", "own_consul", "spark", "java", "kubernetes", "moto"}

settings.register_profile("seeded", derandomize=True, database=None, max_examples=100, deadline=None)
settings.load_profile("seeded")
# A shell's background job ignores Ctrl-C, and so would every process that a test sends one to.
signal.signal(signal.SIGINT, signal.default_int_handler)
os.environ.update(NO_CLOUD)
for inherited in ("TIDEGATE_CONFIG", "TIDEGATE_HOME", "CONSUL_HTTP_TOKEN"):
    os.environ.pop(inherited, None)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if NEEDS_A_SERVER.intersection(item.fixturenames):
            item.add_marker("servers")


@pytest.fixture(scope="session")
def warden():
    with closing(Warden()) as warden:
        yield warden


@pytest.fixture(scope="session")
def java():
    return java_home()


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    return Certificates(tmp_path_factory.mktemp("certificates"))


@pytest.fixture(scope="session")
def kafka(tmp_path_factory, warden, certificates):
    """One broker. Beside plain text, it listens with mutual TLS and with SASL over TLS."""
    port, controller, mutual, login = free_ports(4)
    overrides = secure_listeners(certificates, port, controller, mutual, login)
    with Running(
        KafkaServer(tmp_path_factory.mktemp("kafka"), port, controller, overrides), warden
    ) as running:
        running.mutual_tls, running.sasl_tls = f"127.0.0.1:{mutual}", f"127.0.0.1:{login}"
        yield running


@pytest.fixture(scope="session")
def consul(tmp_path_factory, warden):
    with Running(ConsulServer(tmp_path_factory.mktemp("consul"), free_ports(3)), warden) as running:
        yield running


@pytest.fixture
def own_kafka(tmp_path, warden):
    """For a test that freezes or kills it."""
    with Running(KafkaServer(tmp_path / "kafka", *free_ports(2)), warden) as running:
        yield running


@pytest.fixture
def own_consul(tmp_path, warden):
    with Running(ConsulServer(tmp_path / "consul", free_ports(3)), warden) as running:
        yield running


@pytest.fixture(scope="module")
def spark(tmp_path_factory, warden):
    cluster = SparkCluster(tmp_path_factory.mktemp("spark"), free_ports(3))
    master, worker = cluster.start_master(warden), cluster.start_worker(warden)
    master.wait_until(lambda: accepts_connections(cluster.ports[0]))
    yield cluster
    stop([master, worker], warden)


@pytest.fixture(scope="module")
def kubernetes(tmp_path_factory, warden):
    with Cluster(tmp_path_factory.mktemp("kubernetes"), warden) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def moto(tmp_path_factory, warden):
    with closing(Moto(tmp_path_factory.mktemp("moto"), warden)) as server:
        yield server


@pytest.fixture
def site(request, tmp_path, warden):
    """An installation that uses whichever servers the test asks for."""

    def server(*names):
        return next((request.getfixturevalue(name) for name in names if name in request.fixturenames), None)

    servers = server("own_kafka", "kafka"), server("own_consul", "consul"), server("spark")
    with closing(Site(tmp_path / "site", warden, *servers)) as site:
        yield site

import shutil

import pytest

from coordinator.sandbox.postgresql import PostgreSQLServer
from coordinator.sandbox.process import free_ports
from tests.security.guarded import GuardedConsul, GuardedKafka, GuardedPostgreSQL
from tests.support.certificates import Certificates
from tests.support.servers import Running


@pytest.fixture(scope="session")
def strangers(tmp_path_factory):
    """Certificates of an authority that no server here knows."""
    return Certificates(tmp_path_factory.mktemp("strangers"), "another authority")


@pytest.fixture
def folder(tmp_path, certificates, strangers):
    """A config's folder, with the certificates in it. Its name needs escaping in a URL."""
    folder = shutil.copytree(certificates.folder, tmp_path / "a b+c&d")
    shutil.copytree(strangers.folder, folder / "strangers")
    for key in folder.rglob("*.key"):
        key.chmod(0o600)
    return folder


@pytest.fixture(scope="session")
def guarded_consul(tmp_path_factory, warden, certificates):
    with Running(GuardedConsul(tmp_path_factory.mktemp("guarded-consul"), certificates), warden) as running:
        yield running.server


@pytest.fixture(scope="session")
def guarded_kafka(tmp_path_factory, warden, certificates):
    with Running(GuardedKafka(tmp_path_factory.mktemp("guarded-kafka"), certificates), warden) as running:
        running.server.grant()
        yield running.server


@pytest.fixture(scope="session")
def guarded_postgresql(tmp_path_factory, warden, certificates):
    server = PostgreSQLServer(tmp_path_factory.mktemp("guarded-postgresql"), *free_ports(1))
    try:
        with Running(server, warden):
            yield GuardedPostgreSQL(server, certificates)
    finally:
        server.remove()

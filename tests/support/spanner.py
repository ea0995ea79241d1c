import os
import shutil
import uuid
from pathlib import Path

from google.auth.credentials import AnonymousCredentials
from google.cloud import spanner_v1

from coordinator.sandbox.process import Background, accepts_connections


def emulator_program():
    """Google ships it with its command line tools, and through no package registry."""
    homes = [
        "/usr/lib/google-cloud-sdk/bin",
        *([Path(own).resolve().parent] if (own := shutil.which("gcloud")) else []),
    ]
    places = os.pathsep.join((*(f"{each}/cloud_spanner_emulator" for each in homes), os.environ["PATH"]))
    program = shutil.which("emulator_main", path=places)
    assert program, "Install Google's Spanner emulator: gcloud components install cloud-spanner-emulator"
    return program


class SpannerServer:
    def __init__(self, folder, port):
        self.folder, self.port, self.address = folder, port, f"127.0.0.1:{port}"

    def start(self, warden):
        return Background.start(
            "spanner", [emulator_program(), "--host_port", self.address], self.folder, warden
        )

    def ready(self):
        return accepts_connections(self.port)

    def create_database(self):
        local = {"credentials": AnonymousCredentials(), "client_options": {"api_endpoint": self.address}}
        client, name = (
            spanner_v1.Client(project="p", disable_builtin_metrics=True, **local),
            f"i{uuid.uuid4().hex[:8]}",
        )
        instance = client.instance(name, "projects/p/instanceConfigs/emulator-config")
        instance.create().result(30)
        (database := instance.database("events")).create().result(30)
        return f"spanner://p/{name}/events", database

"""What the routes know of the daemon."""

from collections.abc import Callable

from metrics.exposition import Exposition
from tidegate.installation import Installation
from tidegate.model.status import Status

Probe = Callable[[], str | None]
"""Returns what is wrong, if anything."""


class Backend:
    def __init__(
        self,
        installation: Installation,
        exposition: Exposition,
        status: Callable[[], Status],
        health: Probe,
        readiness: Probe,
    ) -> None:
        self.installation, self.config, self.exposition = installation, installation.config, exposition
        self.status, self.health, self.readiness = status, health, readiness

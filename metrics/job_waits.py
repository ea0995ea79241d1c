"""The delay monitor: each worker pool's wait times, from the ledger or from a Prometheus query."""

import logging
import math
import time
from collections import defaultdict
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote, urlsplit

import requests

from tidegate.errors import FormatError, InputError, ServiceError
from tidegate.installation import Installation
from tidegate.logs import Outage
from tidegate.model.sources import WaitQuery
from tidegate.model.waits import WaitGroup, Waits, summed

if TYPE_CHECKING:
    from tidegate.stores.database import Database

log = logging.getLogger(__name__)

LEDGER_TIMEOUT = 3.0  # a round must not wait for as long as a batch may
LARGEST_ANSWER = 16 * 2**20


class WaitMonitor:
    def __init__(self, installation: Installation) -> None:
        self._installation, self._pools = installation, installation.config.all_worker_pools
        self._database: Database | None = None
        self._outage = Outage(log, "Wait times can be read again.")

    def read(self) -> dict[str, Waits | str]:
        """A text says why a pool's are unknown."""
        groups, problems = self.groups()
        by_pool = defaultdict(list)
        for each in groups:
            by_pool[each.pool].append(each)
        self._outage.failed(ServiceError(min(problems.values()))) if problems else self._outage.succeeded()
        return {
            name: problems.get(name) or summed(by_pool[name], counted=not own.wait_query)
            for name, own in self._pools.items()
        }

    def groups(self) -> tuple[list[WaitGroup], dict[str, str]]:
        groups, problems = list[WaitGroup](), dict[str, str]()
        if ours := [name for name, own in self._pools.items() if not own.wait_query]:
            try:
                groups += [each for each in self._from_the_ledger() if each.pool in ours]
            except (ServiceError, FormatError, InputError) as error:
                problems = dict.fromkeys(ours, str(error))
        for name, own in self._pools.items():
            try:
                groups += query_waits(name, own.wait_query) if own.wait_query else []
            except (ServiceError, InputError) as error:
                problems[name] = str(error)
        return groups, problems

    def close(self) -> None:
        if self._database:
            self._database.close()

    def _from_the_ledger(self) -> list[WaitGroup]:
        from tidegate.stores.database import Database
        from tidegate.stores.waits import read_waits

        if not self._installation.has_ledger:
            return []
        if self._database is None:
            self._database = Database(
                self._installation.ledger.model_copy(update={"timeout": LEDGER_TIMEOUT})
            )
        return read_waits(self._database, time.time())


def query_waits(pool: str, settings: WaitQuery) -> list[WaitGroup]:
    """No series is not the same as no wait: the exporter may be down."""
    name, user = f"Prometheus at {settings.url}", urlsplit(settings.url).username
    login = (unquote(user), settings.password.reveal()) if user and settings.password else None
    asked = {"query": settings.query, "timeout": f"{math.ceil(settings.timeout)}s"}
    try:
        reply = requests.get(
            f"{settings.url.rstrip('/')}/api/v1/query", asked, auth=login, timeout=settings.timeout
        )
        answer: Any = (
            reply.json() if len(reply.content) <= LARGEST_ANSWER else {"error": "its answer is too large"}
        )
        if "error" in answer:
            raise ServiceError(f"{name} could not run the query: {answer['error']}.")
        kind, result = answer["data"]["resultType"], answer["data"]["result"]
        series = [{"metric": {}, "value": result}] if kind == "scalar" else result
        waits = [(each["metric"], float(each["value"][1])) for each in series]
    except (ValueError, KeyError, TypeError, IndexError):
        raise ServiceError(
            f"{name} gave no instant vector. Check the URL, the login and the query."
        ) from None
    except requests.RequestException:
        raise ServiceError(f"Cannot reach {name}.") from None
    groups = [
        WaitGroup(
            pool,
            labels.get("connector", "")[:100],
            labels.get("tenant", "")[:100],
            0,
            max(wait, 0),
            max(wait, 0),
        )
        for labels, wait in waits
        if math.isfinite(wait)
    ]
    if not groups:
        raise ServiceError(f"{name} has no value for the query. If that means no wait, add `or vector(0)`.")
    return groups

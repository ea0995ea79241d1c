"""Every region's status at once."""

from collections import defaultdict
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from coordinator.daemon.region import read_status
from tidegate.errors import TidegateError
from tidegate.model.config import Config
from tidegate.model.connections import ConsulSettings
from tidegate.model.plan import Reason
from tidegate.model.status import Status
from tidegate.stores.consul import Consul

UNNAMED = "default"


@dataclass(frozen=True)
class Regions:
    regions: dict[str, Status]
    alerts: tuple[Reason, ...] = ()

    @property
    def has_alerts(self) -> bool:
        return bool(self.alerts) or any(each.has_alerts for each in self.regions.values())


def read_regions(config: Config) -> Regions:
    """One that cannot be reached hides no other. All regions can share one list that names them all."""
    listed = {(each.url, each.prefix) for each in config.regions.values()}
    has_own = config.region or not config.regions or "consul" in config.model_fields_set
    own = (
        has_own
        and config.region not in config.regions
        and (config.consul.url, config.consul.prefix) not in listed
    )
    places = ({config.region or UNNAMED: config.consul} if own else {}) | config.regions
    with ThreadPoolExecutor(len(places)) as threads:
        statuses = dict(zip(places, threads.map(_status, places.values()), strict=True))
    return Regions(statuses, _shared_tenants(statuses))


def _status(settings: ConsulSettings) -> Status:
    try:
        return read_status(Consul(settings))
    except TidegateError as error:
        return Status(alerts=(Reason("region_unreachable", str(error)),))


def _shared_tenants(statuses: Mapping[str, Status]) -> tuple[Reason, ...]:
    homes: dict[str, set[str]] = defaultdict(set)
    for region, status in statuses.items():
        for tenants in status.plan.tenants.values() if status.plan else ():
            for tenant in tenants:
                homes[tenant].add(region)
    return tuple(
        Reason(
            "tenant_in_two_regions", f"{tenant} is served in {' and '.join(sorted(own))}. It belongs to one."
        )
        for tenant, own in sorted(homes.items())
        if len(own) > 1
    )

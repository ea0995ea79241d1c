"""Reads the nodes' and the Spark drivers' reports: their CPU, their health and what they run."""

from typing import TypeVar

from tidegate.errors import FormatError
from tidegate.model.codec import decode
from tidegate.model.reports import DriverReport, Fleet, NodeReport
from tidegate.stores import keys
from tidegate.stores.consul import Consul

Report = TypeVar("Report")


def read_fleet(consul: Consul) -> Fleet:
    unreadable: list[str] = []

    def read(folder: str, kind: type[Report]) -> dict[str, Report]:
        reports = {}
        for name, entry in consul.under(folder).items():
            if entry.session is None:  # nobody keeps it alive, so it is a leftover
                continue
            try:
                reports[name] = decode(kind, entry.value, f"Consul key {consul.path(folder)}/{name}")
            except FormatError as error:
                unreadable.append(str(error))
        return reports

    return Fleet(read(keys.NODES, NodeReport), read(keys.DRIVERS, DriverReport), tuple(unreadable))

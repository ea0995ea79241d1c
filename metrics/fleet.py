"""Reads what nodes, Spark drivers, jobs and audits report: CPU, health, what runs and what is missing."""

from dataclasses import replace
from typing import TypeVar

from tidegate.common.codec import decode
from tidegate.errors import FormatError, LaterFormatError
from tidegate.model.audit import AuditSummary
from tidegate.model.reports import DriverReport, Fleet, JobReport, NodeReport
from tidegate.stores.consul import keys
from tidegate.stores.consul.client import Consul

Report = TypeVar("Report")


def read_fleet(consul: Consul) -> Fleet:
    unreadable: list[str] = []
    later: list[str] = []

    def read(folder: str, kind: type[Report], *, held: bool = True) -> dict[str, Report]:
        reports = {}
        for name, entry in consul.under(folder).items():
            if held and entry.session is None:  # no session holds it, so it is a leftover
                continue
            try:
                reports[name] = decode(kind, entry.value, f"Consul key {consul.path(folder)}/{name}")
            except LaterFormatError as error:
                later.append(str(error))
            except FormatError as error:
                unreadable.append(str(error))
        return reports

    nodes, drivers = read(keys.NODES, NodeReport), read(keys.DRIVERS, DriverReport)
    stopped = frozenset(key.removesuffix(keys.FAREWELL) for key in nodes if key.endswith(keys.FAREWELL))
    for key in [key for key in nodes if "@" in key]:  # a farewell, or an agent whose name another holds
        name, alerts = key.partition("@")[0], nodes.pop(key).alerts
        if holder := nodes.get(name):
            nodes[name] = replace(holder, alerts=holder.alerts + alerts)
    audits, jobs = read(keys.AUDITS, AuditSummary, held=False), read(keys.JOBS, JobReport)
    return Fleet(
        nodes, drivers, tuple(unreadable), audits=audits, later=tuple(later), jobs=jobs, stopped=stopped
    )

"""The missing events that are still open, for a person to look through."""

from collections.abc import Collection
from dataclasses import fields

from sqlalchemy import func, select

from tidegate.model.audit import Missing, OpenCount
from tidegate.stores.database import Database
from tidegate.stores.ledger_tables import missing_events

_is = missing_events.c


def open_events(database: Database, tenants: Collection[str], limit: int) -> list[Missing]:
    """The newest first."""
    query = select(*(_is[each.name] for each in fields(Missing))).where(_is.action != "written_off")
    query = query.where(_is.tenant.in_(tenants)) if tenants else query
    with database.reading() as sql:
        rows = sql.execute(query.order_by(_is.time.desc(), _is.key).limit(limit))
        return [Missing(**row._asdict()) for row in rows]


def open_counts(database: Database, tenants: Collection[str]) -> list[OpenCount]:
    """The largest first."""
    keys = (_is.tenant, _is.pipeline, _is.cause, _is.action)
    query = select(*keys, func.count().label("events")).where(_is.action != "written_off").group_by(*keys)
    query = query.where(_is.tenant.in_(tenants)) if tenants else query
    with database.reading() as sql:
        return [OpenCount(**row._asdict()) for row in sql.execute(query.order_by(func.count().desc()))]

"""What the SQL destinations write alike."""

from collections.abc import Iterable

from tidegate.destinations.base import DELETED, ID, TENANT, VERSION, Table

DELETED_TABLE = f"""CREATE TABLE IF NOT EXISTS {DELETED} (
    table_name text, {TENANT} text, {ID} text, {VERSION} text NOT NULL,
    PRIMARY KEY (table_name, {TENANT}, {ID})
)"""
EXACT_IN_A_DOUBLE = 2**53


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def listed(names: Iterable[str], pattern: str = "{0}") -> str:
    return ", ".join(pattern.format(quoted(name)) for name in names)


def on_conflict_replace(table: Table) -> str:
    others = (each.name for each in table.stored_columns if each.name not in table.key)
    return f"ON CONFLICT ({listed(table.key)}) DO UPDATE SET {listed(others, '{0} = excluded.{0}')}"

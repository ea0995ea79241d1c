"""Mappings, for a person."""

from collections.abc import Sequence

from rich.console import Group, RenderableType

from coordinator.views.text import plain, table
from tidegate.model.mappings import Column, TableMapping

_STRICT = {None: "", True: "strict", False: "not strict"}


def mappings_view(mappings: Sequence[TableMapping]) -> RenderableType:
    rows = (
        [
            each.pipeline,
            each.tenant,
            each.event_name,
            each.table,
            str(len(each.columns)),
            _STRICT[each.strict],
        ]
        for each in mappings
    )
    return (
        table(("PIPELINE", "TENANT", "EVENT", "TABLE", ">COLUMNS", ""), rows)
        if mappings
        else "There are no mappings yet."
    )


def mapping_view(mapping: TableMapping) -> RenderableType:
    strict = f" ({_STRICT[mapping.strict]})" if mapping.strict is not None else ""
    title = f"{mapping.event_name} of tenant {mapping.tenant} goes to table {mapping.table}{strict}."
    rows = ([each.field or "", each.name, each.type, _note(each)] for each in mapping.columns)
    return Group(plain(title), table(("FIELD", "COLUMN", "TYPE", ""), rows))


def _note(column: Column) -> str:
    if column.field is None:
        return "no longer filled"
    return ", ".join(filter(None, ("fixed" if column.fixed else "", column.format)))

"""The history of the thresholds, as the change that each version made."""

from collections.abc import Sequence
from typing import Any

from coordinator.views.text import printable
from tidegate.model.thresholds import Difference, ThresholdSet, differences
from tidegate.model.units import write_time
from tidegate.stores.thresholds import Revision


def history_entries(history: Sequence[Revision]) -> list[dict[str, Any]]:
    earlier = [ThresholdSet(), *(revision.thresholds for revision in history)]
    return [
        {
            "version": revision.version,
            "time": write_time(revision.time),
            "author": revision.author,
            "note": revision.note,
            "changes": [change._asdict() for change in differences(before, revision.thresholds)],
        }
        for before, revision in zip(earlier, history, strict=False)
    ]


def history_view(entries: Sequence[dict[str, Any]]) -> str:
    lines = []
    for entry in entries:
        lines.append("version {version}  {time}  {author}  {note}".format(**entry))
        lines += [f"    {Difference(**change)}" for change in entry["changes"]]
    return printable("\n".join(lines)) or "There is no history yet."

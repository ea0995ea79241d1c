"""CSV files in which users' text stays text."""

import csv
import io
import re
import sys
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TextIO

from tidegate.errors import InputError

_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> int:
    """`-` is standard output. A file is replaced only once it is whole. Returns the number of rows."""
    draft = path.with_name(f".{path.name}.draft") if path.name else path
    to_a_file = str(path) != "-" and (path.is_file() or not path.exists())
    with ExitStack() as held:
        try:
            # The BOM tells Excel that it is UTF-8.
            file = (
                sys.stdout
                if str(path) == "-"
                else held.enter_context(
                    (draft if to_a_file else path).open("w", encoding="utf-8-sig", newline="")
                )
            )
        except OSError as error:
            raise InputError(f"Cannot write {path}: {error.strerror}.") from None
        if to_a_file:
            held.callback(draft.unlink, missing_ok=True)
        count = _write(file, columns, rows)
        file.flush()
        if to_a_file:
            draft.replace(path)
    return count


def csv_bytes(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    """What `write_csv` would put in a file."""
    _write(text := io.StringIO(newline=""), columns, rows)
    return text.getvalue().encode("utf-8-sig")


def _write(file: TextIO, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> int:
    writer, count = csv.writer(file), 0
    writer.writerow(map(_cell, columns))
    for count, row in enumerate(rows, 1):  # noqa: B007
        writer.writerow(map(_cell, row))
    return count


def _cell(value: object) -> object:
    if isinstance(value, str):
        value = value.encode(errors="replace").decode()
        return f"'{value}" if _FORMULA.match(value) else value
    return value

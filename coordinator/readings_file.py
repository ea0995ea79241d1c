"""Recorded readings: one JSON value after another, usually one to a line."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from tidegate.errors import InputError
from tidegate.files import read_text
from tidegate.model.codec import adapter
from tidegate.model.reading import Reading
from tidegate.model.units import write_time

LIMIT = 512 * 2**20
_BETWEEN_VALUES = re.compile(r"[\s,\[\]\ufeff\x1a]*")  # so a JSON array of readings is read too


def read_readings(path: Path) -> Iterator[tuple[Reading, float]]:
    """Each reading, with the share of the file that is done."""
    latest = None
    for value, line, done in _values(path):
        try:
            reading: Reading = adapter(Reading).validate_python(value)
        except ValidationError as invalid:
            first = invalid.errors()[0]
            key = ".".join(map(str, first["loc"])) or "the reading"
            raise InputError(
                f"{path}, line {line}: {key}: {first['msg'].removeprefix('Value error, ')}."
            ) from None
        if latest is not None and reading.time < latest:
            raise InputError(
                f"{path}, line {line}: its time, {write_time(reading.time)}, is before that of the "
                "reading above it. Sort the readings by time."
            )
        latest = reading.time
        yield reading, done
    if latest is None:
        raise InputError(f"{path} holds no readings.")


def _values(path: Path) -> Iterator[tuple[Any, int, float]]:
    text = read_text(path, LIMIT).replace("\r\n", "\n").replace("\r", "\n")
    decoder, position, line, counted = json.JSONDecoder(), 0, 1, 0
    while (gap := _BETWEEN_VALUES.match(text, position)) and (start := gap.end()) < len(text):
        line, counted = line + text.count("\n", counted, start), start
        try:
            value, position = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", "it is too large or too deeply nested")
            raise InputError(
                f"{path}, line {line}: this is not JSON ({cause}). Each line is one reading."
            ) from None
        yield value, line, position / len(text)

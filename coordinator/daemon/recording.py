"""`run --record`: each round's reading, as one line that `plan --readings` and `simulate` read back."""

import json
import logging
import os
from io import FileIO
from pathlib import Path

from tidegate.errors import InputError, TidegateError
from tidegate.logs import Outage
from tidegate.model.codec import encode
from tidegate.model.reading import Reading

log = logging.getLogger(__name__)

BLOCK = 2**16
LINE_START = b'{"format":'


class Recorder:
    """The file is opened for each line, so it can be moved away or emptied while the daemon runs."""

    def __init__(self, path: Path) -> None:
        self._path, self._outage = path, Outage(log, "Readings are being recorded again.")
        self._latest = 0.0
        try:
            with FileIO(path, "a+") as file:
                file.seek(0)
                first = file.read(1)
        except OSError as error:
            raise InputError(f"Cannot record to {path}: {error.strerror or error}.") from None
        if first not in b"{\0":  # a power cut can leave zeros
            raise InputError(f"{path} holds something other than readings. Give --record another file.")

    def append(self, reading: Reading) -> None:
        if reading.time < self._latest:  # the clock was set back, and readers need the lines in order
            return
        self._latest = reading.time
        try:
            with FileIO(self._path, "a+") as file:
                _mend(file)
                _write_whole(file, f"{encode(reading)}\n".encode())
            self._outage.succeeded()
        except OSError as error:
            self._outage.failed(
                TidegateError(f"Cannot record to {self._path}: {error.strerror or error}. Sizing goes on.")
            )


def _write_whole(file: FileIO, line: bytes) -> None:
    size = file.seek(0, os.SEEK_END)
    try:
        while line:
            line = line[file.write(line) :]
    except OSError:
        if file.seek(0, os.SEEK_END) > size:
            file.truncate(size)
        raise


def _mend(file: FileIO) -> None:
    """Drop a last line of ours that a crash cut short. Any other last line only lacks its line end."""
    start, tail = file.seek(0, os.SEEK_END), b""
    while start and b"\n" not in tail:
        length = min(start, BLOCK)
        start = file.seek(start - length)
        tail = file.read(length) + tail
    if not (last := tail.rpartition(b"\n")[2]):
        return
    if LINE_START.startswith(last.rstrip(b"\0")[: len(LINE_START)]) and not _is_json(last):
        file.truncate(start + len(tail) - len(last))
    else:
        file.write(b"\n")


def _is_json(text: bytes) -> bool:
    try:
        json.loads(text)
    except ValueError:
        return False
    return True

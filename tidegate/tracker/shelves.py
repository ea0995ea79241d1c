"""Which of the tracker's files a reader must open."""

import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from tidegate.errors import LaterFormatError, ServiceError
from tidegate.model.codec import decode, encode
from tidegate.spool.folder import Spool
from tidegate.stores.storage import Storage, Stored
from tidegate.tracker import layout
from tidegate.tracker.layout import Shelf

CLOCK_SKEW = 300.0


class Period(NamedTuple):
    """Of the traces' own times."""

    since: float | None = None
    until: float | None = None

    @property
    def dates(self) -> tuple[str, str]:
        """The first and the last of the folders that can hold them."""
        last = layout.date_of(self.until + layout.LONGEST_BATCH) if self.until else "9999-12-31"
        return layout.date_of((self.since or 0) - layout.LONGEST_BATCH), last


@dataclass
class Replacement:
    """What one run of the compaction has written anew."""

    time: float = 0.0
    keys: list[str] = field(default_factory=list)


class Shelves:
    def __init__(self, storage: Storage, root: str) -> None:
        self.storage, self.root = storage, root

    def days(self, shelf: Shelf) -> list[str]:
        names = self.storage.names_in(f"{self.root}/{shelf.folder}")
        return [name[5:] for name in names if re.fullmatch(r"date=\d{4}-\d\d-\d\d", name)]

    def nodes(self, shelf: Shelf, day: str) -> list[str]:
        names = self.storage.names_in(f"{self.root}/{shelf.folder}/date={day}")
        return [name[5:] for name in names if re.fullmatch(r"node=[\w.-]+", name, re.ASCII)]

    def of_day(self, shelf: Shelf, day: str) -> list[Stored]:
        found = self.storage.files_under(f"{self.root}/{shelf.folder}/date={day}")
        for each in found:
            if (version := re.search(r"\.v(\d+)\.[a-z.]+$", each.place)) and int(version[1]) > layout.FORMAT:
                raise LaterFormatError(f"{each.place} is from a later release, which alone can read it.")
        return [each for each in found if each.place.endswith(shelf.ending)]

    def current(self, shelves: Iterable[Shelf], period: Period) -> dict[Shelf, list[Stored]]:
        """What has been replaced is read first. Whatever replaced it is then sure to be listed."""
        replaced = {f"{self.root}/{key}" for each in self.replacements().values() for key in each.keys}
        (first, last), oldest = period.dates, (period.since or 0) - CLOCK_SKEW
        return {
            shelf: [
                each
                for day in self.days(shelf)
                if first <= day <= last
                for each in self.of_day(shelf, day)
                if each.place not in replaced and each.modified >= oldest
            ]
            for shelf in shelves
        }

    def replacements(self) -> dict[str, Replacement]:
        found = {}
        for each in self.storage.files_under(f"{self.root}/{layout.REPLACED}"):
            try:
                found[each.place] = decode(Replacement, self.storage.read(each.place), each.place)
            except ServiceError:
                if self.storage.exists(each.place):
                    raise
        return found

    def note_replacement(self, name: str, replacement: Replacement) -> None:
        place = f"{self.root}/{layout.REPLACED}/{name}.v{layout.FORMAT}.json"
        self.storage.put(place, encode(replacement).encode())


def archived_days(files: Iterable[Stored]) -> list[str]:
    return sorted({each.place.split("/")[-3].removeprefix("date=") for each in files if each.archived})


def unshipped(spool: Spool, shelf: Shelf, scratch: Path) -> Iterator[str]:
    """Copies of this machine's files that wait for their upload. Take them before listing the storage."""
    for key in spool.waiting():
        if key.startswith(f"{shelf.folder}/"):
            copy = scratch / key.removesuffix(".gz")
            copy.parent.mkdir(parents=True, exist_ok=True)
            with suppress(FileNotFoundError):
                yield str(shutil.copyfile(spool.file(key), copy))

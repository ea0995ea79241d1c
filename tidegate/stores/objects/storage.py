"""Whole files, in folders or on S3. A place is an absolute path or `s3://BUCKET/KEY`."""

import errno
import os
import shutil
import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import IO, Any, NamedTuple
from urllib.parse import quote

from tidegate.common.files import sync
from tidegate.config.connections import AwsSettings
from tidegate.errors import ServiceError
from tidegate.stores.objects.aws import aws_client, explained

DELETES_PER_CALL = 1000
TRANSFER_SECONDS = 30.0  # of silence; a copy inside S3 sends nothing until it is done
MAX_SEGMENT = 240
_ARCHIVES = {"GLACIER", "DEEP_ARCHIVE"}
Version = dict[str, str]


class Stored(NamedTuple):
    place: str
    bytes: int
    modified: float
    archived: bool = False
    """It cannot be read until it is restored."""


def segment(text: str) -> str:
    """Quote any text as one part of a path. Long texts are cut short, and told apart elsewhere."""
    return quote(text, safe="")[:MAX_SEGMENT]


def on_s3(place: str) -> bool:
    return place.startswith("s3://")


class Storage:
    def __init__(self, aws: AwsSettings) -> None:
        self._aws = aws

    def __reduce__(self) -> tuple[Any, ...]:
        return Storage, (self._aws,)  # executors get one, and a client cannot be pickled

    def write(self, place: str, data: bytes | memoryview) -> None:
        """Durable on return."""
        with explained("write", place):
            if on_s3(place):
                self._s3.put_object(**_address(place), Body=bytes(data))
                return
            path = Path(place)
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())

    def put(self, place: str, data: bytes) -> None:
        """Like `write`, and no reader sees half of it."""
        if on_s3(place):
            self.write(place, data)
            return
        path = Path(place)
        draft = path.with_name(f".{path.name}.draft")
        self.write(str(draft), data)
        with explained("write", place):
            draft.replace(path)
        self.settle([place])

    def read_part(self, place: str, start: int, end: int) -> bytes:
        """Read a range of bytes from an object on S3."""
        with explained("read", place):
            answer = self._s3.get_object(**_address(place), Range=f"bytes={start}-{end - 1}")
            return bytes(answer["Body"].read())

    def read(self, place: str) -> bytes:
        with explained("read", place):
            if on_s3(place):
                return bytes(self._s3.get_object(**_address(place))["Body"].read())
            return Path(place).read_bytes()

    @contextmanager
    def streamed(self, place: str) -> Iterator[IO[bytes]]:
        """An object on S3, to be read once from its start."""
        with explained("read", place), closing(self._s3.get_object(**_address(place))["Body"]) as body:
            yield body

    def read_if_there(self, place: str) -> bytes | None:
        """None if it has been deleted since it was listed."""
        try:
            return self.read(place)
        except ServiceError:
            if self.exists(place):
                raise
        return None

    def probe(self, folder: str) -> None:
        """Raise unless a file can be written, read and deleted there."""
        place = f"{folder}/probe-{uuid.uuid4().hex}"
        self.write(place, b"")
        self.read(place)
        self.delete([place])

    def exists(self, place: str) -> bool:
        with explained("look for", place):
            if not on_s3(place):
                return Path(place).exists()
            wanted = _address(place)
            listed = self._s3.list_objects_v2(Bucket=wanted["Bucket"], Prefix=wanted["Key"], MaxKeys=1)
            return any(item["Key"] == wanted["Key"] for item in listed.get("Contents", ()))

    def move(self, source: str, target: str) -> None:
        """The target is never seen half written. The source may stay, until its folder is removed."""
        with explained("move a file to", target):
            if on_s3(source) and on_s3(target):
                self._s3.copy_object(**_address(target), CopySource=_address(source))
                return
            if on_s3(target):
                self.write(target, self.read(source))
                return
            path = Path(target)
            path.parent.mkdir(parents=True, exist_ok=True)
            if on_s3(source) or not _renamed(source, path):
                draft = path.with_name(f".{path.name}.{os.getpid()}")
                self.write(str(draft), self.read(source))
                draft.replace(path)

    def settle(self, places: Iterable[str]) -> None:
        """Make the names of these files survive a power cut."""
        for folder in {Path(place).parent for place in places if not on_s3(place)}:
            with explained("write", str(folder)):
                sync(folder)

    def names_in(self, folder: str) -> list[str]:
        """Its files and folders, sorted."""
        with explained("list", folder):
            if on_s3(folder):
                return sorted(key.rstrip("/").rpartition("/")[2] for key in self._keys(folder, Delimiter="/"))
            with suppress(FileNotFoundError):
                return sorted(path.name for path in Path(folder).iterdir())
            return []

    def files_under(self, folder: str) -> list[Stored]:
        """Its files at any depth, without those whose names start with a dot."""
        with explained("list", folder):
            found = self._objects_from(f"{folder}/") if on_s3(folder) else _files_under(folder)
            return sorted(file for file in found if not file.place.rpartition("/")[2].startswith("."))

    def starting_with(self, prefix: str) -> list[Stored]:
        """The objects on S3 whose places start so."""
        with explained("list", prefix):
            return list(self._objects_from(prefix))

    def delete(self, places: Iterable[str]) -> None:
        """One that is gone already counts as deleted."""
        keys = defaultdict(list)
        for place in places:
            if on_s3(place):
                keys[_address(place)["Bucket"]].append({"Key": _address(place)["Key"]})
            else:
                with explained("delete", place):
                    Path(place).unlink(missing_ok=True)
        for bucket, objects in keys.items():
            with explained("delete from", f"s3://{bucket}"):
                _delete_objects(self._s3, bucket, objects, "Cannot delete")

    def delete_folder(self, folder: str) -> None:
        with explained("delete", folder):
            if on_s3(folder):
                self.delete(f"s3://{_address(folder)['Bucket']}/{key}" for key in self._keys(folder))
            else:
                with suppress(FileNotFoundError):
                    shutil.rmtree(folder)

    def _objects_from(self, start: str) -> Iterator[Stored]:
        bucket, prefix = _address(start).values()
        pages = self._s3.get_paginator("list_objects_v2")
        for page in pages.paginate(Bucket=bucket, Prefix=prefix, OptionalObjectAttributes=["RestoreStatus"]):
            for item in page.get("Contents", ()):
                restored = "RestoreExpiryDate" in item.get("RestoreStatus", ())
                archived = item.get("StorageClass") in _ARCHIVES and not restored
                place = f"s3://{bucket}/{item['Key']}"
                yield Stored(place, item["Size"], item["LastModified"].timestamp(), archived)

    def _keys(self, folder: str, **options: str) -> Iterator[str]:
        address = _address(f"{folder}/")
        pages = self._s3.get_paginator("list_objects_v2")
        for page in pages.paginate(Bucket=address["Bucket"], Prefix=address["Key"], **options):
            yield from (item["Key"] for item in page.get("Contents", ()))
            yield from (item["Prefix"] for item in page.get("CommonPrefixes", ()))

    @cached_property
    def _s3(self) -> Any:
        return aws_client("s3", self._aws, TRANSFER_SECONDS)


class OldVersions:
    """The earlier versions that a versioned S3 bucket keeps of what was overwritten or deleted."""

    def __init__(self, root: str, aws: AwsSettings) -> None:
        self._root, self._s3 = root, aws_client("s3", aws, TRANSFER_SECONDS)
        self._bucket, _, folder = root.removeprefix("s3://").partition("/")
        self._prefix = folder and f"{folder}/"

    def under(self, folders: Iterable[str]) -> list[Version]:
        with explained("list the earlier versions in", self._root):
            if not self._s3.get_bucket_versioning(Bucket=self._bucket).get("Status"):
                return []
            pages = self._s3.get_paginator("list_object_versions")
            return [
                {"Key": version["Key"], "VersionId": version["VersionId"]}
                for folder in folders
                for page in pages.paginate(Bucket=self._bucket, Prefix=f"{self._prefix}{folder}/")
                for version in page.get("Versions", ())
                if not version["IsLatest"]
            ]

    def delete(self, versions: list[Version]) -> None:
        with explained("delete the earlier versions in", self._root):
            _delete_objects(self._s3, self._bucket, versions, "Cannot delete a version of")


def _delete_objects(s3: Any, bucket: str, objects: list[dict[str, str]], complaint: str) -> None:
    for start in range(0, len(objects), DELETES_PER_CALL):
        request = {"Objects": objects[start : start + DELETES_PER_CALL], "Quiet": True}
        for failure in s3.delete_objects(Bucket=bucket, Delete=request).get("Errors", ()):
            raise ServiceError(f"{complaint} s3://{bucket}/{failure['Key']}: {failure['Code']}.")


def _address(place: str) -> dict[str, str]:
    bucket, _, key = place.removeprefix("s3://").partition("/")
    return {"Bucket": bucket, "Key": key}


def _files_under(folder: str) -> Iterator[Stored]:
    with suppress(FileNotFoundError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_dir():
                yield from _files_under(entry.path)
            else:
                with suppress(FileNotFoundError):
                    yield Stored(entry.path, entry.stat().st_size, entry.stat().st_mtime)


def _renamed(source: str, target: Path) -> bool:
    try:
        Path(source).replace(target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        return False
    return True

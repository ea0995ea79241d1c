"""Whole files, in folders or on S3. A place is an absolute path or `s3://BUCKET/KEY`."""

import errno
import os
import shutil
import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import quote

from tidegate.errors import ServiceError
from tidegate.files import sync
from tidegate.model.connections import AwsSettings

DELETES_PER_CALL = 1000
TRANSFER_SECONDS = 30.0  # of silence; a copy inside S3 sends nothing until it is done
LONGEST_SEGMENT = 240


def segment(text: str) -> str:
    """Any text as a part of a path. What is cut off here is told apart elsewhere."""
    return quote(text, safe="")[:LONGEST_SEGMENT]


def on_s3(place: str) -> bool:
    return place.startswith("s3://")


class Storage:
    def __init__(self, aws: AwsSettings) -> None:
        self._aws = aws

    def __reduce__(self) -> tuple[Any, ...]:
        return Storage, (self._aws,)  # executors get one, and a client cannot be pickled

    def write(self, place: str, data: bytes | memoryview) -> None:
        """Durable on return."""
        with _explained("write", place):
            if on_s3(place):
                self._s3.put_object(**_address(place), Body=bytes(data))
                return
            path = Path(place)
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())

    def read(self, place: str) -> bytes:
        with _explained("read", place):
            if on_s3(place):
                return bytes(self._s3.get_object(**_address(place))["Body"].read())
            return Path(place).read_bytes()

    def probe(self, folder: str) -> None:
        """Raise unless a file can be written, read and deleted there."""
        place = f"{folder}/probe-{uuid.uuid4().hex}"
        self.write(place, b"")
        self.read(place)
        self.delete([place])

    def exists(self, place: str) -> bool:
        with _explained("look for", place):
            if not on_s3(place):
                return Path(place).exists()
            wanted = _address(place)
            listed = self._s3.list_objects_v2(Bucket=wanted["Bucket"], Prefix=wanted["Key"], MaxKeys=1)
            return any(each["Key"] == wanted["Key"] for each in listed.get("Contents", ()))

    def move(self, source: str, target: str) -> None:
        """The target is never seen half written. The source may stay, until its folder is removed."""
        with _explained("move a file to", target):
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
            with _explained("write", str(folder)):
                sync(folder)

    def names_in(self, folder: str) -> list[str]:
        """Its files and folders, sorted."""
        with _explained("list", folder):
            if on_s3(folder):
                return sorted(key.rstrip("/").rpartition("/")[2] for key in self._keys(folder, Delimiter="/"))
            with suppress(FileNotFoundError):
                return sorted(each.name for each in Path(folder).iterdir())
            return []

    def delete(self, places: Iterable[str]) -> None:
        """One that is gone already counts as deleted."""
        keys = defaultdict(list)
        for place in places:
            if on_s3(place):
                keys[_address(place)["Bucket"]].append({"Key": _address(place)["Key"]})
            else:
                with _explained("delete", place):
                    Path(place).unlink(missing_ok=True)
        for bucket, own in keys.items():
            for start in range(0, len(own), DELETES_PER_CALL):
                with _explained("delete from", f"s3://{bucket}"):
                    some = {"Objects": own[start : start + DELETES_PER_CALL], "Quiet": True}
                    for failure in self._s3.delete_objects(Bucket=bucket, Delete=some).get("Errors", ()):
                        raise ServiceError(
                            f"Cannot delete s3://{bucket}/{failure['Key']}: {failure['Code']}."
                        )

    def delete_folder(self, folder: str) -> None:
        with _explained("delete", folder):
            if on_s3(folder):
                self.delete(f"s3://{_address(folder)['Bucket']}/{key}" for key in self._keys(folder))
            else:
                with suppress(FileNotFoundError):
                    shutil.rmtree(folder)

    def _keys(self, folder: str, **options: str) -> Iterator[str]:
        address = _address(f"{folder}/")
        pages = self._s3.get_paginator("list_objects_v2")
        for page in pages.paginate(Bucket=address["Bucket"], Prefix=address["Key"], **options):
            yield from (each["Key"] for each in page.get("Contents", ()))
            yield from (each["Prefix"] for each in page.get("CommonPrefixes", ()))

    @cached_property
    def _s3(self) -> Any:
        import boto3
        from botocore.config import Config

        limits = Config(
            connect_timeout=self._aws.timeout,
            read_timeout=max(self._aws.timeout, TRANSFER_SECONDS),
            retries={"mode": "standard", "total_max_attempts": 3},
        )
        session = boto3.Session(region_name=self._aws.region)
        return session.client("s3", endpoint_url=self._aws.endpoint_url, config=limits)


def _address(place: str) -> dict[str, str]:
    bucket, _, key = place.removeprefix("s3://").partition("/")
    return {"Bucket": bucket, "Key": key}


def _renamed(source: str, target: Path) -> bool:
    try:
        Path(source).replace(target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        return False
    return True


@contextmanager
def _explained(action: str, place: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        # By module, so that work in folders never has to load botocore.
        if not isinstance(error, OSError) and not type(error).__module__.startswith(("botocore", "urllib3")):
            raise
        cause = getattr(error, "strerror", None) or str(error).rstrip(".")
        raise ServiceError(f"Cannot {action} {place}: {cause}.") from error

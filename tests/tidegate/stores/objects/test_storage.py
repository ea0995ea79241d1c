from urllib.parse import urlsplit

import pytest

from coordinator.sandbox.process import free_ports
from tests.support.links import Link
from tests.support.waiting import Clock
from tidegate.config.connections import AwsSettings
from tidegate.errors import ServiceError
from tidegate.stores.objects.latency import Latency
from tidegate.stores.objects.storage import Storage


def test_files_move_between_folders_and_s3(s3, tmp_path):
    storage, bucket = Storage(s3.server.aws), f"s3://{s3.server.create_bucket()}"
    places = [f"{tmp_path}/a/1", f"{tmp_path}/b/2", f"{bucket}/a=%2F é/3", f"{bucket}/b/4", f"{tmp_path}/c/5"]
    storage.write(places[0], b"bytes")
    for source, target in zip(places, places[1:], strict=False):  # noqa: RUF007
        assert not storage.exists(target)
        storage.move(source, target)
        assert (storage.exists(target), storage.read(target)) == (True, b"bytes")
    assert (storage.names_in(bucket), storage.names_in(f"{bucket}/none")) == (["a=%2F é", "b"], [])


def test_more_than_a_page_of_files_is_listed_and_deleted(s3):
    storage, name = Storage(s3.server.aws), s3.server.create_bucket()
    for key in (*(f"many/{number}" for number in range(1005)), "many-more"):
        storage.write(f"s3://{name}/{key}", b"")
    assert len(storage.names_in(f"s3://{name}/many")) == 1005
    storage.delete_folder(f"s3://{name}/many")
    assert s3.server.keys(name) == ["many-more"]


def test_a_store_that_is_not_there_is_named():
    storage = Storage(AwsSettings(endpoint_url=f"127.0.0.1:{free_ports(1)[0]}"))
    with pytest.raises(ServiceError, match="Cannot read s3://bucket/key: Could not connect"):
        storage.read("s3://bucket/key")


def test_a_store_is_slow_once_every_call_has_been_for_a_while_and_until_one_is_quick():
    clock = Clock()
    latency = Latency(clock)

    def after(*calls, idle=0):
        for seconds in calls:
            clock.now += seconds
            latency.add(seconds)
        clock.now += idle
        return latency.slow

    assert [after(30), after(0.1, 2, 2, 2, 2), after(*[2] * 8), after(0.1)] == [False, False, True, False]
    assert [after(*[2] * 12), after(idle=61), after(2)] == [True, False, False]


def test_the_calls_that_carry_little_are_timed(s3):
    class Calls(list):
        add = list.append

    bucket, calls = f"s3://{s3.server.create_bucket()}", Calls()
    with Link(urlsplit(s3.server.aws.endpoint_url).port) as link:
        storage = Storage(AwsSettings(endpoint_url=link.url), calls)
        storage.write(f"{bucket}/large", bytes(2**21))
        storage.move(f"{bucket}/large", f"{bucket}/copy")
        assert calls == []
        link.slow(replies=0.2)
        storage.write(f"{bucket}/small", b"x")
        storage.names_in(bucket)
    assert [seconds >= 0.2 for seconds in calls] == [True, True]

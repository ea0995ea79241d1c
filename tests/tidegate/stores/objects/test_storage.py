import pytest

from coordinator.sandbox.process import free_ports
from tidegate.config.connections import AwsSettings
from tidegate.errors import ServiceError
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

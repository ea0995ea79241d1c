import json
import uuid
from contextlib import closing
from datetime import UTC, datetime

import pytest
from bson import Decimal128, ObjectId

from tidegate.connectors import InputError, ServiceError, Source
from tidegate.connectors.mongodb import MongoDB


@pytest.fixture
def shop(mongodb):
    with mongodb.server.client() as client:
        yield client[f"d{uuid.uuid4().hex[:8]}"]


class Reader:
    def __init__(self, mongodb, shop):
        self.url, self.options = (
            mongodb.server.url,
            {"database": shop.name, "collections": "items", "page_size": "2"},
        )
        self.position, self.records = None, []

    def run(self, pages=None):
        before, source = (
            len(self.records),
            Source(name="s", tenant="acme", url=self.url, options=self.options),
        )
        with closing(MongoDB(source).fetch(self.position)) as fetched:
            for number, page in enumerate(fetched, 1):
                self.records += page.records
                self.position = json.loads(json.dumps(page.position))
                if number == pages:
                    break
        return [(json.loads(each.value)["operationType"], each.id) for each in self.records[before:]]


def test_a_first_copy_takes_ids_of_every_type_and_changes_during_it_win(mongodb, shop, desk):
    ids = [1, 2, 3, "a", "b", ObjectId("0" * 23 + "7")]
    shop.items.insert_many([{"_id": each, "n": 0} for each in ids])
    shop.others.insert_one({"_id": 1})
    reader = Reader(mongodb, shop)
    assert reader.run(pages=1) == [("insert", "1"), ("insert", "2")]
    typed = {"price": Decimal128("0.1000000000000000000000001"), "at": datetime(2026, 1, 5, tzinfo=UTC)}
    shop.items.update_one({"_id": 1}, {"$set": {"n": 1, **typed}})
    shop.items.delete_many({"_id": {"$in": [2, "b"]}})
    shop.items.insert_one({"_id": 0, "n": 5})
    while reader.run(pages=1) or reader.run():
        pass
    desk.load([each.value for each in reversed(reader.records)], "--format", "mongodb")
    assert {key: row["n"] for key, row in desk.rows().items()} == {
        "0": 5,
        "1": 1,
        "3": 0,
        "a": 0,
        str(ids[-1]): 0,
    }
    assert (desk.rows()["1"]["price"], desk.rows()["1"]["at"]) == (
        str(typed["price"]),
        "2026-01-05T00:00:00Z",
    )
    assert {each.id for each in reader.records} == {"0", *map(str, ids)}


def test_the_stream_resumes_from_its_token_and_a_new_collection_gets_its_own_copy(mongodb, shop):
    shop.items.insert_one({"_id": 1})
    shop.others.insert_one({"_id": "old"})
    (reader := Reader(mongodb, shop)).run()
    token = reader.position["token"]
    shop.others.insert_one({"_id": "unwatched"})
    assert (reader.run(), reader.position["token"] != token) == ([], True)
    shop.items.delete_one({"_id": 1})
    reader.options["collections"] = "items, others"
    # An idle token stands just before the last write, so the stream may bring that one too.
    assert list(dict.fromkeys(reader.run())) == [("insert", "old"), ("insert", "unwatched"), ("delete", "1")]
    shop.client.drop_database(shop)
    assert {kind for kind, _ in reader.run()} == {"drop", "invalidate"}
    shop.items.insert_one({"_id": "again"})
    assert reader.run() == [("insert", "again")]


def test_failures_name_their_cause(mongodb, shop):
    reader = Reader(mongodb, shop)
    source = Source(name="s", tenant="a", url="mongodb://127.0.0.1:9", options=reader.options, timeout=0.4)
    with pytest.raises(ServiceError, match=r"127\.0\.0\.1:9"):
        list(MongoDB(source).fetch(None))
    with pytest.raises(InputError, match="needs the option 'collections'"):
        MongoDB(Source(name="s", tenant="a", options={"database": "d"}))

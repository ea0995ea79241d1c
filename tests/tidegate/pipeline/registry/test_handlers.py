"""What a handler gets, and what a search finds in Kafka."""

from datetime import UTC, date, datetime
from decimal import Decimal
from types import SimpleNamespace

import pytest

from tests.support.handlers import in_place
from tests.support.registry import DebeziumAvro, decimal_type, record, time_type
from tests.support.waiting import Clock
from tidegate.config.pipelines import Pipeline
from tidegate.consumer.__main__ import decoding_for
from tidegate.consumer.events import REGISTRY_RETRY
from tidegate.recorder.recorder import Recorder
from tidegate.tracker.readers import Reader

PARTITION = ("acme.warehouse", 0)


def records(*pairs):
    common = {"topic": PARTITION[0], "partition": 0, "timestamp": 0, "headers": []}
    return [SimpleNamespace(offset=n, value=value, key=key, **common) for n, (value, key) in enumerate(pairs)]


@pytest.fixture
def world(registry, tmp_path):
    events, clock, installation = [], Clock(), registry.installation(tmp_path)
    with Recorder(tmp_path, node="n1", virtual_cluster="main") as recorder:
        handling = in_place(
            events.append, recorder, clock, decode=decoding_for(installation), id_field="after.day"
        ).handling
        yield SimpleNamespace(events=events, clock=clock, handling=handling, installation=installation)


def test_a_handler_gets_typed_values_beside_the_bytes_under_the_id_that_a_search_finds(registry, world):
    columns = {
        "id": "long",
        "day": time_type("Date"),
        "at": time_type("MicroTimestamp"),
        "prices": {"type": "array", "items": decimal_type(4, 2)},
    }
    value, key = DebeziumAvro(registry, columns).change(
        "c", {"id": 4, "day": 1, "at": 0, "prices": [Decimal("1.10")]}, 9
    )
    batch = records((value, key), (None, key), (value[:-1], b"plain"), (b'{"n": 1}', None))
    assert world.handling.handle({PARTITION: batch}, bool) == {}
    first, tombstone, cut, plain = world.events
    assert first.json()["after"] == {
        "id": 4,
        "day": date(1970, 1, 2),
        "at": datetime.fromtimestamp(0, UTC),
        "prices": [Decimal("1.10")],
    }
    assert (first.value, first.decoded_key, tombstone.json(), plain.json()) == (
        value,
        '{"id":4}',
        None,
        {"n": 1},
    )
    with pytest.raises(ValueError, match="do not fit its schema"):
        cut.json()
    ids = ["1970-01-02", "4", "plain", "acme.warehouse:0:3"]
    found = Reader("main", id_field="after.day").with_ids(world.installation, batch)
    assert [event.id for event in world.events] == [name for _, name in found] == ids
    found = Reader("main", Pipeline(format="debezium", destination="out")).with_ids(world.installation, batch)
    assert [name for _, name in found] == ["4", *ids[1:]]


def test_a_partition_waits_while_the_registry_is_down(registry, world):
    batch = {PARTITION: records((registry.avro(record("Row", n="int"))({"n": 1}), None))}
    registry.status = 503
    assert world.handling.handle(batch, bool) == batch
    assert (world.events, world.handling.held_back([PARTITION])) == ([], {PARTITION})
    registry.status, world.clock.now = None, world.clock.now + REGISTRY_RETRY
    assert (world.handling.held_back([PARTITION]), world.handling.handle(batch, bool)) == (
        set(),
        {},
    )
    assert [event.json() for event in world.events] == [{"n": 1}]

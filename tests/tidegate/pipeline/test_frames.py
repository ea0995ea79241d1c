import os
import sys
from datetime import UTC, datetime

import pytest
from pyspark import SparkContext
from pyspark.sql import SparkSession

from tests.support.events import ID_CASES
from tidegate.pipeline import frames

SCHEMA = "key binary, value binary, topic string, partition int, offset long, timestamp timestamp"
EXACT = {
    "text": ('"007 \\" 1.10"', '007 " 1.10'),
    "past_a_double": ("9007199254740993", "9007199254740993"),
    "past_a_decimal": ("1" * 39, "1" * 39),
    "fraction": ("-0.12345678901234567890123e+5", "-0.12345678901234567890123e+5"),
    "nested": ('{"f": [1.10, "2", true]}', '{"f":[1.10,"2",true]}'),
    "nothing": ("null", None),
    "long": ('"' + "\\n" * 100_000 + '"', "\n" * 100_000),
}
OUTCOMES = [
    (b' {"a": 1}\r\n', "loaded", None),
    ('{"a": "café \\u0000"}'.encode(), "loaded", None),
    (None, "dropped", None),
    (b'{"a": "\xff"}', "parked", "invalid_utf8"),
    *(
        (value, "parked", "invalid_json")
        for value in (b"", b"{", b"[1]", b"7", b"{} junk", b"{},{}", b"{}] junk", b"{'a': 1}", b'{"a": NaN}')
    ),
]


@pytest.fixture(scope="module")
def session(java):
    os.environ.update(JAVA_HOME=str(java), SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    session = SparkSession.builder.master("local[1]").config("spark.ui.enabled", "false").getOrCreate()
    jvm = SparkContext._gateway.proc
    yield session
    session.stop()
    SparkContext._gateway.shutdown()
    jvm.communicate(timeout=60)


def parse(session, pairs, id_field=None, tenant="acme"):
    rows = [(key, value, "acme.warehouse", 0, 7, datetime.now(UTC)) for value, key in pairs]
    return frames.parse(session.createDataFrame(rows, SCHEMA), {"acme.warehouse": tenant}, id_field).collect()


def test_what_is_not_exactly_one_json_object_is_parked_with_its_bytes(session):
    rows = parse(session, [(value, None) for value, _, _ in OUTCOMES])
    kept = [row.body.encode() if row.body else row.original for row in rows]
    assert [(value, row.outcome, row.error_type) for value, row in zip(kept, rows, strict=True)] == OUTCOMES


def test_values_keep_their_digits(session):
    body = "{" + ", ".join(f'"{name}": {written}' for name, (written, _) in EXACT.items()) + "}"
    (row,) = parse(session, [(body.encode(), None)], tenant=None)
    assert (row.body, row.tenant) == (body, None)
    assert row.fields == {name: read for name, (_, read) in EXACT.items()}


def test_ids_are_those_that_a_handler_would_get(session):
    rows = parse(session, [(value, key) for value, key, _ in ID_CASES], "meta.id")
    assert [row.id for row in rows] == [expected for _, _, expected in ID_CASES]

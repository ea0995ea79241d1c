import pytest

from tests.support.events import ID_CASES, POSITION
from tidegate.model.event import event_id


@pytest.mark.parametrize(("value", "key", "expected"), ID_CASES)
def test_the_id_is_the_field_then_the_key_then_the_position(value, key, expected):
    assert event_id(value, key, POSITION, "meta.id") == expected


def test_without_an_id_field_the_value_is_not_looked_at():
    assert event_id(b'{"id": "a"}', b"key", POSITION, None) == "key"

import json

import pytest

from tests.support.events import change
from tidegate.errors import InputError

FUNCTION = """
def enrich(change):
    body = change.body
    if body["n"] == 0:
        return None
    return body | {"share": 12 // (body["n"] - 1), "who": f"{change.tenant}/{change.event_name}/{change.id}"}

def misbehave(change):
    wrong = {1: [1], 2: {"x": float("nan")}, 3: {"x": "\\ud800"}, 4: {"x": object()}}
    return wrong.get(change.body["n"], change.body)
"""


def test_expressions_filter_derive_mask_and_rename(desk):
    rules = [
        {"name": "no tests", "filter": "NOT coalesce(test, false) AND amount > 0"},
        {
            "events": "events",
            "derive": {
                "total": "amount * `the count`",
                "per": "10 div `the count` + 10 div `the count`",
                "town": "upper(user.town)",
            },
            "mask": {"user.email": "concat(left(user.email, 1), '***')", "card": "'hidden'"},
            "rename": {"the count": "count"},
            "remove": "test, user.town",
        },
        {"events": "other", "remove": "amount"},
        {
            "derive": {
                "double_total": "total * 2",
                "day": "to_date('2026-02-01')",
                "who": "tg_tenant",
                "exact": "cast(amount as decimal(5, 2))",
            }
        },
    ]
    desk.configure(id="id", transformations=rules)
    user = {"email": "ann@example.com", "town": "oslo"}
    events = [
        {"id": 1, "amount": 0.5, "the count": 4, "user": user, "test": False, "big": 10**38},
        '{"id": 2, "amount": 3, "the count": 2, "\\u0063ard": "4111"}',
        {"id": 3, "amount": 5, "test": True},
        {"id": 4},
        {"id": 5, "amount": 1, "the count": 0},
        {"id": 6, "amount": "many", "the count": 1},
        {"id": 7, "amount": 1, "the count": True},
    ]
    assert desk.load(events) == {"received": 7, "loaded": 2, "dropped": 2, "parked": 3}
    common = {"day": "2026-02-01", "who": "default"}
    assert desk.rows() == {
        "1": {
            "id": 1,
            "amount": 0.5,
            "count": 4,
            "total": 2,
            "per": 4,
            "double_total": 4,
            "exact": "0.50",
            **common,
        }
        | {"town": "OSLO", "user": '{"email":"a***"}', "big": str(10**38)},
        "2": {
            "id": 2,
            "amount": 3,
            "count": 2,
            "total": 6,
            "per": 10,
            "double_total": 12,
            "exact": "3.00",
            "card": "hidden",
            **common,
        },
    }
    assert desk.errors() == {4: "expression_failed", 5: "expression_failed", 6: "invalid_expression"}
    trail = [
        (each["stage"], each["outcome"], each["detail"])
        for each in desk.json("trace", "3", status=0)["traces"]
    ]
    assert trail == [("ingestion", "passed", None), ("transformation", "dropped", "no tests")]


def test_a_lookup_joins_a_reference_table(desk):
    (desk.folder / "agents.csv").write_text("code,name,rank\n007,Zoë,1\n8,Bo,2\n")
    lookup = {"table": "agents.csv", "field": "agent", "column": "code"}
    rules = [
        {"lookup": lookup | {"take": "name"}},
        {"lookup": lookup | {"field": "boss", "take": "rank", "required": True}},
    ]
    desk.configure(id="id", transformations=rules)
    desk.load(
        [
            {"id": 1, "agent": "007", "boss": 8},
            {"id": 2, "agent": "7", "boss": 8, "name": "stale"},
            {"id": 3, "boss": 9},
        ]
    )
    assert [(row.get("name"), row["rank"]) for row in desk.rows().values()] == [("Zoë", "2"), (None, "2")]
    assert desk.errors() == {2: "no_reference"}


def test_a_python_exception_parks_only_its_own_event(desk):
    (desk.folder / "my_rules.py").write_text(FUNCTION)
    desk.configure(id="n", transformations=[{"python": "my_rules:enrich"}, {"filter": "share > 0"}])
    events = [f'{{"n": {n}, "exact": 0.12345678901234567890}}' for n in range(3)]
    assert desk.load(events) == {"received": 3, "loaded": 1, "dropped": 1, "parked": 1}
    assert desk.rows() == {
        "2": {"n": 2, "exact": "0.12345678901234567890", "share": 12, "who": "default/events/2"}
    }
    (parked,) = desk.parked()
    assert (parked["error_type"], parked["stage"], "my_rules.py, line 6" in parked["error"]) == (
        "ZeroDivisionError",
        "transformation",
        True,
    )
    assert "division" not in json.dumps(desk.json("trace", "1", status=3)).replace("ZeroDivisionError", "")

    desk.configure(id="n", transformations=[{"python": "my_rules:misbehave"}])
    assert desk.load([{"n": n} for n in range(1, 6)]) == {"received": 5, "loaded": 1, "parked": 4}


def test_partial_updates_and_deletes_are_not_judged_by_fields_that_they_lack(desk):
    rule = {"filter": "length(text) > 1", "derive": {"size": "length(text)", "both": "concat(name, note)"}}
    desk.configure(id="id", format="debezium", table="events", transformations=[rule])
    toast = "__debezium_unavailable_value"
    events = [change("c", {"id": n, "text": "long", "name": "a", "note": "b"}, 1, n) for n in (1, 2, 3)]
    events += [
        change("u", {"id": 1, "text": toast, "name": "c", "note": "d"}, 5, 5),
        change("d", {"id": 2}, 6, 6),
    ]
    desk.load([*events, change("u", {"id": 3, "text": "long", "name": "c", "note": toast}, 7, 7)])
    assert {name: (row["size"], row["both"]) for name, row in desk.rows().items()} == {
        "1": (4, "cd"),
        "3": (4, "ab"),
    }
    assert desk.errors() == {5: "incomplete_change"}


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ({"filter": "amount >"}, "transformation 1, filter: .*Syntax error"),
        ({"derive": {"a": "uppr(b)"}}, "derive a: .*uppr"),
        ({"derive": {"a": "sum(b)"}}, "derive a: .*aggregate"),
        ({"python": "nowhere:f"}, "Cannot load the transformation nowhere:f"),
        ({"lookup": {"table": "gone.csv", "field": "a"}}, r"Cannot read .*gone\.csv"),
    ],
)
def test_a_rule_that_can_never_work_is_refused_before_any_event_is_taken(desk, rule, message):
    desk.configure(transformations=[rule])
    with pytest.raises(InputError, match=message):
        desk.load([{"a": 1}])
    assert desk.books().received == 0

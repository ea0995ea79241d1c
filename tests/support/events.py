"""A handler and the Spark pipeline must give an event the same id. Both are tested on these."""

POSITION = "acme.warehouse:0:7"
ID_CASES = [
    (b'{"meta": {"id": "007"}}', b"key", "007"),
    (b'{"meta": {"id": 9007199254740993}}', None, "9007199254740993"),
    (b'{"meta": {"id": ' + b"1" * 39 + b"}}", None, "1" * 39),
    ('{"meta": {"id": "café \'; --"}}'.encode(), None, "café '; --"),
    (b'{"meta": {"id": 1.10}}', None, "1.10"),
    (b'{"meta": {"id": true}}', None, "true"),
    (b'{"meta": {"id": null}}', b"key", "key"),
    (b'{"meta": {"id": ""}}', b"key", "key"),
    (b'{"meta": 5}', b"key", "key"),
    (b"not json", b"key", "key"),
    (None, b"key", "key"),
    (b"{}", b"\xff\xfe", POSITION),
    (b"{}", None, POSITION),
]

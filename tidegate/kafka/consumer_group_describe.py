"""ConsumerGroupDescribe, the request for KIP-848 groups, which kafka-python 3 does not declare.

kafka-python builds each message from a schema file that has the name of its class, and then lets
`json_patch` change that schema. Ours are written here, so they borrow a file and replace all of it.
"""

from typing import Any

from kafka.protocol.api_message import ApiMessage

API_KEY = 69
Schema = dict[str, Any]


def _field(name: str, kind: str, *fields: Schema, nullable: bool = False) -> Schema:
    declared: Schema = {"name": name, "type": kind, "versions": "0+"}
    if fields:
        declared["fields"] = list(fields)
    if nullable:
        declared["nullableVersions"] = "0+"
    return declared


def _message(kind: str, *fields: Schema) -> Any:
    schema = {
        "apiKey": API_KEY,
        "type": kind,
        "name": f"ConsumerGroupDescribe{kind.title()}",
        "validVersions": "0",
        "flexibleVersions": "0+",
        "fields": list(fields),
    }
    replacing: Any = classmethod(lambda *_: schema)
    return type(ApiMessage)(f"DescribeGroups{kind.title()}", (ApiMessage,), {"json_patch": replacing})


def _assignment(name: str) -> Schema:
    topic = _field("TopicId", "uuid"), _field("TopicName", "string"), _field("Partitions", "[]int32")
    return _field(name, name, _field("TopicPartitions", "[]TopicPartitions", *topic))


Request = _message("request", _field("GroupIds", "[]string"), _field("IncludeAuthorizedOperations", "bool"))
# kafka-python finds this by its API key, and holds only a weak reference to it.
Response = _message(
    "response",
    _field("ThrottleTimeMs", "int32"),
    _field(
        "Groups",
        "[]DescribedGroup",
        _field("ErrorCode", "int16"),
        _field("ErrorMessage", "string", nullable=True),
        _field("GroupId", "string"),
        _field("GroupState", "string"),
        _field("GroupEpoch", "int32"),
        _field("AssignmentEpoch", "int32"),
        _field("AssignorName", "string"),
        _field(
            "Members",
            "[]Member",
            _field("MemberId", "string"),
            _field("InstanceId", "string", nullable=True),
            _field("RackId", "string", nullable=True),
            _field("MemberEpoch", "int32"),
            _field("ClientId", "string"),
            _field("ClientHost", "string"),
            _field("SubscribedTopicNames", "[]string"),
            _field("SubscribedTopicRegex", "string", nullable=True),
            _assignment("Assignment"),
            _assignment("TargetAssignment"),
        ),
        _field("AuthorizedOperations", "bitfield"),
    ),
)

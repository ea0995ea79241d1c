"""Every kind of fault, and the alerts that count as naming it."""

from typing import NamedTuple


class Cause(NamedTuple):
    codes: tuple[str, ...]
    words: str
    """A pattern for the alert's text, as one code can have many causes."""


class Kind(NamedTuple):
    harm: str
    part: str
    cause: Cause | None = None
    """None for a process that tidegate replaces. The drill fails if that takes over a minute."""

    @property
    def name(self) -> str:
        return f"{self.harm} {self.part}"

    @property
    def is_outside(self) -> bool:
        """tidegate can only wait for it to end. The others it must mend by itself."""
        return self.part not in ("leader", "agent", "node", "consumer", "driver", "executor")


_CONSUL = Cause(("sizes_held",), "Consul")
_KAFKA = Cause(
    ("unknown_lag", "unreadable_partition", "kafka_connection"), "Kafka|partitions? cannot be read"
)
_S3 = Cause(("query_failed", "destination_down", "recorder_unhealthy", "storage_slow"), "s3://")
_LEDGER = Cause(("query_failed",), "ledger")
_NODE = Cause(("node_lost",), "Node n")
_DESTINATION = Cause(("destination_down",), "postgresql://")


def _processes(*parts: str, cause: Cause | None = None) -> list[Kind]:
    return [Kind(harm, part, cause) for part in parts for harm in ("kill", "freeze")]


# Two faults of one family never overlap, as one would hide the other or leave it no victim.
FAMILIES = {
    "consul": [
        *_processes("leader"),
        *_processes("consul-server", cause=_CONSUL),
        Kind("kill", "consul-majority", _CONSUL),
        Kind("slow", "leader-link", Cause(("consul_slow",), "Consul")),
        Kind("drop-replies", "leader-link", _CONSUL),
    ],
    "kafka": [
        *_processes("broker", cause=Cause(("under_replicated",), "broker")),
        Kind("kill", "broker-majority", _KAFKA),
        Kind("slow", "kafka-link", _KAFKA),
        Kind("drop-replies", "kafka-link", _KAFKA),
        Kind("flap", "kafka-link", _KAFKA),
    ],
    "storage": [
        *_processes("s3", cause=_S3),
        Kind("slow", "s3-link", Cause(("storage_slow",), "s3://")),
        Kind("drop-replies", "s3-link", _S3),
    ],
    "database": [
        *_processes("database", cause=Cause(("query_failed", "destination_down"), "postgresql://")),
        Kind("drop-replies", "destination-link", _DESTINATION),
        Kind("drop-requests", "ledger-link", _LEDGER),
        Kind("flap", "ledger-link", _LEDGER),
    ],
    "nodes": [
        *_processes("agent", cause=_NODE),
        *_processes("consumer", "driver", "executor"),
        Kind("freeze", "node", _NODE),
        Kind("flap", "agent-link", Cause(("consul_flapping", "node_lost"), "Consul")),
        Kind("drop-requests", "agent-link", _NODE),
        Kind("fill", "disk", Cause(("traces_shed",), "")),
        Kind("hang", "handler", Cause(("handler_hung", "stuck_partition"), r"clicks\.events")),
    ],
}
KINDS = {kind.name: kind for kinds in FAMILIES.values() for kind in kinds}
FAMILY_OF = {kind: family for family, kinds in FAMILIES.items() for kind in kinds}

"""A node's name belongs to the agent whose session holds its report. Any other of that name stands aside."""

import hashlib
import logging
import os
import socket
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import psutil

from tidegate.common.codec import decode, encode
from tidegate.errors import FormatError, ServiceError
from tidegate.model.plan import Reason
from tidegate.model.reasons import Code
from tidegate.model.reports import AgentId, NodeReport
from tidegate.stores.consul import keys
from tidegate.stores.consul.client import Consul, Entry
from tidegate.stores.consul.lease import Lease
from tidegate.stores.consul.presence import REPORT_SECONDS, Presence

log = logging.getLogger(__name__)

SILENT_SECONDS = 3 * REPORT_SECONDS
FAREWELL_SECONDS = 300


def this_agent(home: Path) -> AgentId:
    pid_space = None
    with suppress(OSError):
        boot = Path("/proc/sys/kernel/random/boot_id").read_text()
        pid_space = _digest(boot, Path("/proc/self/ns/pid").readlink())
    return AgentId(socket.gethostname(), str(home), os.getpid(), pid_space)


def has_ended(other: AgentId, me: AgentId) -> bool:
    """True only if that is certain, which takes the same table of processes."""
    if other == me:  # a restored Consul has brought back one of its own earlier sessions
        return True
    if me.pid_space is None or other.pid_space != me.pid_space:
        return False
    try:
        return other.pid == me.pid or psutil.Process(other.pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
    except (psutil.Error, ValueError):
        return False


class NodePresence(Presence):
    """Reports under the node's name if it can. `settled` is called whenever it learns who has the name."""

    def __init__(
        self,
        consul: Consul,
        name: str,
        me: AgentId,
        report: Callable[[], NodeReport],
        settled: Callable[[], None],
        clock: Callable[[], float],
    ) -> None:
        super().__init__(consul, f"{keys.NODES}/{name}", report)
        self._me, self._node_report, self._settled, self._clock = me, report, settled, clock
        self._complaint: Lease | None = None
        self._beats = 0
        self._seen: tuple[Entry | None, float] | None = None
        """The other's report, and since when it has looked like that."""
        self._rival: str | None = None
        """The other's session, once it has shown that it is alive."""
        self.ours: bool | None = None
        """Whether the name was this agent's when Consul last said. None until then."""
        self.missed = False
        """Whether a call of Consul has failed."""

    def held(self) -> bool:
        """Whether the name is certain to be this agent's just now."""
        return self._lease.held()

    def close(self) -> None:
        if self.held():
            self._say_farewell()
        super().close()
        self._withdraw()

    def _report_once(self) -> None:
        try:
            claimed = self.ours is not False and self._claim()
            why = None if claimed or self._closed.is_set() else self._stand_aside()
        except ServiceError:
            self._seen = None  # nobody can report while Consul is away, so that is no silence
            self.missed = True
            raise
        if why:
            self.ours = False
            self._settled()
            raise ServiceError(why)

    def _claim(self) -> bool:
        self._beats += 1
        if held := self._lease.hold(encode(replace(self._node_report(), agent=self._me, beat=self._beats))):
            if not self.ours:  # a predecessor's farewell would hide this agent's death
                self._consul.transact([self._consul.delete(self._key + keys.FAREWELL)])
            self.ours, self._seen, self._rival = True, None, None
            self._settled()
            self._withdraw()
        return held

    def _stand_aside(self) -> str | None:
        """Take the name if it is free or a dead predecessor's. Otherwise, say why not."""
        entry, now = self._consul.get(self._key), self._clock()
        session = entry and entry.session
        before, since = self._seen or (entry, now)
        if entry != before:
            since = now
            if session and before and before.session == session:
                self._rival = session
        self._seen, silent = (entry, since), now - since >= SILENT_SECONDS
        other, me = _writer(entry), self._me
        if not session or session == self._lease.session:
            # A rival that has only lost its session runs the consumers, so it gets the first chance.
            if (silent or not self._rival) and self._claim():
                return None
        elif other and (other.host, other.home) == (me.host, me.home) and (silent or has_ended(other, me)):
            # A killed predecessor's session would hold the name until its TTL.
            self._consul.destroy_session(session)
            if self._claim():
                return None
        elif session == self._rival:
            text = (
                f"Two agents have this name. The one on {other or 'a host with an older release'} holds it, "
                f"so the one on {me} runs nothing."
            )
            self._complain(Reason(Code.DUPLICATE_NODE, text))
            return f"{text} Give one of them another name, with --node."
        self._withdraw()
        return f"Waiting for the last agent to give up {self._consul.source(self._key)}."

    def _complain(self, alert: Reason) -> None:
        """Under `nodes`, where agents may write. An older leader takes it for a node, so it has no room."""
        complaint = self._complaint = self._complaint or Lease(
            self._consul, f"{self._key}@{_digest(self._me)}"
        )
        complaint.hold(encode(NodeReport(units=0, leaving=True, alerts=(alert,))))

    def _say_farewell(self) -> None:
        """So that the node is not taken for lost. Its session is never renewed, so Consul clears it away."""
        key = self._key + keys.FAREWELL
        with suppress(ServiceError):
            session = self._consul.create_session(self._consul.path(key), FAREWELL_SECONDS, 0)
            self._consul.acquire(key, encode(NodeReport(units=0, leaving=True)), session)

    def _withdraw(self) -> None:
        complaint, self._complaint = self._complaint, None
        if complaint:
            complaint.release()


def _writer(entry: Entry | None) -> AgentId | None:
    with suppress(FormatError):
        return decode(NodeReport, entry.value, "").agent if entry else None
    return None


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]

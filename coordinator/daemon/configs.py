"""Which config a daemon leads by, and the alerts for daemons whose files differ from it."""

import hashlib
import logging
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from coordinator.control.outlines import Edition, InForce, config_from, differences, is_deliberate, outline_of
from metrics.fleet import read_fleet
from tidegate.common.codec import decode_if_sound, encode
from tidegate.common.files import read_bytes
from tidegate.config.installation import CONFIG_LIMIT, Installation
from tidegate.config.reloading import Change, changed_keys
from tidegate.errors import InputError
from tidegate.model.plan import Reason
from tidegate.model.reasons import Code
from tidegate.stores.consul import keys
from tidegate.stores.consul.client import MAX_VALUE_BYTES, Consul, Operation
from tidegate.stores.consul.presence import Presence

log = logging.getLogger(__name__)

IN_FORCE = "in_force"
GRACE = 10.0  # seconds; two daemons do not take up one change at the same moment
SHOWN = 5


@dataclass(frozen=True)
class Dissent:
    """From a standby, for as long as its file differs."""

    text: str


class ConfigKeeper:
    """A leader leads by its own file only if that matches the config in force, or is meant to replace it."""

    def __init__(
        self,
        installation: Installation,
        consul: Consul,
        name: str,
        use: Callable[[Change], None],
        grace: float = GRACE,
    ) -> None:
        """`use` makes the daemon go by another config."""
        self._consul, self._name, self._use, self._grace = consul, name, use, grace
        self._file = self._used = installation
        self._ours = _edition_of(installation)
        self._stored: bytes | None = None
        self._written: tuple[InForce, bytes | None] | None = None
        self._in_force: InForce | None = None
        """The last that was seen, which outlasts an emptied Consul."""
        self._matched: InForce | None = None
        """Our file matched this once, so any difference from it is a later change to our file."""
        self._borrowed: InForce | None = None
        """What is used in place of our file."""
        self._served: dict[str, set[str]] = {}
        """By node, since our file began to differ."""
        self._last_look: tuple[int, bytes] | None = None
        self._differs_since: float | None = None
        self._dissent: str | None = None
        self._others: list[str] = []
        self._presence: Presence | None = None

    def take(self, changed: Installation) -> None:
        """Our file has changed. If this raises, nothing has."""
        self._switch_to(changed, None)
        self._file, self._ours = changed, _edition_of(changed)

    def lead(self, guard: Callable[[], Operation | None]) -> None:
        """Before each of a leader's rounds."""
        in_force, ours = self._read(), self._ours
        self._differs_since = None
        self._withdraw()
        if in_force and in_force.outline != ours.outline:
            if not self._may_replace(in_force) and self._borrow(in_force):
                self._dissent = self._leaders_dissent(in_force)
                self._write(in_force, guard)
                return
            changes = _some(differences(ours.outline, in_force.outline))
            log.info("This daemon's config replaces the one in force: %s.", changes)
        if self._borrowed:
            self._switch_to(self._file, None)
        self._dissent = self._last_look = None
        since = in_force.since if in_force and in_force.outline == ours.outline else round(time.time(), 3)
        self._write(InForce(file=ours.file, written=ours.written, outline=ours.outline, since=since), guard)
        self._matched = self._in_force

    def stand_by(self) -> None:
        """In each of a standby's rounds. It tells the leader, whose alerts everyone sees."""
        in_force, now = self._read(), time.monotonic()
        self._others, self._last_look = [], None
        if in_force is None or in_force.outline == self._ours.outline:
            self._differs_since = self._dissent = None
            self._withdraw()
            return
        self._differs_since = now if self._differs_since is None else self._differs_since
        self._ask_the_agents()
        if now - self._differs_since < self._grace:
            return
        self._dissent = f"The standby {self._difference(in_force)} Give every daemon the same file."
        if self._presence is None:
            key = f"{keys.CONFIG}/{hashlib.sha256(self._name.encode()).hexdigest()[:16]}"
            self._presence = Presence(self._consul, key, lambda: Dissent(self._dissent or ""))
            self._presence.start()

    def alerts(self) -> Iterator[Reason]:
        for text in filter(None, (self._dissent, *self._others[:SHOWN])):
            yield Reason(Code.CONFIG_DIFFERS, text)

    def close(self) -> None:
        self._withdraw()

    def _read(self) -> InForce | None:
        entries = self._consul.under(keys.CONFIG)
        entry, source = entries.pop(IN_FORCE, None), self._consul.source(keys.CONFIG)
        if entry and entry.value != self._stored:
            self._in_force = decode_if_sound(InForce, entry.value, f"{source}/{IN_FORCE}") or self._in_force
        self._stored = entry.value if entry else None
        others = (decode_if_sound(Dissent, it.value, source) for it in entries.values() if it.session)
        ours = f"The standby {self._name} "
        self._others = [other.text for other in others if other and not other.text.startswith(ours)]
        if self._in_force and self._in_force.outline == self._ours.outline:
            self._matched, self._served = self._in_force, {}
        return self._in_force

    def _write(self, in_force: InForce, guard: Callable[[], Operation | None]) -> None:
        if self._written == (in_force, self._stored):
            return
        key, value = f"{keys.CONFIG}/{IN_FORCE}", encode(in_force)
        if len(value) > MAX_VALUE_BYTES:
            if self._in_force != in_force:
                log.warning("The config is too large for Consul, so daemons cannot compare theirs with it.")
            write, stored = self._consul.delete(key), None
        else:
            write, stored = self._consul.set(key, value), value.encode()
        if stored == self._stored or ((fence := guard()) and self._consul.transact([fence, write])):
            self._in_force, self._stored = self._written = in_force, stored

    def _may_replace(self, in_force: InForce) -> bool:
        matched = self._matched
        if matched and (matched.since, matched.outline) == (in_force.since, in_force.outline):
            return True
        if self._was_touched():
            self._matched = in_force
            return True
        self._ask_the_agents()
        return is_deliberate(self._ours, in_force, set().union(*self._served.values()))

    def _ask_the_agents(self) -> None:
        """One that has fallen silent keeps its say, as it may have died with the last leader."""
        self._served |= {node: set(report.serves) for node, report in read_fleet(self._consul).nodes.items()}

    def _was_touched(self) -> bool:
        """Whether the file was written again with the same content, since this daemon began to lead."""
        before, path = self._last_look, self._file.config_file
        with suppress(OSError, InputError):
            if path and path.is_file():
                self._last_look = path.stat().st_mtime_ns, read_bytes(path, CONFIG_LIMIT)
        now = self._last_look
        return bool(before and now and before[0] != now[0] and before[1] == now[1])

    def _borrow(self, in_force: InForce) -> bool:
        """Lead by the config in force. False if it is damaged."""
        if self._borrowed == in_force:
            return True
        try:
            config, held = config_from(in_force.outline, self._file.config)
        except ValueError:
            log.warning("The config in force is damaged in Consul, so this daemon's file replaces it.")
            return False
        self._switch_to(replace(self._file, config=config, held=held), in_force)
        log.warning("%s", self._leaders_dissent(in_force))
        return True

    def _leaders_dissent(self, in_force: InForce) -> str:
        return (
            f"The leader {self._difference(in_force)} It may be out of date, so the config in force stays. "
            f"Give it the file from {in_force.file}. Or, if its own is right, `touch` that."
        )

    def _difference(self, in_force: InForce) -> str:
        found = _some(differences(self._ours.outline, in_force.outline))
        return f"{self._name} has a config, {self._ours.file}, that is not the one in force: {found}."

    def _switch_to(self, installation: Installation, borrowed: InForce | None) -> None:
        self._use(Change(self._used, installation, changed_keys(self._used.config, installation.config)))
        self._used, self._borrowed = installation, borrowed

    def _withdraw(self) -> None:
        if presence := self._presence:
            self._presence = None
            presence.close()


def _edition_of(installation: Installation) -> Edition:
    """The time is the inode's, as a file that is copied or renamed into place can keep an old mtime."""
    path, written = installation.config_file, time.time()
    with suppress(OSError):
        written = path.stat().st_ctime if path else written
    outline = outline_of(installation.config)
    return Edition(file=f"{socket.gethostname()}:{path}", written=round(written, 3), outline=outline)


def _some(found: list[str]) -> str:
    return ", ".join(found[:SHOWN]) + (f" and {len(found) - SHOWN:,} more" if len(found) > SHOWN else "")

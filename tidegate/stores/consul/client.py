"""The only module that talks to Consul. Its quirks, and python-consul's, stay here."""

import base64
import logging
import os
import re
import ssl
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any
from urllib.parse import urlsplit

import consul
import requests
from requests.adapters import HTTPAdapter

from tidegate.common import threads
from tidegate.common.files import read_bytes
from tidegate.common.logs import Outage, conceal
from tidegate.common.units import say_duration
from tidegate.config.connections import ConsulSettings
from tidegate.config.home_consul import UnnamedConsul
from tidegate.errors import FormatError, InputError, ServiceError

log = logging.getLogger(__name__)

MAX_OPERATIONS = 64
MAX_BYTES = 512 * 1024
MAX_VALUE_BYTES = (MAX_BYTES - 2**14) * 3 // 4  # as Base64, and with room for a guard
WATCH_SECONDS = 15
SESSION_NODE = "tidegate-sessions"
Operation = dict[str, Any]


class NoReplyError(ServiceError):
    """Consul took the connection and did not answer. The request may have been carried out."""


@dataclass(frozen=True)
class Entry:
    value: bytes
    index: int
    session: str | None


class _Transport(HTTPAdapter):
    """python-consul sets no time-out, and would wait for a frozen agent for ever."""

    def __init__(self, seconds: float, tls: dict[str, str]) -> None:
        self._seconds, self._tls = seconds, tls
        super().__init__()

    def init_poolmanager(self, *args: Any, **options: Any) -> None:
        options.update(self._tls)
        super().init_poolmanager(*args, **options)

    def send(self, request: requests.PreparedRequest, *args: Any, **options: Any) -> requests.Response:
        blocking = "wait=" in urlsplit(request.url or "").query
        answer_within = self._seconds + (WATCH_SECONDS * 17 / 16 if blocking else 0)  # Consul adds jitter
        options["timeout"] = (self._seconds, answer_within)
        if request.path_url.startswith("/v1/txn"):  # these read what is compressed, and Consul's gzip is slow
            request.headers["Accept-Encoding"] = "identity"
        return super().send(request, *args, **options)


def _tls_options(settings: ConsulSettings) -> dict[str, str]:
    """TLS options for urllib3. The files are checked now, since a bad one would later look like an outage."""
    password = settings.key_password.reveal() if settings.key_password else None
    for file in filter(None, (settings.ca_file, settings.cert_file, settings.key_file)):
        read_bytes(file, 2**24)
    try:
        if settings.ca_file:
            ssl.create_default_context(cafile=settings.ca_file)
    except ssl.SSLError:
        raise InputError(f"{settings.ca_file}, the ca_file for Consul, holds no PEM certificate.") from None
    try:
        if settings.cert_file:  # with no password at all, OpenSSL would ask for one on the terminal
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            context.load_cert_chain(settings.cert_file, settings.key_file, password or "")
    except ssl.SSLError:
        raise InputError(
            f"Cannot use {settings.cert_file} with Consul. Are it and its key PEM, do they go together, "
            "and is key_password right?"
        ) from None
    given = {"key_password": password, "server_hostname": settings.server_name}
    return {name: value for name, value in given.items() if value and settings.url.startswith("https:")}


def _tls_advice(error: Exception) -> str:
    text = str(error)
    if "mismatch" in text or "doesn't match" in text:
        return "Its certificate is for another name. Set consul.server_name to that name."
    if failure := re.search(r"certificate verify failed: ([^(]+)", text):
        return f"Its certificate is not trusted ({failure[1].strip()}). Check consul.ca_file."
    if "WRONG_VERSION_NUMBER" in text or "record layer failure" in text:
        return "It does not speak TLS there. Check consul.url."
    return "It may want a client certificate that it trusts. Check consul.cert_file."


def _token(settings: ConsulSettings) -> str:
    given = settings.token.reveal() if settings.token else conceal(os.environ.get("CONSUL_HTTP_TOKEN", ""))
    if not re.fullmatch(r"[ -~]*", token := given.strip()):
        raise InputError("The token for Consul must be one line of ASCII text.")
    return token


@contextmanager
def _consul_variables_hidden() -> Iterator[None]:
    """python-consul lets these override its arguments, and fails on an address with a scheme."""
    hidden = {name: os.environ.pop(name) for name in list(os.environ) if name.startswith("CONSUL_HTTP_")}
    try:
        yield
    finally:
        os.environ.update(hidden)


class Consul:
    """Keys under one prefix. Every call ends in time, and fails with a `ServiceError`."""

    def __init__(self, settings: ConsulSettings) -> None:
        self._unnamed = settings if isinstance(settings, UnnamedConsul) else None
        self.url = self._unnamed.locate() if self._unnamed else settings.url
        self._prefix, self._timeout = settings.prefix, settings.timeout
        self._warned_of_node = False
        address = urlsplit(self.url)
        host = f"[{address.hostname}]" if ":" in (address.hostname or "") else address.hostname
        port = address.port or {"http": 80, "https": 443}[address.scheme]
        cert = tuple(str(file or settings.cert_file) for file in (settings.cert_file, settings.key_file))
        with _consul_variables_hidden():
            self._client = consul.Consul(
                host,
                port,
                scheme=address.scheme,
                verify=str(settings.ca_file) if settings.ca_file else True,
                cert=cert if settings.cert_file else None,
            )
        http: requests.Session = self._client.http.session
        transport = _Transport(settings.timeout, _tls_options(settings))
        for scheme in ("http://", "https://"):
            http.mount(scheme, transport)
        http.trust_env = not self._unnamed  # a proxy cannot reach our loopback
        # In a header, because python-consul would put it in URLs and leave it off transactions.
        if token := _token(settings):
            http.headers["X-Consul-Token"] = token

    def path(self, key: str) -> str:
        return f"{self._prefix}/{key}"

    def source(self, key: str) -> str:
        """How a message names the key."""
        return f"Consul key {self.path(key)}"

    def get(self, key: str) -> Entry | None:
        with self._errors():
            _, item = self._client.kv.get(self.path(key), consistency="consistent")
        return _entry(item) if item else None

    def under(self, folder: str) -> dict[str, Entry]:
        """The entries in a folder, by the rest of their key."""
        return self._starting_with(self.path(f"{folder}/"))

    def everything(self) -> dict[str, Entry]:
        """All entries under the prefix, as they were at one moment."""
        return self._starting_with(self.path(""))

    def _starting_with(self, start: str) -> dict[str, Entry]:
        with self._errors():
            _, items = self._client.kv.get(start, recurse=True, consistency="consistent")
        return {item["Key"].removeprefix(start): _entry(item) for item in items or () if item["Key"] != start}

    def starting_with_any(self, starts: Sequence[str]) -> dict[str, Entry]:
        """The entries whose keys start with any of these, in few calls."""
        found = {}
        for first in range(0, len(starts), MAX_OPERATIONS):
            reads = [{"KV": self.get_tree(start)} for start in starts[first : first + MAX_OPERATIONS]]
            with self._errors():
                for result in self._client.txn.put(reads)["Results"] or ():
                    item = result["KV"] | {"Value": base64.b64decode(result["KV"]["Value"] or "")}
                    found[item["Key"].removeprefix(self.path(""))] = _entry(item)
        return found

    def index_of(self, folder: str) -> int:
        """Changes whenever a key in the folder does. It fetches no values."""
        with self._errors():
            index, _ = self._client.kv.get(self.path(f"{folder}/"), keys=True, consistency="consistent")
            return int(index)

    def names_under(self, folder: str) -> list[str]:
        start = self.path(f"{folder}/")
        with self._errors():
            _, keys = self._client.kv.get(start, keys=True, consistency="consistent")
        return [key.removeprefix(start) for key in keys or ()]

    def watch(self, key: str, changed: Callable[[Entry | None], None], stop: threading.Event) -> None:
        """In the background, call `changed` with the key's entry now and after each change."""
        threads.keep_running(f"watch {key}", lambda: self._follow(key, changed, stop), stop)

    def _follow(self, key: str, changed: Callable[[Entry | None], None], stop: threading.Event) -> None:
        outage = Outage(log, f"Watching {self.path(key)} in Consul again.")
        index = 0
        delivered: list[Entry | None] = []
        while not stop.is_set():
            try:
                with self._errors():
                    # Any weaker read shows each old value again while a restarted Consul replays its log.
                    reply, item = self._client.kv.get(
                        self.path(key), index=index, wait=f"{WATCH_SECONDS}s", consistency="consistent"
                    )
                # An index that went backwards belongs to a restored or emptied Consul.
                index = max(int(reply), 1) if int(reply) >= index else 0
                entry = _entry(item) if item else None
                if delivered != [entry] and not stop.is_set():
                    changed(entry)
                    delivered = [entry]
                outage.succeeded()
            except ServiceError as error:
                if not stop.is_set():
                    outage.failed(error)
                index = 0
                stop.wait(0.5)

    def set(self, key: str, value: str, *, if_index: int | None = None) -> Operation:
        """An operation for `transact`. `if_index=0` only creates."""
        encoded = base64.b64encode(value.encode()).decode()
        if if_index is None:
            return {"Verb": "set", "Key": self.path(key), "Value": encoded}
        return {"Verb": "cas", "Key": self.path(key), "Value": encoded, "Index": if_index}

    def delete(self, key: str, *, if_index: int | None = None) -> Operation:
        if if_index is None:
            return {"Verb": "delete", "Key": self.path(key)}
        return {"Verb": "delete-cas", "Key": self.path(key), "Index": if_index}

    def get_tree(self, start: str) -> Operation:
        return {"Verb": "get-tree", "Key": self.path(start)}

    def check_session(self, key: str, session: str) -> Operation:
        return {"Verb": "check-session", "Key": self.path(key), "Session": session}

    def check_absent(self, key: str) -> Operation:
        return {"Verb": "check-not-exists", "Key": self.path(key)}

    def lock(self, key: str, value: str, session: str) -> Operation:
        """Fails if another session holds the key."""
        return self.set(key, value) | {"Verb": "lock", "Session": session}

    def advance(self, key: str, value: str, index: int) -> Operation:
        """A check-and-set that raises the index even if the value is the same, as the flags are not."""
        return self.set(key, value, if_index=index) | {"Flags": index}

    def transact(self, operations: Sequence[Operation]) -> bool:
        """Apply all of the operations, or none. False means that a check failed."""
        return self.transact_for_indexes(operations) is not None

    def transact_for_indexes(self, operations: Sequence[Operation]) -> dict[str, int] | None:
        """Like `transact`, but returns the index of each key that was written or checked, or else None."""
        with self._errors():
            try:
                reply = self._client.txn.put([{"KV": operation} for operation in operations])
            except consul.base.ClientError as error:
                if "Permission denied" in str(error):  # a transaction reports this as a conflict
                    raise consul.ACLPermissionDenied from error
                if str(error).startswith("409"):
                    return None
                raise
            items = (result["KV"] for result in reply["Results"] or ())
            return {item["Key"].removeprefix(self.path("")): item["ModifyIndex"] for item in items}

    def transact_in_parts(self, guard: Operation, operations: Sequence[Operation]) -> bool:
        """Apply any number of operations in order, in transactions that each check `guard`."""
        return all(self.transact([guard, *part]) for part in in_parts(operations, beside=[guard]))

    def create_session(self, name: str, ttl: int, lock_delay: int) -> str:
        """A session that ends by its TTL alone, and takes its keys with it.

        Consul ends a node's sessions when the node leaves, as a server on Kubernetes does at each restart.
        So ours belong to a node that is only a name in the catalog, if the token allows that.
        """
        options = {"checks": [], "lock_delay": lock_delay, "behavior": "delete", "ttl": ttl}
        create = partial(self._client.session.create, name, **options)
        with self._errors():
            with suppress(consul.ACLPermissionDenied):
                try:
                    return str(create(node=SESSION_NODE))
                except consul.ConsulException as error:
                    if "missing node registration" not in str(error).lower():
                        raise
                self._client.catalog.register(SESSION_NODE, "127.0.0.1")
                return str(create(node=SESSION_NODE))
            session = str(create())
        if not self._warned_of_node:
            self._warned_of_node = True
            log.warning(
                "The token may not use the node %s, so sessions will end if the Consul agent at %s leaves.",
                *(SESSION_NODE, self.url),
            )
        return session

    def renew_session(self, session: str) -> bool:
        with self._errors():
            try:
                self._client.session.renew(session)
            except consul.NotFound:
                # A restarted Consul says so until it has replayed its log. This read waits for that.
                if not self._client.session.info(session, consistency="consistent")[1]:
                    return False
                self._client.session.renew(session)
        return True

    def destroy_session(self, session: str) -> None:
        with self._errors():
            self._client.session.destroy(session)

    def acquire(self, key: str, value: str, session: str) -> bool:
        """Write the key, unless another session holds it."""
        with self._errors():
            return bool(self._client.kv.put(self.path(key), value, acquire=session))

    def _where_to_look(self) -> str:
        if self._unnamed is None:
            return "Is it running, and is consul.url right?"
        home = self._unnamed.home
        if self.url != self._unnamed.url:
            return f"It is the one in the home {home}, which runs only while `tidegate run` does."
        return f"The config names none, and `tidegate run` has started none in the home {home}."

    @contextmanager
    def _errors(self) -> Iterator[None]:
        if self._unnamed:  # the home's Consul may start after this process does, or on another port
            with suppress(FormatError, OSError):
                self.url = self._client.http.base_uri = self._unnamed.locate()
        where = f"Consul at {self.url}"
        try:
            yield
        except requests.Timeout as error:
            kind = NoReplyError if isinstance(error, requests.ReadTimeout) else ServiceError
            raise kind(f"{where} did not answer within {say_duration(self._timeout)}.") from error
        except requests.exceptions.SSLError as error:
            raise ServiceError(f"TLS to {where} failed. {_tls_advice(error)}") from error
        except OSError as error:
            # With TLS 1.3, a server refuses a client only after the handshake, and may just hang up.
            if self.url.startswith("https:") and "Connection aborted" in str(error):
                raise ServiceError(f"{where} hung up. {_tls_advice(error)}") from error
            raise ServiceError(f"Cannot reach {where}. {self._where_to_look()}") from error
        except consul.ACLPermissionDenied as error:
            if "ACL not found" in str(error):
                raise ServiceError(f"{where} does not know the token. Check consul.token.") from error
            raise ServiceError(
                f"{where} refused the request. Set consul.token to a token that may write "
                f"sessions, and keys under {self._prefix}/."
            ) from error
        except consul.ConsulException as error:
            raise ServiceError(f"{where} answered: {' '.join(str(error).split())[:200]}") from error
        except (KeyError, ValueError, TypeError) as error:
            raise ServiceError(f"The server at {self.url} does not answer like Consul.") from error


def in_parts(operations: Sequence[Operation], beside: Sequence[Operation]) -> list[list[Operation]]:
    """Split operations so that each part fits in one transaction with `beside`."""

    def cost(operation: Operation) -> int:
        return len(operation.get("Value", "")) + 512

    parts: list[list[Operation]] = []
    room = 0
    for operation in operations:
        if not parts or len(parts[-1]) + len(beside) == MAX_OPERATIONS or cost(operation) > room:
            parts.append([])
            room = MAX_BYTES - sum(map(cost, beside))
        parts[-1].append(operation)
        room -= cost(operation)
    return parts


def _entry(item: dict[str, Any]) -> Entry:
    return Entry(item["Value"] or b"", item["ModifyIndex"], item.get("Session"))

"""Reading a region's state, from Consul or from a daemon. Anyone may do that, and it writes nothing."""

import time

import requests

from coordinator.daemon.election import Leader
from coordinator.daemon.plan_store import PlanStore, StoredPlan
from coordinator.web.tokens import TOKEN_RULE, is_well_formed
from metrics.fleet import read_fleet
from tidegate.errors import InputError, LaterFormatError, ServiceError
from tidegate.model.codec import decode, decode_if_sound
from tidegate.model.connections import check_url
from tidegate.model.plan import Plan, Reason, unknown_format
from tidegate.model.status import Status
from tidegate.model.units import say_duration
from tidegate.stores import keys
from tidegate.stores.consul import Consul

STALE_GRACE = 30.0  # a round in which Kafka times out takes that much longer
DAEMON_TIMEOUT = 5.0


def is_stale(plan: Plan, interval: float, now: float) -> bool:
    return now - plan.time > 3 * interval + STALE_GRACE


def read_status(consul: Consul) -> Status:
    alerts: list[Reason] = []
    try:
        stored = PlanStore(consul).read()
    except LaterFormatError as error:
        stored, alerts = StoredPlan(None, None, None, {}), [unknown_format(error)]
    try:
        leader = _leader(consul)
    except LaterFormatError as error:
        leader, alerts = "unknown", [*alerts, unknown_format(error)]
    if leader is None:
        alerts.append(
            Reason("no_leader", "No daemon leads, so sizes stay as they are. Start `tidegate run`.")
        )
    if stored.plan and is_stale(stored.plan, stored.interval or 0, now := time.time()):
        alerts.append(Reason("stale_plan", f"These figures are {say_duration(now - stored.plan.time)} old."))
    return Status(
        region=stored.region,
        plan=stored.plan,
        leader=leader,
        nodes=(fleet := read_fleet(consul)).nodes,
        audits=fleet.audits,
        alerts=tuple(alerts),
    )


def fetch_status(daemon: str, token: str | None = None) -> Status:
    try:
        url = check_url(daemon)
    except ValueError:
        raise InputError(f"--daemon: '{daemon}' is not a URL. Write it like http://127.0.0.1:9464.") from None
    if token and not is_well_formed(token):
        raise InputError(f"The token for {url} is not one: {TOKEN_RULE}.")

    def with_token(request: requests.PreparedRequest) -> requests.PreparedRequest:
        request.headers.update({"Authorization": f"Bearer {token}"} if token else {})
        return request

    try:  # given as `auth`, so that ~/.netrc cannot replace it
        reply = requests.get(
            f"{url}/v1/status", auth=with_token, timeout=DAEMON_TIMEOUT, allow_redirects=False
        )
    except requests.exceptions.SSLError as error:
        raise ServiceError(
            f"TLS to {url} failed. If its certificate is from your own CA, name that in $REQUESTS_CA_BUNDLE."
        ) from error
    except OSError as error:
        raise ServiceError(f"No daemon answered at {url} within {say_duration(DAEMON_TIMEOUT)}.") from error
    if reply.status_code == 401 or (token and reply.status_code == 403):
        raise InputError(
            f"{url} needs a token that it knows, and that is not limited to a tenant. "
            "Give it with --token-file FILE or $TIDEGATE_TOKEN."
        )
    if reply.status_code != 200:
        raise ServiceError(f"{url} answered with HTTP {reply.status_code}.")
    return decode(Status, reply.content, f"The answer of {url}")


def _leader(consul: Consul) -> str | None:
    entry = consul.get(keys.LEADER)
    if entry is None or entry.session is None:
        return None
    leader = decode_if_sound(Leader, entry.value, consul.source(keys.LEADER))
    return leader.name if leader else "unknown"

"""The commands that only look: `status`, `why` and `trace`."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from coordinator.cli.options import ConfigFile, Format, Home, Output, finish
from tidegate.errors import InputError, ServiceError, TidegateError, likely_fix

if TYPE_CHECKING:
    from tidegate.model.status import Status

Daemon = Annotated[
    str | None, typer.Option(metavar="URL", help="Ask this daemon, not Consul. A dry run needs it.")
]
REFRESH_SECONDS = 1.0


def status(
    watch: Annotated[
        bool, typer.Option("-w", "--watch", help="Keep the table up to date, until Ctrl-C.")
    ] = False,
    daemon: Daemon = None,
    config: ConfigFile = None,
    home: Home = None,
    output: Output = Format.TEXT,
) -> None:
    """Show every virtual cluster and node."""
    from coordinator.views.status import status_view

    if watch and output is Format.JSON:
        raise InputError("--watch draws a table, so it does not go with -o json.")
    read = _status_reader(daemon, config, home)
    if watch:
        _watch(read)
    else:
        now = read()
        finish(output, now, status_view(now), findings=now.has_alerts)


def why(
    name: Annotated[str, typer.Argument(help="The virtual cluster.")],
    daemon: Daemon = None,
    config: ConfigFile = None,
    home: Home = None,
    output: Output = Format.TEXT,
) -> None:
    """Explain a virtual cluster's size."""
    from coordinator.views.why import explain
    from tidegate.model.codec import to_plain

    now = _status_reader(daemon, config, home)()
    if now.plan is None:
        raise TidegateError("There is no plan yet. Start the daemon with `tidegate run`.")
    if name not in now.plan.virtual_clusters:
        raise InputError(
            f"The plan has no virtual cluster '{name}'. {likely_fix(name, now.plan.virtual_clusters)}"
        )
    own, sentences = now.plan.virtual_clusters[name], explain(name, now.plan, now.alerts, time.time())
    value = {"virtual_cluster": name, **to_plain(own), "explanation": sentences}
    finish(output, value, "\n".join(sentences), findings=bool(own.alerts or now.alerts or now.plan.alerts))


def trace(
    event_id: Annotated[str, typer.Argument(metavar="ID", help="The event's id, or TOPIC:PARTITION:OFFSET.")],
    config: ConfigFile = None,
    home: Home = None,
    output: Output = Format.TEXT,
) -> None:
    """Print one event's trail."""
    from coordinator.views.trail import trail_view
    from tidegate.installation import Installation
    from tidegate.model.codec import to_plain
    from tidegate.model.trace import unsettled
    from tidegate.tracker.trail import find_trail

    directory = Installation.find(config, home, needs_config=False).traces
    traces = find_trail(directory, event_id)
    value = {"id": event_id, "traces": [to_plain(each) for each in traces]}
    finish(
        output, value, trail_view(event_id, traces, directory), findings=not traces or bool(unsettled(traces))
    )


def _status_reader(daemon: str | None, config: Path | None, home: Path | None) -> "Callable[[], Status]":
    from coordinator.daemon.region import fetch_status, read_status
    from tidegate.installation import Installation
    from tidegate.stores.consul import Consul

    if daemon:
        return lambda: fetch_status(daemon)
    consul = Consul(Installation.find(config, home, needs_config=False).config.consul)
    return lambda: read_status(consul)


def _watch(read: "Callable[[], Status]") -> None:
    from contextlib import suppress
    from dataclasses import replace

    from rich.live import Live

    from coordinator.views.status import status_view
    from coordinator.views.text import console
    from tidegate.model.plan import Reason

    screen, now = console(), read()
    with suppress(KeyboardInterrupt), Live(console=screen, auto_refresh=False) as live:
        while True:
            if screen.is_terminal:
                live.update(status_view(now), refresh=True)
            else:
                screen.print(status_view(now), "")
            time.sleep(REFRESH_SECONDS)
            try:
                now = read()
            except ServiceError as error:
                now = replace(now, alerts=(Reason("stale_plan", f"{error} These figures are not current."),))

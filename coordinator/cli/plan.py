"""`tidegate plan`, in its three forms."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from coordinator.cli.options import ConfigFile, Format, Home, Output, duration, finish
from tidegate.errors import InputError

if TYPE_CHECKING:
    from tidegate.model.config import Config


def plan(
    kafka: Annotated[str | None, typer.Option(metavar="HOST:PORT", help="With --group: the brokers.")] = None,
    group: Annotated[
        str | None, typer.Option(metavar="NAME", help="Watch this existing group. Needs no config.")
    ] = None,
    properties: Annotated[
        Path | None, typer.Option(metavar="FILE", help="With --group: a client.properties, for TLS and SASL.")
    ] = None,
    max_delay: Annotated[
        str | None, typer.Option(metavar="DURATION", help="With --group: the delay to keep. 60s by default.")
    ] = None,
    rate: Annotated[
        float | None,
        typer.Option(metavar="N", help="With --group: the events a second that one consumer handles."),
    ] = None,
    readings: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Use these recorded readings. Needs no server.")
    ] = None,
    watch_for: Annotated[
        str, typer.Option("--for", metavar="DURATION", help="How long to watch Kafka.")
    ] = "6s",
    config: ConfigFile = None,
    home: Home = None,
    output: Output = Format.TEXT,
) -> None:
    """Show what the daemon would do. Writes nothing."""
    from coordinator import preview
    from coordinator.views.status import plan_view
    from tidegate.installation import Installation

    seconds = duration("--for", watch_for)
    if group is not None:
        if config or readings or not (kafka or properties):
            raise InputError("--group needs --kafka HOST:PORT, and takes neither -c nor --readings.")
        result = preview.plan_for_group(
            _config_for(group, kafka, properties, max_delay, rate), group, seconds
        )
    else:
        if any(flag is not None for flag in (kafka, properties, max_delay, rate)):
            raise InputError("--kafka, --properties, --max-delay and --rate go with --group NAME.")
        installation = Installation.find(config, home)
        installation.require_virtual_clusters()
        if readings:
            result = preview.plan_from_readings(installation.config, readings)
        else:
            result = preview.plan_for_config(installation, seconds)
    finish(output, result, plan_view(result), findings=result.has_alerts)


def _config_for(
    group: str, kafka: str | None, properties: Path | None, max_delay: str | None, rate: float | None
) -> "Config":
    from tidegate.model.config import Config, VirtualCluster
    from tidegate.model.connections import KafkaSettings
    from tidegate.model.documents import Document

    source = "On the command line"
    settings = Document(source, {"brokers": kafka or (), "properties_file": properties}).check(KafkaSettings)
    own = Document(source, {"max_delay": max_delay or "60s", "rate": rate, "group": group}).check(
        VirtualCluster
    )
    # Unchecked, because a group's name may hold characters that a virtual cluster's may not.
    return Config.model_construct(kafka=settings, virtual_clusters={group: own})

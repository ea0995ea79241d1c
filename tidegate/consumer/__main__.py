"""The process that an agent starts for a `handler`."""

import os
from contextlib import closing
from functools import partial

from tidegate.common.signals import stop_on_signal
from tidegate.config.installation import Installation
from tidegate.consumer.callers import HandlerProcess
from tidegate.consumer.events import Decode
from tidegate.consumer.handling import Handling
from tidegate.consumer.loop import ConsumerLoop
from tidegate.consumer.parking import Parker
from tidegate.kafka.access import KafkaAccess
from tidegate.recorder.recorder import recorder_for
from tidegate.runtime.agent_link import AgentLink, run_under_agent


def decoding_for(installation: Installation) -> Decode | None:
    """Arrow is loaded only where there is a registry."""
    if not installation.config.schema_registry:
        return None
    from tidegate.pipeline.decoding.registry.records import decoded
    from tidegate.pipeline.decoding.registry.schemas import Schemas

    schemas = Schemas.of(installation, keeps=False)
    return partial(decoded, schemas=schemas) if schemas else None


def main(link: AgentLink) -> None:
    stop, installation = stop_on_signal(), link.installation
    decode, access = decoding_for(installation), KafkaAccess.from_settings(installation.config.kafka)
    start = partial(HandlerProcess, link.consumer.handler or "", installation.folder)
    with closing(recorder_for(installation, link.node, link.name)) as recorder:
        parker = Parker(installation, link.name, link.node)
        handling = Handling(start, recorder, installation.config, link.consumer, parker.park, decode=decode)
        with closing(handling), closing(parker):
            ConsumerLoop(link, access, handling, os.environ).run(stop)


if __name__ == "__main__":
    run_under_agent(main)

"""A handler. The agent runs it in tidegate's consumer loop, which commits and traces for it."""

from tidegate import Event


def handle(event: Event) -> None:
    print(f"{event.tenant}: order {event.id} at {event.time:%H:%M:%S}: {event.json()}", flush=True)

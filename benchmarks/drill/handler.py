"""The drill's Python consumer. Each process lists what it has handled in a file of its own."""

import os
from pathlib import Path

from tidegate import Event


def handle(event: Event) -> None:
    with Path("handled", str(os.getpid())).open("a") as file:
        file.write(f"{event.id}\n")

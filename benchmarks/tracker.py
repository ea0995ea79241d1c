"""Recording, uploading and finding traces, each beside its baseline: `make bench NAME=tracker`."""

import os
import tempfile
from pathlib import Path

from benchmarks.report import conclude
from benchmarks.tracking import finding, recording, uploading
from coordinator.sandbox.process import NO_CLOUD


def main() -> None:
    os.environ.update(NO_CLOUD)
    figures = []
    for part in (recording, uploading, finding):
        with tempfile.TemporaryDirectory(prefix="tidegate-bench-") as folder:
            figures += part.measure(Path(folder))
    conclude("tracker", figures)


if __name__ == "__main__":
    main()

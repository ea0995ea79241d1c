"""The load of each virtual cluster, from whichever source was named."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from coordinator.simulator.flags import SOLE_NAME, configured
from coordinator.simulator.load import Load
from coordinator.simulator.tenants import loads_for
from coordinator.traces.source import TraceSource, describe, read_trace
from tidegate.model.config import Config


@dataclass(frozen=True)
class Inputs:
    config: Config
    loads: Mapping[str, Load]
    start: float
    notes: Sequence[str]

    @property
    def seconds(self) -> int:
        return next(iter(self.loads.values())).seconds


def read_inputs(source: TraceSource, config: Config | None, changes: Mapping[str, Any]) -> Inputs:
    config = configured(config, changes, [SOLE_NAME])
    trace = read_trace(source)
    said = describe(trace)
    notes = [said, *(note for note in trace.notes if note not in said)]
    return Inputs(config, loads_for(config, trace), float(trace.start), notes)

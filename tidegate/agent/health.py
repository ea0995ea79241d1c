"""Whether this node is fit to start more."""

import math
from typing import NamedTuple

import psutil

from tidegate.model.config import NodeSettings

CPU_MEMORY = 30.0  # seconds; a start-up's burst should not mark a node unhealthy


class Load(NamedTuple):
    cpu: float = 0.0
    memory: float = 0.0


def problem_with(load: Load, settings: NodeSettings) -> str | None:
    if load.cpu > settings.max_cpu:
        return f"its CPU is at {load.cpu:.0%}, above max_cpu"
    if load.memory > settings.max_memory:
        return f"its memory is at {load.memory:.0%}, above max_memory"
    return None


class LoadMeter:
    def __init__(self, now: float) -> None:
        psutil.cpu_percent()  # each call measures since the one before
        self._sampled = now
        self._load = Load(memory=psutil.virtual_memory().percent / 100)

    def read(self, now: float) -> Load:
        if (elapsed := now - self._sampled) >= 1:
            weight = -math.expm1(-elapsed / CPU_MEMORY)
            cpu = self._load.cpu + (psutil.cpu_percent() / 100 - self._load.cpu) * weight
            self._sampled, self._load = now, Load(cpu, psutil.virtual_memory().percent / 100)
        return self._load

"""Takes the system through one step of the schedule, and times its recovery."""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import psutil
import requests

from benchmarks.drill.faults import Injury, NoVictimError, inflict
from benchmarks.drill.schedule import MOVES, Fault, Step
from benchmarks.drill.system import HOME, MOVED_TENANT, OFFSHOOT, System
from benchmarks.drill.verdicts import Spell
from benchmarks.drill.watch import Watch

PATIENCE = 300.0
FRESH_EVENTS = 100


class StuckError(Exception):
    """The system did not get there by itself."""


class Recovery(NamedTuple):
    seconds: float
    """Until the last moment that was not calm: from the end of the outside faults, if there were any."""
    worst_delay: float
    spells: list[Spell]


def wait_until(condition: Callable[[], bool], what: str, seconds: float = PATIENCE) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise StuckError(f"{what} did not come within {seconds:.0f} s")
        time.sleep(0.25)


class Conductor:
    """Of one step. A part of tidegate stays down until the rest has made up for it, and comes back stale."""

    def __init__(self, step: Step, system: System, watch: Watch, say: Callable[[str], None]) -> None:
        self._step, self._system, self._watch, self._say = step, system, watch, say
        self._injuries: dict[Fault, Injury] = {}
        self._began: dict[Fault, float] = {}
        self._ended: dict[Fault, float] = {}

    def run(self) -> Recovery:
        step, watch = self._step, self._watch
        reader = OFFSHOOT if step.move == MOVES[0] else HOME
        if step.move:
            self._wait(partial(self._order_move, reader), "The answer to the order to move")
        began = since = time.monotonic()
        try:
            for fault in step.faults:
                self._pause(began + step.seconds - fault.seconds)
                self._wait(partial(self._strike, fault), f"A victim for {fault.kind.name}")
            self._pause(max((self._began[fault] + fault.seconds for fault in step.faults), default=0))
            if outside := [fault for fault in step.faults if fault.kind.is_outside]:
                self._undo(outside)
                since = time.monotonic()
            if step.move:
                self._wait(lambda: watch.reader_of_moved == reader, f"The move to {reader}")
            self._settle()
            late = [
                sample.time - since for sample in watch.samples if sample.time > since and not sample.calm
            ]
        finally:
            self._undo(stale := list(self._injuries))
        if any(fault.kind.part in ("leader", "agent", "node") for fault in stale):
            self._settle()
        delays = (sample.delay or 0 for sample in watch.samples if sample.time > began)
        spells = [Spell(fault.kind, self._began[fault], self._ended[fault]) for fault in step.faults]
        return Recovery(max(late, default=0), max(delays), spells)

    def _order_move(self, reader: str) -> bool:
        order = {"tenant": MOVED_TENANT} | ({"to": HOME} if reader == HOME else {})
        url = f"http://{self._system.addresses[str(self._system.witness.leader)]}/v1/orders/move"
        with suppress(OSError):
            return requests.post(url, json=order, timeout=30).ok
        return False

    def _strike(self, fault: Fault) -> bool:
        with suppress(NoVictimError, psutil.NoSuchProcess):
            self._injuries[fault] = injury = inflict(self._system, fault)
            self._began[fault] = time.monotonic()
            self._say(f"    {fault.kind.name}: {injury.victim}")
        return fault in self._injuries

    def _undo(self, faults: list[Fault]) -> None:
        for fault in sorted(faults, key=lambda fault: fault.kind.harm == "kill"):  # a restart takes a while
            self._ended.setdefault(fault, time.monotonic())
            self._injuries.pop(fault).undo()

    def _settle(self) -> None:
        """Only under load, as anything is calm while nothing arrives."""
        so_far = self._watch.piped_events
        self._wait(lambda: self._watch.piped_events > so_far + FRESH_EVENTS, "The load")
        self._wait(partial(self._watch.has_handled, time.monotonic()), "The recovery")

    def _pause(self, until: float) -> None:
        self._wait(lambda: time.monotonic() >= until, "The end", self._step.seconds + PATIENCE)

    def _wait(self, condition: Callable[[], bool], what: str, seconds: float = PATIENCE) -> None:
        def check() -> bool:
            for fault, injury in self._injuries.items():
                if fault not in self._ended and injury.is_replaced():
                    self._ended[fault] = time.monotonic()
            return condition()

        wait_until(check, f"{what} in `{self._step.name}`", seconds)

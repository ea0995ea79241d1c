"""Doing each kind of harm, and undoing it. Only processes that the drill started are ever signalled."""

import signal
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple, TypeVar

import psutil

from benchmarks.drill import handler
from benchmarks.drill.schedule import Fault
from benchmarks.drill.system import AGENTS, BROKERS, CONSULS, DAEMONS, DISK_BUDGET_MIB, System
from tests.support.links import Link

T = TypeVar("T")
Undo = Callable[[], None]
_CONSUMER, _DRIVER = "tidegate.consumer", "tidegate.pipeline.driver"
_LINK_HARMS: dict[str, Callable[[Link], None]] = {
    "slow": lambda link: link.slow(replies=2),
    "drop-replies": Link.drop_replies,
    "drop-requests": Link.drop_requests,
    "flap": lambda link: link.flap(up=3, down=2),
}


class NoVictimError(Exception):
    """The part is between two lives."""


class Injury(NamedTuple):
    victim: str
    undo: Undo
    is_replaced: Callable[[], bool] = lambda: False


def inflict(system: System, fault: Fault) -> Injury:
    harm, part = fault.kind.harm, fault.kind.part
    if harm == "fill":
        return Injury("both nodes", _fill_disk_budget(system))
    if harm == "hang":
        (hang := system.folder / handler.HANG).touch()
        return Injury("one event", hang.unlink)
    if part in ("consumer", "driver", "executor"):
        process = _pick(_processes(system, part), fault)
        return Injury(f"process {process.pid}", _strike([process], harm), lambda: _has_ended(process))
    names = _names(system, fault)
    if harm in _LINK_HARMS:
        return Injury(", ".join(names), _harm_links([system.links[name] for name in names], harm))
    whole = slice(1 if part == "agent" else None)
    thaw = _strike([process for name in names for process in system.family(name)[whole]], harm)

    def is_replaced() -> bool:
        return part == "leader" and system.witness.leader not in names

    # A service manager would start these again. The rest is tidegate's to replace.
    return Injury(", ".join(names), partial(system.start, *names) if harm == "kill" else thaw, is_replaced)


def _names(system: System, fault: Fault) -> Sequence[str]:
    """Of processes that the drill started, or of links."""
    match part := fault.kind.part.removesuffix("-link"):
        case "leader":
            return [_pick([system.witness.leader] if system.witness.leader else [], fault)]
        case "agent" | "node":
            busy = [name for text in (_DRIVER, _CONSUMER) for name in AGENTS if system.family(name, text)]
            return [_pick(busy, fault)]
        case "broker":
            return [_pick(BROKERS, fault)]
        case "consul-server":  # one that a daemon uses, as tidegate is not told of the others
            return [_pick(CONSULS[: len(DAEMONS)], fault)]
        case "broker-majority" | "consul-majority":
            servers = BROKERS if part == "broker-majority" else CONSULS
            return [name for name in servers if name != _pick(servers, fault)]
        case "kafka":
            return BROKERS
    return [part]


def _processes(system: System, part: str) -> list[psutil.Process]:
    if part == "executor":
        return system.family("worker", "CoarseGrainedExecutorBackend")
    if part == "consumer":
        return [process for agent in AGENTS for process in system.family(agent, _CONSUMER)]
    drivers = [process for agent in AGENTS for process in system.family(agent, _DRIVER)]
    return [half for driver in drivers for half in (driver, *driver.children())]  # Python, or its JVM


def _pick(choices: Sequence[T], fault: Fault) -> T:
    if not choices:
        raise NoVictimError(fault.kind.part)
    return choices[fault.pick % len(choices)]


def _strike(processes: Sequence[psutil.Process], harm: str) -> Undo:
    _signal(processes, signal.SIGKILL if harm == "kill" else signal.SIGSTOP)
    return partial(_signal, processes, signal.SIGCONT)


def _has_ended(process: psutil.Process) -> bool:
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def _harm_links(links: Sequence[Link], harm: str) -> Undo:
    for link in links:
        _LINK_HARMS[harm](link)

    def undo() -> None:
        for link in links:
            link.mend()

    return undo


def _signal(processes: Sequence[psutil.Process], number: int) -> None:
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)


def _fill_disk_budget(system: System) -> Undo:
    """A hidden file counts against the budget, and is never uploaded."""
    ballasts = [system.folder / name / "spool" / "files" / ".ballast" for name in AGENTS]
    for ballast in ballasts:
        ballast.parent.mkdir(parents=True, exist_ok=True)
        ballast.write_bytes(bytes(DISK_BUDGET_MIB * 2**20))

    def undo() -> None:
        for ballast in ballasts:
            ballast.unlink()

    return undo

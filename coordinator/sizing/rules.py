"""How many consumers keep the delay, judged from rates and from the time left."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from tidegate.model.plan import Reason
from tidegate.model.units import say_count, say_duration, say_number

USABLE_SHARE = 0.7  # of the delay; the rest is for what the estimates miss
SHRINK_MARGIN = 1.05
DRAIN_DELAYS = 2  # a backlog is given this many times the delay to drain


@dataclass(frozen=True, slots=True, kw_only=True)
class Situation:
    size: int
    """The size in force, those still starting included."""
    running: int
    arrival_rate: float
    lag: int
    delay: float
    max_delay: float
    speed: float | None
    startup: float
    pause: float
    interval: float
    idle: float
    """Consumer-seconds that a smaller size would have saved so far."""


class Verdict(NamedTuple):
    consumers: int
    reason: Reason
    idle: float = 0.0


def judge(now: Situation) -> Verdict:
    if now.size == 0 and now.lag == 0:
        return Verdict(0, Reason("idle", "Nothing is waiting, so no consumer runs."))
    if now.speed is None:
        return _without_a_speed(now)
    needed = math.ceil(_demand(now) / now.speed - 1e-9)
    if now.size == 0:
        waking = max(needed, 1)
        return Verdict(
            waking, Reason("wake", f"{say_count(now.lag, 'event')} waiting. {_load(now, now.speed)}")
        )
    wait = _worst_wait(now, now.size, now.speed)
    if needed > now.size and wait > USABLE_SHARE * now.max_delay:
        text = (
            f"{_load(now, now.speed)} With {now.size}, and {say_count(now.lag, 'event')} waiting, the wait "
            f"would reach {say_duration(wait)} of the {say_duration(now.max_delay)} allowed before more "
            f"could help. {needed} keep up and drain the backlog."
        )
        return Verdict(needed, Reason("falling_behind", text))
    enough = _fewest_that_keep_up(now, now.speed)
    if enough < now.size:
        return _shrink_once_it_pays(now, enough, now.speed)
    text = (
        f"{_load(now, now.speed)} With {now.size}, the wait stays near {say_duration(wait)} "
        f"of the {say_duration(now.max_delay)} allowed."
    )
    return Verdict(now.size, Reason("on_time" if wait <= now.max_delay else "catching_up", text))


def _load(now: Situation, speed: float) -> str:
    return (
        f"{say_number(now.arrival_rate)} events/s arrive and one consumer handles {say_number(speed)}, "
        f"which is work for {now.arrival_rate / speed:.1f}."
    )


def _demand(now: Situation) -> float:
    """Events a second that take what arrives, and drain what will have piled up after a resize."""
    shortfall = max(now.arrival_rate - now.running * (now.speed or 0), 0)
    backlog = now.lag + shortfall * now.startup + now.arrival_rate * now.pause
    return now.arrival_rate + backlog / (DRAIN_DELAYS * now.max_delay)


def _worst_wait(now: Situation, size: int, speed: float) -> float:
    """The wait by the time that consumers asked for in the next round would be working."""
    capacity = size * speed
    growth = max(now.arrival_rate - capacity, 0) * (now.interval + now.startup)
    return max(now.delay, (now.lag + growth) / capacity) + now.pause


def _fewest_that_keep_up(now: Situation, speed: float) -> int:
    if now.lag == 0 and now.arrival_rate * now.max_delay < 1:
        return 0
    size = max(math.ceil(_demand(now) * SHRINK_MARGIN / speed), 1)
    fits_the_backlog = math.ceil(now.lag / (speed * USABLE_SHARE * now.max_delay))
    return now.size if now.delay > USABLE_SHARE * now.max_delay else max(size, fits_the_backlog)


def _shrink_once_it_pays(now: Situation, enough: int, speed: float) -> Verdict:
    """The price is a pause now, and a start-up and another pause if the load comes back."""
    spare = now.size - enough
    idle = now.idle + spare * now.interval
    price = 2 * now.pause * now.size + max(now.startup, now.max_delay / 2) * spare
    if idle >= price:
        text = f"{_load(now, speed)} {enough} can keep the delay, so {spare} of {now.size} can go."
        return Verdict(enough, Reason("surplus", text), idle)
    text = (
        f"{_load(now, speed)} {enough} would do. A resize has a price, which the idle time "
        f"pays for in {say_duration((price - idle) / spare)}."
    )
    return Verdict(now.size, Reason("shrink_pending", text), idle)


def _without_a_speed(now: Situation) -> Verdict:
    if now.size == 0:
        return Verdict(1, Reason("wake", f"{say_count(now.lag, 'event')} waiting, and no consumer runs."))
    text = f"A consumer's speed is not known yet. It is learned once {now.size} have had work to do."
    return Verdict(now.size, Reason("learning", text))

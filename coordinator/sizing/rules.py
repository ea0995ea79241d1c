"""How many consumers keep the delay, judged from rates and from the time left.

A backlog may use the delay that it is allowed. The size grows only when waiting one more round would
make events late, and shrinks only when consumers idle and that has paid for the resize.

The constants were fitted on public traces, and checked on others. docs/measurements.md has the method.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

from coordinator.sizing.capacity import Capacity
from coordinator.sizing.forecast import Outlook
from coordinator.sizing.projection import Backlog, Workforce
from tidegate.model.plan import Reason
from tidegate.model.units import say_count, say_duration, say_number

# Times are in lead times: a round, a start-up and a pause.
LOOK_FURTHER = 0.66
GROWTH_DRAINS_IN, SHRINK_DRAINS_IN = 25.0, 20.0
GROWTH_LASTS, SHRINK_LASTS = 3.5, 1.8
TOP_DRAINS_IN = 2.0
REST_AFTER_GROWTH = 0.18
IDLE_CREDIT = 0.2
# The backlog to aim for, as a share of the delay that is free to use.
AIM_AFTER_GROWTH, AIM_AFTER_SHRINK = 0.55, 1.1
# In forecast errors. Under a steady load there are none, so the size settles at or above the rate.
GROW_ABOVE, SHRINK_BELOW = 0.55, 6.0
FLOOR_AFTER_GROWTH, FLOOR_AFTER_SHRINK = 0.88, 0.3
CATCH_UP_DELAYS, CATCH_UP_ROOT = 0.25, 0.3
PAUSE_PRICE, STARTUP_PRICE = 0.2, 0.04
IDLE_WITHIN = 0.25  # of a round; a backlog that is gone by then counts as none
IDLE_FADES_IN = 75.0  # seconds
BUSY_RESIZES = 24.0  # an hour; a shrink costs more as this nears, and past it, it waits
WARY_GROWTH = 0.2
WORTH_ANOTHER_PAUSE = 1.45  # times the size, while more are already starting
ADVICE_LOOKS_AHEAD, ADVICE_CATCHES_UP_IN = 30.0, 5.0  # delays


@dataclass(frozen=True, slots=True, kw_only=True)
class Situation:
    size: int
    """The size in force, those still starting included."""
    running: int
    speed: float
    capacity: Capacity
    workforce: Workforce
    backlog: Backlog
    outlook: Outlook
    max_delay: float
    deadline: float
    """The delay, less what is held back for all that the model leaves out."""
    wariness: float
    startup: float
    pause: float
    interval: float
    headroom: float
    most: int
    underused: bool
    """Consumers were seen to idle, whatever the lag says."""
    followed: bool
    """Whether the plan is applied round by round. Advice cannot count on a later correction."""
    losing: bool
    """It is advice, and the backlog keeps growing."""
    resizes_per_hour: float

    @property
    def lead(self) -> float:
        return self.interval + self.startup + self.pause

    @property
    def floor(self) -> float:
        """The rate that covers a surprise for as long as more consumers take to come."""
        return self.outlook.high * max(self.lead - self.deadline, 0.0) / (self.interval + self.startup)

    @property
    def free_delay(self) -> float:
        return max(self.deadline - max(self.lead - self.deadline, 0.0), 0.0)

    @property
    def near_the_top(self) -> bool:
        """A backlog is safe only while there is room to grow out of it."""
        return max(self.outlook.high, self.outlook.near) * 2 > self.rate_of(self.most)

    def rate_of(self, size: int) -> float:
        return self.capacity.of(size) * self.speed

    def size_for(self, rate: float) -> int:
        return max(self.capacity.size_for(min(rate / self.speed, 1e9)), 1)

    def padded(self, size: int) -> int:
        return math.ceil(size * (1 + self.headroom) - 1e-9)


class Surplus(NamedTuple):
    idle: float = 0.0
    """Consumer-seconds that a smaller size would have saved so far."""
    rate: float = 0.0
    """The most that was lately needed, so that a brief dip does not set the new size."""


class Verdict(NamedTuple):
    consumers: int
    reason: Reason
    needed: int
    """Before headroom."""
    surplus: Surplus = Surplus()


def judge(now: Situation, surplus: Surplus) -> Verdict:
    if _at_risk(now):
        return _grow(now)
    verdict = _shrink(now, surplus)
    if now.headroom and verdict.consumers == now.size:
        needed = now.size_for(min(now.outlook.near, now.outlook.to_shrink_for))
        if now.padded(needed) > now.size:
            return Verdict(now.padded(needed), Reason("on_time", f"{_load(now)} {needed} keep up."), needed)
    return verdict


def _at_risk(now: Situation) -> bool:
    """Whether events could be late before consumers asked for at the next round would be working."""
    backlog, outlook, lead, rate = now.backlog, now.outlook, now.lead, now.rate_of(now.size)
    for seconds, arriving in ((lead, outlook.high), (lead * (1 + LOOK_FURTHER), outlook.to_grow_for)):
        if now.workforce.done(seconds - now.pause) < backlog.due(seconds, now.deadline, arriving):
            return True
    if now.losing:
        seconds = ADVICE_LOOKS_AHEAD * now.max_delay
        return rate * seconds < backlog.due(seconds, now.deadline, outlook.to_grow_for)
    crowded = now.near_the_top and backlog.waiting > now.max_delay / 4 * rate
    return now.size == 0 or (crowded and rate < outlook.near + backlog.waiting / (TOP_DRAINS_IN * lead))


def _grow(now: Situation) -> Verdict:
    outlook, backlog, lead = now.outlook, now.backlog, now.lead
    ready, arriving = now.startup + now.pause, outlook.to_grow_for
    done = min(now.workforce.done(now.startup), backlog.waiting + outlook.near * now.startup)
    piled_up = backlog.waiting + arriving * ready - done
    aim = AIM_AFTER_GROWTH * now.free_delay * outlook.near
    rate = (
        arriving
        + GROW_ABOVE * outlook.error * (1 - outlook.skill)
        + (piled_up - aim) / (GROWTH_DRAINS_IN * lead)
    )
    rate = max(rate * (1 + WARY_GROWTH * now.wariness), FLOOR_AFTER_GROWTH * now.floor)
    if now.near_the_top:
        rate = max(rate, outlook.near + piled_up / (TOP_DRAINS_IN * lead))
    if now.losing:
        drains_in = max(GROWTH_LASTS * lead, ADVICE_CATCHES_UP_IN * now.max_delay)
        rate = max(rate, outlook.near + max(piled_up - aim, 0) / drains_in)

    # A long backlog is given longer to drain, or most of what is paid for would be start-up.
    first = now.interval
    if (overdue := backlog.due(ready, now.max_delay, outlook.near) - done) > 0:
        behind = overdue / max(outlook.near, now.workforce.rate, now.speed)
        first = max(first, CATCH_UP_DELAYS * now.max_delay, CATCH_UP_ROOT * math.sqrt(behind * lead))
    if now.losing:
        first = max(first, ADVICE_CATCHES_UP_IN * now.max_delay)
    last = max(now.deadline - now.pause, GROWTH_LASTS * lead, first)
    for step in range(9):
        seconds = first + (last - first) * (step / 8) ** 2
        rested = seconds + REST_AFTER_GROWTH * lead  # by then there must be room for another pause
        rate = max(
            rate,
            (backlog.due(ready + seconds, now.max_delay, arriving) - done) / seconds,
            (backlog.due(ready + rested + now.pause, now.deadline, arriving) - done) / rested,
        )

    needed = now.size_for(rate)
    waiting = say_count(round(backlog.waiting), "event")
    if now.size == 0:
        return Verdict(
            now.padded(needed),
            Reason("wake", f"{waiting} waiting, and no consumer runs. {_load(now)}"),
            needed,
        )
    if now.padded(needed) <= now.size * (WORTH_ANOTHER_PAUSE if now.running < now.size else 1):
        text = f"{_load(now)} With {waiting} waiting, {now.size} are enough to work the backlog down."
        return Verdict(now.size, Reason("catching_up", text), needed)
    text = (
        f"{_load(now)} With {now.size}, and {waiting} waiting, the wait could pass the "
        f"{say_duration(now.max_delay)} allowed. More take {say_duration(ready)} to help, "
        f"and {needed} {'work the backlog down' if overdue > 0 else 'keep the delay'}."
    )
    return Verdict(now.padded(needed), Reason("falling_behind", text), needed)


def _shrink(now: Situation, surplus: Surplus) -> Verdict:
    rate = _least_rate(now)
    if surplus.idle:
        rate = max(rate, surplus.rate + (rate - surplus.rate) * min(now.interval / now.lead, 1.0))
    needed = now.size_for(rate)
    spare = now.size - (wanted := now.padded(needed))
    if spare <= 0 or wanted > now.running:
        waiting = say_count(round(now.backlog.waiting), "event")
        text = f"{_load(now)} With {waiting} waiting, the delay is kept at a size of {now.size}."
        kept = Surplus(surplus.idle * math.exp(-now.interval / IDLE_FADES_IN), rate)
        return Verdict(now.size, Reason("on_time", text), min(needed, now.size), kept)

    unused = now.rate_of(now.size) - now.outlook.latest
    idling = now.underused or now.backlog.waiting <= unused * now.interval * IDLE_WITHIN + 1e-6
    surplus = Surplus(surplus.idle + spare * now.interval * idling, rate)
    price = PAUSE_PRICE * now.pause * wanted + STARTUP_PRICE * now.startup * spare
    price *= 1 + (now.resizes_per_hour / BUSY_RESIZES) ** 4
    owed = price - surplus.idle - IDLE_CREDIT * spare * now.lead
    # Calling off those that are still starting costs nothing.
    if wanted == now.running or (idling and owed <= 0 and now.resizes_per_hour < BUSY_RESIZES):
        text = f"{_load(now)} {needed} can keep the delay, so {spare} of {now.size} can go."
        return Verdict(wanted, Reason("surplus", text), needed, surplus)
    when = (
        f"pays for the resize in {say_duration(max(owed, 0) / spare)}"
        if idling
        else "starts once the backlog is gone"
    )
    return Verdict(
        now.size,
        Reason("shrink_pending", f"{_load(now)} {needed} would do. Idle time {when}."),
        needed,
        surplus,
    )


def _least_rate(now: Situation) -> float:
    """The least that would get through its own pause, and not have to grow again soon."""
    outlook, backlog, lead, pause = now.outlook, now.backlog, now.lead, now.pause
    arriving = outlook.to_shrink_for
    excess = backlog.waiting + outlook.near * (pause - AIM_AFTER_SHRINK * now.free_delay)
    rate = max(
        arriving + excess / (SHRINK_DRAINS_IN * lead),
        arriving - SHRINK_BELOW * outlook.error * now.followed,
        FLOOR_AFTER_SHRINK * now.floor,
        backlog.due(lead, now.deadline, outlook.high) / max(now.interval + now.startup - pause, now.interval),
    )
    if backlog.due(pause, now.deadline, arriving) > 0:
        return now.rate_of(now.size)
    if now.near_the_top:
        rate = max(rate, outlook.near + backlog.waiting / (TOP_DRAINS_IN * lead))
    last = max(lead * (1 + SHRINK_LASTS), now.deadline)
    for step in range(1, 9):
        seconds = 2 * pause + (last - 2 * pause) * step / 8
        working = seconds - (pause if seconds < lead else 2 * pause)
        rate = max(rate, backlog.due(seconds, now.deadline, arriving) / max(working, 1e-9))
    return rate


def _load(now: Situation) -> str:
    rate = now.outlook.near
    text = (
        f"{say_number(rate)} events/s arrive and one consumer handles {say_number(now.speed)}, "
        f"which is work for {rate / now.speed:.1f}."
    )
    if now.floor > rate:
        cause = (
            f"the load's {say_duration(cycle)} cycle" if (cycle := now.outlook.cycle) else "past surprises"
        )
        text += (
            f" A start-up takes longer than events may wait, so it stays ready for "
            f"{say_number(now.outlook.high)} events/s, going by {cause}."
        )
    return text

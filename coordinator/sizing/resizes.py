"""Following resizes as they happen: what is on its way, how long it took, and what it stopped."""

import math
from typing import NamedTuple

BUSY_MEMORY = 1800.0  # seconds
LONGEST_FIRST_LESSON = 600.0
TOLERANCE = 0.5  # seconds; a measurement this close to the estimate confirms it


class Order(NamedTuple):
    time: float
    consumers: int


class Pause(NamedTuple):
    """The seconds of work lost since the group changed, as the least and the most that the readings allow."""

    least: float = 0.0
    most: float = 0.0
    busy: bool = True
    """Whether work was waiting throughout. If not, `most` has idle time in it."""


class Resizes(NamedTuple):
    size: int | None = None
    running: int | None = None
    orders: tuple[Order, ...] = ()
    """Consumers that were asked for and do not run yet, oldest first."""
    changed: float = -math.inf
    """When the number running last changed, as near as can be told."""
    noticed: float = -math.inf
    pause: Pause | None = None
    """Set from a change until commits flow again."""
    recent: float = 0.0
    """A fading count of resizes."""

    @property
    def per_hour(self) -> float:
        return self.recent * 3600 / BUSY_MEMORY


def follow_size(
    before: Resizes, size: int, running: int, startup: float | None, now: float, elapsed: float
) -> tuple[Resizes, float | None]:
    """Also returns the start-up time, corrected if consumers have just arrived."""
    earlier, was_running = now - elapsed, running if before.running is None else before.running
    orders = list(before.orders)
    if (more := size - was_running - sum(order.consumers for order in orders)) > 0:
        orders.append(Order(earlier, more))
    changed = before.changed if running == was_running else earlier
    if running > was_running and orders and size > was_running:
        asked = orders[0].time
        startup = corrected(startup, earlier - asked, now - asked)
        changed = min(max(asked + startup, earlier), now)
    orders = _without_first(orders, max(running - was_running, 0))
    cancelled = sum(order.consumers for order in orders) - max(size - running, 0)
    orders = _without_first(orders[::-1], cancelled)[::-1]
    resized = before.size is not None and size != before.size
    return Resizes(
        size,
        running,
        tuple(orders),
        changed,
        before.noticed if running == was_running else now,
        before.pause if running == was_running else Pause(),
        before.recent * math.exp(-elapsed / BUSY_MEMORY) + resized,
    ), startup


def _without_first(orders: list[Order], count: int) -> list[Order]:
    while count > 0 and orders:
        first, *orders = orders
        if first.consumers > count:
            orders.insert(0, Order(first.time, first.consumers - count))
        count -= first.consumers
    return orders


def corrected(estimate: float | None, least: float, most: float) -> float:
    """Readings only bracket a time. An estimate inside the bracket stands.

    One long wait, as for a node that was missing, moves it only so far. A lasting change soon adds up.
    """
    if estimate is None:
        return min(most, LONGEST_FIRST_LESSON)
    if estimate < least - TOLERANCE:
        return min((estimate + 3 * min(most, 2 * least)) / 4, 3 * estimate + 30)
    return (estimate + 3 * most) / 4 if estimate > most + TOLERANCE else estimate


def pause_after(estimate: float | None, lost: Pause) -> float | None:
    least = max(lost.least, 0.0)
    if estimate is not None:
        return corrected(estimate, least, max(lost.most, least))
    return (least + max(lost.most, least)) / 2 if lost.busy else least or None


def add_to_pause(pause: Pause, elapsed: float, worked: float, sizes: tuple[int, int], *, busy: bool) -> Pause:
    """`worked` is in consumer-seconds. A round with idle time in it sets no limit on how little was lost."""
    fewest, most = max(min(sizes), 1), max(*sizes, 1)
    return Pause(
        pause.least + (elapsed - worked / fewest if busy else min(elapsed - worked / fewest, 0.0)),
        pause.most + elapsed - worked / most,
        pause.busy and busy,
    )

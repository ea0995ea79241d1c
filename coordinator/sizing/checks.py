"""Guesses that wait for the future to judge them."""

from typing import Generic, NamedTuple, TypeVar

PER_HORIZON = 8
Guess = TypeVar("Guess")


class Check(NamedTuple, Generic[Guess]):
    time: float
    total: float
    """Of all arrivals until then."""
    guess: Guess


class Judged(NamedTuple, Generic[Guess]):
    guess: Guess
    actual: float
    """The rate that came."""
    span: float
    """The seconds that this result stands for."""


class Checks(NamedTuple, Generic[Guess]):
    waiting: tuple[Check[Guess], ...] = ()
    last_judged: float | None = None
    age: float = 0.0

    def step(
        self, now: Check[Guess], horizon: float, elapsed: float
    ) -> "tuple[Checks[Guess], Judged[Guess] | None]":
        waiting, due = self.waiting, None
        while waiting and now.time - waiting[0].time >= horizon - elapsed / 2:
            due, waiting = waiting[0], waiting[1:]
        if not waiting or now.time - waiting[-1].time >= horizon / PER_HORIZON:
            waiting = (*waiting, now)
        if due is None:
            return Checks(waiting, self.last_judged, self.age), None
        span = elapsed if self.last_judged is None else now.time - self.last_judged
        actual = (now.total - due.total) / (now.time - due.time)
        return Checks(waiting, now.time, self.age + span), Judged(due.guess, actual, span)

"""What becomes of each event that a handler was given: its trace, its next try, and its parking."""

import logging
import math
import time
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import Future
from dataclasses import dataclass

from tidegate.common.back_off import back_off
from tidegate.common.logs import redacted
from tidegate.common.units import say_count
from tidegate.consumer.backlog import Partition
from tidegate.consumer.callers import CrashError
from tidegate.errors import TidegateError
from tidegate.model.balance import DROPPED, PARKED
from tidegate.model.late_count import LateCount
from tidegate.model.parked import HANDLER_STAGE, TIMED_OUT
from tidegate.model.plan import Reason
from tidegate.model.reasons import Code
from tidegate.recorder.recorder import Recorder
from tidegate.runtime.handler_process import Fields, Raised

log = logging.getLogger(__name__)

Park = Callable[[Fields, Raised, int], Future[str | None]]
FIRST_RETRY, MAX_RETRY = 0.5, 30.0
NOTICE_SECONDS = 900.0


@dataclass
class Failure:
    event: Fields
    attempts: int
    error_type: str
    retry_at: float
    parking: Future[str | None] | None = None
    not_parked: str = ""


class Outcomes:
    def __init__(
        self, recorder: Recorder, park: Park, park_after: int | None, clock: Callable[[], float]
    ) -> None:
        self._recorder, self._park, self._park_after, self._clock = recorder, park, park_after, clock
        self._failures: dict[Partition, Failure] = {}
        self._parked, self._notice = 0, (-math.inf, "")
        self.max_delay: float | None = None
        self.late_counts: dict[Partition, LateCount] = {}

    @property
    def parking(self) -> set[Partition]:
        return {key for key, failure in self._failures.items() if failure.parking}

    @property
    def backing_off(self) -> set[Partition]:
        return {key for key, failure in self._failures.items() if failure.retry_at > self._clock()}

    def handled(self, event: Fields, at: float) -> None:
        self._trace(event, "handled", self._attempt(event) if self._failures else 1)
        self._passed(event, at)

    def hung(self, event: Fields) -> None:
        self._trace(event, "hung", self._attempt(event))

    def failed(self, event: Fields, raised: Raised) -> None:
        key, attempt = (event.topic, event.partition), self._attempt(event)
        details = f"\n{raised.traceback or raised.text}".rstrip() if attempt == 1 else ""
        log.warning("The handler failed on %s, try %d.%s", event.position, attempt, details)
        self._trace(event, "failed", attempt, raised.error_type)
        if raised.error_type == MemoryError.__name__:  # the process may be at fault, and not the event
            raise CrashError(f"The handler ran out of memory on {event.position}.")
        failure = Failure(
            event, attempt, raised.error_type, self._clock() + back_off(attempt, FIRST_RETRY, MAX_RETRY)
        )
        if self._park_after and (attempt >= self._park_after or raised.error_type == TIMED_OUT):
            failure.parking = self._park(event, raised, attempt)
            failure.not_parked = self._failures[key].not_parked if attempt > 1 else ""
        self._failures[key] = failure

    def settle_parking(self, key: Partition) -> Fields | None:
        """Returns the event once it is done with."""
        failure = self._failures[key]
        if not (failure.parking and failure.parking.done()):
            return None
        event, parking, failure.parking = failure.event, failure.parking, None
        try:
            file = parking.result()
        except (TidegateError, OSError) as error:
            failure.not_parked = redacted(f" It could not be parked: {error}")
            log.warning("%s could not be parked: %s", event.position, error)
            return None
        self._trace(event, PARKED if file else DROPPED, failure.attempts, failure.error_type, file)
        self._passed(event, time.time())
        if file:
            self._parked = 1 + self._parked * (self._clock() < self._notice[0])
            last = f"the last at {event.position} for {failure.error_type}"
            text = f"the handler's process parked {say_count(self._parked, 'event')}, {last}."
            self._notice = self._clock() + NOTICE_SECONDS, text
            log.warning("Parked %s. See `tidegate parked list`.", event.position)
        return event

    def flush(self) -> None:
        self._recorder.flush()

    def keep_only(self, assigned: Collection[Partition]) -> None:
        self._failures = {key: failure for key, failure in self._failures.items() if key in assigned}

    def count_only(self, assigned: Collection[Partition]) -> None:
        """A count must start afresh if its partition has been away for even a moment."""
        self.late_counts = {key: count for key, count in self.late_counts.items() if key in assigned}

    def alerts(self, hung: Collection[Partition]) -> Iterator[Reason]:
        failures = (failure for key, failure in self._failures.items() if key not in hung)
        for failure in sorted(failures, key=lambda failure: -failure.attempts)[:2]:
            how = "was ended" if failure.error_type == TIMED_OUT else f"raised {failure.error_type}"
            text = f"the handler {how} {say_count(failure.attempts, 'time')} on {failure.event.position}."
            text += f" That partition waits until it passes.{failure.not_parked}"
            yield Reason(Code.HANDLER_FAILING, text)
        if problem := self._recorder.problem:
            yield Reason(Code.TRACES_SHED, f"{say_count(self._recorder.shed, 'trace')} shed: {problem}.")
        if self._clock() < self._notice[0]:
            yield Reason(Code.PARKED, self._notice[1], "tidegate parked list")

    def _attempt(self, event: Fields) -> int:
        earlier = self._failures.get((event.topic, event.partition))
        return earlier.attempts + 1 if earlier and earlier.event.offset == event.offset else 1

    def _passed(self, event: Fields, at: float) -> None:
        key = event.topic, event.partition
        self._failures.pop(key, None)
        if self.max_delay is None:
            self.late_counts.pop(key, None)
            return
        since, late = self.late_counts.get(key) or (event.offset, 0)
        self.late_counts[key] = LateCount(since, late + (at - event.sent_ms / 1000 > self.max_delay))

    def _trace(
        self,
        event: Fields,
        outcome: str,
        attempt: int,
        error_type: str | None = None,
        file: str | None = None,
    ) -> None:
        self._recorder.record(
            event.id,
            HANDLER_STAGE,
            outcome,
            topic=event.topic,
            partition=event.partition,
            offset=event.offset,
            timestamp_ms=event.timestamp_ms,
            headers=event.headers,
            tenant=event.tenant,
            attempt=attempt,
            error_type=error_type,
            detail=file,
        )

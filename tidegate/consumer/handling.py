"""Having a handler called: timing the work, and going round the calls that hang."""

import logging
import math
import time
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tidegate.common.units import say_duration
from tidegate.config.consumers import Consumer
from tidegate.config.schema import Config
from tidegate.config.topics import tenant_of
from tidegate.consumer.backlog import Partition
from tidegate.consumer.callers import FROZEN_SECONDS, Caller, CrashError
from tidegate.consumer.events import Decode, Events
from tidegate.consumer.outcomes import Outcomes, Park
from tidegate.errors import TidegateError
from tidegate.model.parked import TIMED_OUT
from tidegate.model.plan import Reason
from tidegate.model.reasons import Code
from tidegate.recorder.recorder import Recorder
from tidegate.runtime.handler_process import Fields, Raised

log = logging.getLogger(__name__)

START_RETRY = 30.0
SPEED_SMOOTHING = 30.0  # busy seconds
MAX_SLICE = 1.0  # seconds, after which a handler that has slowed down gives the rest of its slice back
LOOK_SECONDS = 0.05
EXIT_SECONDS = 5.0  # for a spare process's exit hooks
MAX_HUNG, MAX_HUNG_OF_A_TENANT = 8, 4  # each takes a process, and one tenant must not take them all
MAX_ID = 100


@dataclass
class Hung:
    event: Fields
    caller: Caller
    since: float
    returned_at: Sequence[float] = ()


class Handling:
    def __init__(
        self,
        start: Callable[[], Caller],
        recorder: Recorder,
        config: Config,
        settings: Consumer,
        park: Park,
        clock: Callable[[], float] = time.monotonic,
        decode: Decode | None = None,
    ) -> None:
        self._start, self._settings, self._clock = start, settings, clock
        self._template, self._names_ids = config.topic_template, not config.traces.id_key
        self._events = Events(config.topic_template, settings.id_field, decode, clock)
        self.outcomes = Outcomes(recorder, park, settings.park_after, clock)
        self._caller: Caller | None = start()
        """The one that takes the next slice."""
        self._start_at = -math.inf
        self._hung: dict[Partition, Hung] = {}
        self._offsets = self._busy = 0.0

    @property
    def speed(self) -> float | None:
        """Offsets per busy second. Counting offsets gives it the unit of lag on a compacted topic too."""
        return float(f"{self._offsets / self._busy:.3g}") if self._offsets and self._busy else None

    @property
    def busy(self) -> set[Partition]:
        """The partitions whose next event is in a hung call, or is being parked."""
        return self._hung.keys() | self.outcomes.parking

    def ready(self, wait: float = LOOK_SECONDS) -> bool:
        """Whether a process can take a slice. One is started if the last is held up by a hung call."""
        try:
            if self._caller is None and len(self._hung) < MAX_HUNG and self._clock() >= self._start_at:
                self._caller = self._start()
            return self._caller is not None and self._caller.ready(wait)
        except (TidegateError, OSError) as error:
            if not self._hung:
                raise
            # Perhaps two cannot run at once. A crash would end the call, which may only be slow.
            log.warning("No other process can take over from the hung call. %s", error)
            self._replace_caller(None)
            self._start_at = self._clock() + START_RETRY
            return False

    def handle(
        self, batch: Mapping[Partition, Sequence[Any]], hurry: Callable[[], bool], fetching: float = 0.0
    ) -> dict[Partition, Sequence[Any]]:
        """Handle records in order, and return those that are left. In a `hurry`, no call is waited for."""
        began, left, events, given = self._clock(), dict(batch), list[Fields](), []
        if not (batch and self.ready()):
            return left
        held_back = self.held_back(batch)
        for partition, records in batch.items():
            if partition not in held_back and (found := self._events.of(partition, records)) is not None:
                events += found
                given.append(partition)
        done, went_well = self._call(events, hurry) if events else (0, False)
        offsets = 0
        for partition in given:
            records = left.pop(partition)
            if rest := records[done:]:
                left[partition] = rest
            offsets += (rest[0].offset if rest else records[-1].offset + 1) - records[0].offset
            done = max(done - len(records), 0)
        self.outcomes.flush()
        if offsets and went_well:  # a hung call says nothing of how many consumers the others need
            busy = self._clock() - began + fetching
            decay = math.exp(-busy / SPEED_SMOOTHING)
            self._offsets, self._busy = self._offsets * decay + offsets, self._busy * decay + busy
        return left

    def settle(self, assigned: Collection[Partition]) -> dict[Partition, int]:
        """Look after the `busy` partitions. Returns the next offset of each whose event is now done with."""
        passed = {}
        for key in self.busy.intersection(assigned):
            if event := self._settle_call(key) if key in self._hung else self.outcomes.settle_parking(key):
                passed[key] = event.offset + 1
        if passed:
            self.outcomes.flush()
        return passed

    def keep_only(self, assigned: Collection[Partition]) -> None:
        """Forget the partitions that are another member's now."""
        for key in self._hung.keys() - assigned:
            log.warning(
                "The call for %s is ended, as its partition is given up.", self._hung[key].event.position
            )
            self._hung.pop(key).caller.end(0)
        self.outcomes.keep_only(assigned)

    def held_back(self, partitions: Collection[Partition]) -> set[Partition]:
        """Those that are busy, or whose failed event or missing schema is not yet due for another try."""
        held = self.busy | self._events.lacking_schemas() | self.outcomes.backing_off
        if self._caller is None and (len(self._hung) >= MAX_HUNG or self._clock() < self._start_at):
            return set(partitions)
        if len(self._hung) >= MAX_HUNG_OF_A_TENANT:
            hung = Counter(self._tenant(key) for key in self._hung)
            held |= {key for key in partitions if hung[self._tenant(key)] >= MAX_HUNG_OF_A_TENANT}
        return held.intersection(partitions)

    def alerts(self) -> tuple[Reason, ...]:
        alerts = tuple(self.outcomes.alerts(self._hung))
        if self._hung:
            event, timeout = next(iter(self._hung.values())).event, self._limits()[0]
            named = f"{event.id[:MAX_ID]!r} at " if self._names_ids and event.id != event.position else ""
            others = f", nor from {len(self._hung) - 1} more" * (len(self._hung) > 1)
            text = (
                f"the handler has not returned from {named}{event.position} within {say_duration(timeout)}"
                f"{others}. That partition waits for it. More consumers or partitions cannot help."
            )
            return (Reason(Code.HANDLER_HUNG, text, f"tidegate trace {event.position}"), *alerts)
        return alerts

    def close(self) -> None:
        self.keep_only(())
        if self._caller:
            self._caller.end(self._settings.stop_deadline)

    def _limits(self) -> tuple[float, float]:
        return self._settings.call_limits(self.outcomes.max_delay)

    def _tenant(self, partition: Partition) -> str:
        return tenant_of(partition[0], self._template) or partition[0]

    def _replace_caller(self, caller: Caller | None) -> None:
        if self._caller:
            self._caller.end(EXIT_SECONDS)
        self._caller = caller

    def _call(self, events: Sequence[Fields], hurry: Callable[[], bool]) -> tuple[int, bool]:
        """Returns how many were handled, and whether none failed or hung."""
        caller, since, timeout, done = self._caller, self._clock(), self._limits()[0], 0
        assert caller is not None
        caller.begin(events, until := since + MAX_SLICE, timeout)
        while True:
            now = self._clock()  # before the look: past `until`, at most one call begins after those seen
            progress = caller.progress(LOOK_SECONDS)
            for returned_at in progress.returned_at:
                self.outcomes.handled(events[done], returned_at)
                done += 1
            if progress.raised:
                self.outcomes.failed(events[done], progress.raised)
            if progress.ended:
                return done, not progress.raised
            if progress.returned_at:
                since = self._clock()
            elif done == len(events):
                if now - since >= FROZEN_SECONDS:
                    raise CrashError("The handler's process has stopped answering.")
            elif now > until and (now - since >= timeout or hurry()):
                event, self._caller = events[done], None
                self._hung[event.topic, event.partition] = Hung(event, caller, since)
                if now - since >= timeout:
                    log.warning("The handler hangs on %s. The other partitions go on.", event.position)
                    self.outcomes.hung(event)
                return done, False

    def _settle_call(self, key: Partition) -> Fields | None:
        hung, kill_after = self._hung[key], self._limits()[1]
        progress = hung.caller.progress(0)
        hung.returned_at = hung.returned_at or progress.returned_at
        if not progress.ended:
            if self._clock() - hung.since >= kill_after:
                self._hung.pop(key).caller.end(0)
                self.outcomes.failed(
                    hung.event, Raised(TIMED_OUT, f"It was ended after {say_duration(kill_after)}.")
                )
            return None
        self._replace_caller(self._hung.pop(key).caller)
        if progress.raised:
            self.outcomes.failed(hung.event, progress.raised)
        for returned_at in hung.returned_at:
            self.outcomes.handled(hung.event, returned_at)
        return hung.event if hung.returned_at else None

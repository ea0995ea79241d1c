"""How large and how frequent a query's batches are."""

from dataclasses import dataclass

FIRST_BATCH = 200  # offsets for each executor, while its speed is unknown
TASKS_PER_CORE = 2  # evens out partitions of unlike size
TOLERANCE = 1.5


@dataclass(frozen=True)
class Pace:
    most_offsets: int
    tasks: int
    trigger_seconds: float

    def outdates(self, current: "Pace") -> bool:
        """Spark fixes these when a query starts, so changing them costs a restart of the query."""
        ratio = self.most_offsets / current.most_offsets
        same_shape = (self.tasks, self.trigger_seconds) == (current.tasks, current.trigger_seconds)
        return not (same_shape and 1 / TOLERANCE <= ratio <= TOLERANCE)


def pace_for(
    executors: int,
    cores: int,
    speed: float | None,
    batch_overhead: float,
    max_delay: float,
    batch_age: float,
    worthwhile_rows: float = 0.0,
) -> Pace:
    """An event can wait for the running batch and then for its own, so a batch gets a third of the delay."""
    executors = max(executors, 1)
    working_seconds = max(max_delay / 3 - batch_overhead, max_delay / 12)
    each = FIRST_BATCH if speed is None else max(speed * working_seconds, worthwhile_rows)
    slots = executors * cores
    return Pace(
        max(int(executors * each), 1),
        slots * TASKS_PER_CORE if slots > 1 else 1,
        min(max_delay / 8, batch_age),
    )

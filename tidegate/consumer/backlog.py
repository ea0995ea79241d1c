"""Records that were fetched and are not yet handled."""

from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any

Partition = tuple[str, int]


class Fetched:
    """Gives out a like share of every partition. One at a time would leave the last to wait longest."""

    def __init__(self) -> None:
        self._records: dict[Partition, deque[Any]] = {}
        self._turns: deque[Partition] = deque()

    def __bool__(self) -> bool:
        return bool(self._records)

    def add(self, records: Mapping[Partition, Sequence[Any]]) -> None:
        turns = []
        for partition, own in records.items():
            self._records.setdefault(partition, deque()).extend(own)
            turns += [((number + 0.5) / len(own), partition) for number in range(len(own))]
        self._turns.extend(partition for _, partition in sorted(turns))

    def take(self, most: int) -> dict[Partition, list[Any]]:
        taken: dict[Partition, list[Any]] = {}
        for _ in range(min(most, len(self._turns))):
            partition = self._turns.popleft()
            taken.setdefault(partition, []).append(self._records[partition].popleft())
        self._records = {partition: own for partition, own in self._records.items() if own}
        return taken

    def drop(self, partition: Partition) -> None:
        if self._records.pop(partition, None):
            self._turns = deque(each for each in self._turns if each != partition)

    def next_offsets(self) -> dict[Partition, int]:
        return {partition: own[0].offset for partition, own in self._records.items()}

from types import SimpleNamespace

from tidegate.consumer.backlog import Fetched


def fetched(**counts):
    backlog = Fetched()
    backlog.add(
        {name: [SimpleNamespace(offset=offset) for offset in range(count)] for name, count in counts.items()}
    )
    return backlog


def test_every_partition_is_worked_down_at_the_same_pace():
    backlog = fetched(busy=30, quiet=3)
    assert {name: len(own) for name, own in backlog.take(11).items()} == {"busy": 10, "quiet": 1}
    assert backlog.next_offsets() == {"busy": 10, "quiet": 1}


def test_a_dropped_partition_gives_out_nothing_more():
    backlog = fetched(kept=2, lost=2)
    backlog.drop("lost")
    assert ([record.offset for record in backlog.take(9)["kept"]], bool(backlog)) == ([0, 1], False)

import json

import pytest

from coordinator.simulator.recorded import is_recording, read_recording
from tidegate.errors import InputError
from tidegate.model.units import write_time


def record(path, offsets_at, consumers_at=lambda _: 2, seconds=600):
    """`offsets_at` gives each partition's commit and end."""
    with path.open("w") as file:
        for second in range(0, seconds + 1, 10):
            partitions = [
                {"topic": "a.b", "partition": number, "start": 0, "committed": committed, "end": end}
                for number, (committed, end) in enumerate(offsets_at(second))
            ]
            main = {"consumers": consumers_at(second), "partitions": partitions}
            print(
                json.dumps({"time": write_time(1e9 + second), "virtual_clusters": {"web": main}}), file=file
            )
    return path


def test_what_really_ran_is_set_beside_our_estimate(site):
    def one_stuck(second):
        return [(5000 + 10 * second,) * 2, (None, 10 * second)]

    path = record(site.folder / "r.jsonl", one_stuck, lambda second: 2 if second < 300 else 6)
    result = site.json("simulate", path, "--rate", 10, "--max-delay", "60s", "--compare")
    real = result["compare"][0]
    assert (result["events"], result["seconds"]) == (12_000, 600)
    assert result["decisions"][0] == {"second": 0, "virtual_cluster": "web", "consumers": 2}
    assert (real["policy"], real["cost"], real["peak_consumers"], real["resizes"]) == ("recorded", 2, 6, 1)
    assert real["late"] == pytest.approx(0.45)  # the stuck half, but for its last minute


def test_an_unreadable_stretch_is_bridged(tmp_path):
    def offsets(second):
        return [(None, None) if 100 < second < 400 else (10 * second,) * 2]

    group = read_recording(record(tmp_path / "r", offsets, lambda second: 3 if second else None)).groups[
        "web"
    ]
    assert (group.load.events, group.load.peak_rate, group.sizes) == (6000, pytest.approx(10), [(0, 3)])


def test_a_topic_that_is_made_anew_takes_nothing_from_the_load(tmp_path):
    path = record(tmp_path / "r", lambda second: [(second % 310,) * 2])
    assert read_recording(path).groups["web"].load.events == 590


def test_one_reading_is_not_enough(tmp_path):
    with pytest.raises(InputError, match="two readings"):
        read_recording(record(tmp_path / "r", lambda _: [(0, 0)], seconds=0))


def test_a_recording_is_told_from_a_json_trace_in_any_encoding(tmp_path):
    path = record(tmp_path / "r", lambda _: [(0, 0)])
    path.write_text(path.read_text(), encoding="utf-16")
    assert is_recording(path)
    path.write_text('[{"time": "2026-01-05T10:00:00Z", "events": 3}]')
    assert not is_recording(path)

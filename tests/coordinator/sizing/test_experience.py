import math

import pytest

from coordinator.sizing.decide import decide
from coordinator.sizing.experience import Experience, experience_of, memory_from
from coordinator.sizing.virtual_cluster import Hold
from tests.support.readings import even, steady, thresholds
from tidegate.model.codec import decode, encode
from tidegate.model.plan import Reason
from tidegate.model.reading import Reading, VirtualClusterReading

SETTINGS = thresholds(main={"rate": 1000, "max_delay": "20s"})


def follow(memories, minutes):
    """A load with a cycle of 20 minutes, which ten consumers always keep up with."""
    for minute in minutes:
        total = 60 * (3000 * minute + 6000 * math.sin(minute * math.pi / 10))
        seen = VirtualClusterReading(10, even(total, total, 1), asked=10, splits_partitions=True)
        _, memories = decide(Reading(60 * minute, {"main": seen}), SETTINGS, memories)
    return memories


def test_a_successor_expects_what_its_predecessor_would_have():
    before = follow({}, range(200))
    stored = encode(experience_of(before["main"], 60 * 199))
    restored = {"main": memory_from(decode(Experience, stored, ""), 60 * 201)}
    went_on, took_over, began = (
        follow(memories, range(first, 204))["main"].outlook
        for memories, first in ((before, 200), (restored, 201), ({}, 201))
    )
    assert (took_over.cycle, began.cycle) == (1200, None)
    assert (took_over.high, took_over.to_shrink_for) == pytest.approx(
        (went_on.high, went_on.to_shrink_for), rel=0.05
    )


def test_nothing_is_learned_during_a_pause_and_a_held_size_comes_off_the_budget_first():
    settings, memories = thresholds(5, main={}, other={"min_consumers": 4}), {}
    for number, seen in enumerate(steady(3, 9000, 3000, asked=3)):
        reading = Reading(10 * number, {"main": seen, "other": VirtualClusterReading(4, even(0, 0))})
        plan, memories = decide(reading, settings, memories, {"main": Hold(Reason("paused", ""))})
    assert [own.consumers for own in plan.virtual_clusters.values()] == [3, 2]
    assert (memories["main"].learned.speed, memories["main"].forecast.margin.late_events) == (None, 0)
    assert [alert.code for alert in plan.virtual_clusters["main"].alerts] == ["late"]

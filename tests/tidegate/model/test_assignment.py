import itertools
import random
from collections import Counter

import pytest

from tidegate.model.assignment import assign_by_load


def totals(loads, assigned, members):
    sums = [0.0] * members
    for load, member in zip(loads, assigned, strict=True):
        sums[member] += load
    return sorted(sums, reverse=True)


def moves(owners, assigned):
    return sum(owner not in (None, member) for owner, member in zip(owners, assigned, strict=True))


def zipf(count, draw):
    loads = [1 / rank for rank in range(1, count + 1)]
    draw.shuffle(loads)
    return loads


@pytest.mark.parametrize(
    ("loads", "owners", "members", "expected", "moved"),
    [
        pytest.param([6, 2, 2, 2], [None] * 4, 2, [6, 6], 0, id="a hot partition gets its own member"),
        pytest.param([4, 4, 1, 1], [0, 0, 1, 1], 2, [5, 5], 2, id="two hot partitions are parted"),
        pytest.param([50, 2, 48], [0, 0, 1], 2, [52, 48], 0, id="a small gain moves nothing"),
        pytest.param([50, 8, 42], [0, 0, 1], 2, [50, 50], 1, id="a large gain moves one"),
        pytest.param([3, 3, 2, 1], [0, 1, 2, 2], 2, [5, 4], 0, id="only a leaver's partitions move"),
        pytest.param([99, 9, 9], [0, 1, 1], 3, [99, 9, 9], 1, id="a new member works beside a hot one"),
        pytest.param([99, 9, 9, 1], [0, 1, 1, 2], 3, [99, 10, 9], 1, id="a hot member hides no other"),
        pytest.param([5, 5, *[1] * 8], [0, 0, *[1] * 8], 2, [9, 9], 5, id="no single swap helps"),
        pytest.param([1, 2], [None, None], 4, [2, 1, 0, 0], 0, id="more members than partitions"),
        pytest.param([], [], 0, [], 0, id="nothing to assign"),
    ],
)
def test_the_members_loads_and_the_moves(loads, owners, members, expected, moved):
    assigned = assign_by_load(loads, owners, members)
    staying = [owner if owner in range(members) else None for owner in owners]
    assert (totals(loads, assigned, members), moves(staying, assigned)) == (expected, moved)


def test_idle_partitions_are_dealt_out_in_turns():
    assert assign_by_load([0] * 6, [None] * 6, 3) == [0, 1, 2, 0, 1, 2]


def test_a_new_member_takes_only_its_share_of_idle_partitions():
    owners = [0, 1] * 6
    assigned = assign_by_load([0] * 12, owners, 3)
    assert (sorted(Counter(assigned).values()), moves(owners, assigned)) == ([4, 4, 4], 4)


def test_an_idle_partition_goes_to_a_member_that_has_none():
    assert assign_by_load([5, 0], [0, 0], 2) == [0, 1]


def test_one_more_member_of_many_gets_work_although_the_gain_is_small():
    owners = [partition % 40 for partition in range(4000)]
    assigned = assign_by_load([1] * 4000, owners, 41)
    assert 0 < assigned.count(40) == moves(owners, assigned) <= 98


@pytest.mark.parametrize(("loads", "owners", "members"), [([1], [], 1), ([1], [None], 0)])
def test_what_cannot_be_assigned_is_refused(loads, owners, members):
    with pytest.raises(ValueError, match="artition"):
        assign_by_load(loads, owners, members)


def test_the_busiest_member_is_near_the_least_possible():
    draw = random.Random(1)
    for _ in range(100):
        members, loads = draw.randint(2, 3), [draw.expovariate(1) for _ in range(7)]
        assigned = assign_by_load(loads, [draw.randrange(members) for _ in loads], members)
        plans = itertools.product(range(members), repeat=len(loads))
        assert totals(loads, assigned, members)[0] <= 1.1 * min(totals(loads, p, members)[0] for p in plans)


def test_an_assignment_is_left_as_it_is():
    draw = random.Random(2)
    for _ in range(1000):
        members, count = draw.randint(1, 12), draw.randint(1, 60)
        loads = [draw.choice([0, 1, draw.paretovariate(1)]) for _ in range(count)]
        assigned = assign_by_load(loads, [draw.choice([None, *range(members)]) for _ in loads], members)
        assert assign_by_load(loads, assigned, members) == assigned


@pytest.mark.parametrize(("count", "members"), [(60, 4), (10_000, 9), (10_000, 500)])
def test_one_more_member_moves_few_partitions(count, members):
    loads = zipf(count, random.Random(3))
    owners = assign_by_load(loads, [None] * count, members)
    assigned = assign_by_load(loads, owners, members + 1)
    assert totals(loads, assigned, members + 1)[0] <= 1.06 * max(sum(loads) / (members + 1), 1)
    assert 0 < moves(owners, assigned) <= count / members + count / 100

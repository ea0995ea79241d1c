import math
from dataclasses import replace

import pytest

from benchmarks.clients import keda, logs, model, output
from benchmarks.clients.cases import CASES, LATE_GOAL, SPEED
from benchmarks.clients.load import TICKS_A_SECOND, draw_load, partition_shares
from benchmarks.clients.results import Measured, Result, cost, wakes, within_run

BY_NAME = {case.name: case for case in CASES}


def written(folder, *texts):
    for number, text in enumerate(texts):
        (folder / f"{number}.log").write_text(text)
    return logs.read_logs(folder)


@pytest.mark.parametrize("case", CASES, ids=BY_NAME)
def test_a_load_is_fixed_can_be_handled_and_ends_a_delay_before_the_run(case):
    load = draw_load(case, 720)
    assert (load == draw_load(case, 720)).all()
    assert partition_shares(case).max() * case.peak < 1
    assert load.any()
    assert not load[-case.max_delay * TICKS_A_SECOND :].any()


def test_an_event_counts_when_first_handled_and_one_never_handled_waits_for_ever(tmp_path):
    found = written(
        tmp_path, "15 handled a-0 0 10\n16 handled a-0 1 10\n17 handled a-", "12 handled a-0 0 10\n"
    )
    assert sorted(logs.delays(found, sent=3)) == [2, 6, math.inf]


def test_start_up_pause_and_speed_come_from_the_logs(tmp_path):
    first = "1 started\n2 assigned a-0 a-1\n9 handled a-0 0 3\n9.5 handled a-0 1 3\n20 handled a-0 2 19\n"
    found = written(tmp_path, first + "23 revoked a-1\n", "21 started\n22 assigned\n26 assigned a-1\n")
    assert sorted(logs.startups(found, [(0, 1), (20, 2), (30, 3)])) == [2, 6]
    assert logs.pauses(found) == [3]
    assert logs.busy_speed(found) == 2


def test_only_sizes_within_the_run_are_paid_for():
    sizes = within_run([(90, 4), (95, 0), (110, 2), (130, 0), (140, 1), (170, 9)], began=100, seconds=60)
    assert cost(sizes, 60, events=30 * SPEED) == 2
    assert wakes(sizes) == 2


def test_keda_wakes_at_a_poll_grows_at_a_sync_and_goes_to_zero_after_its_cooldown():
    scaler = keda.Scaler(BY_NAME["zero"], keda.Settings(100, 300, 0.1, 0, cooldown=10))
    lags = {5: 0, 10: 250, 15: 300, 20: 0, 25: 0, 30: 1}
    assert [scaler.poll(second, lag) for second, lag in lags.items()] == [0, 1, 3, 3, 0, 1]


def test_keda_asks_for_no_more_than_the_assignor_can_use():
    scaler = keda.Scaler(BY_NAME["topics"], keda.Settings(1, 0, 0.1, 1, 0))
    assert [scaler.poll(second, 1000) for second in (15, 30, 45)] == [5, 6, 6]


def test_tuning_finds_the_cheapest_settings_that_are_on_time(monkeypatch):
    case = BY_NAME["topics"]
    scenario = model.scenario_of(case, draw_load(case, 300))
    candidates = [keda.Settings(threshold, 15, 0.1, 1, 0) for threshold in (20, 2000, 150, 50)]
    monkeypatch.setattr(model, "_candidates", lambda _: candidates)
    results = {settings: model.predict_keda(case, scenario, settings) for settings in candidates}
    on_time = [result.cost for result in results.values() if result.late < LATE_GOAL]
    assert 1 < len(on_time) < len(candidates)
    assert results[model.tune_keda(case, scenario)].cost == min(on_time)


def test_tuning_passes_over_settings_that_are_on_time_only_with_lucky_commits(monkeypatch):
    case = BY_NAME["rare-commits"]
    scenario = model.scenario_of(case, draw_load(case, 240))
    lucky, safe = keda.Settings(150, 60, 0.1, 1, 0), keda.Settings(150, 60, 0.1, 6, 0)

    def late_on_one_draw(_, redrawn, settings):
        return replace(GOOD, late=0.05 * (settings == lucky and redrawn.world.seed == 3))

    monkeypatch.setattr(model, "_candidates", lambda _: [lucky, safe])
    assert model.tune_keda(case, scenario) == lucky
    monkeypatch.setattr(model, "predict_keda", late_on_one_draw)
    assert model.tune_keda(case, scenario) == safe


GOOD = Measured(
    sizes=[(0, 0), (5, 1), (50, 0), (90, 1)],
    cost=1.2,
    late=0,
    p99=1,
    worst=1,
    speed=1,
    startups=(),
    pauses=(),
)


@pytest.mark.parametrize(
    ("change", "missed"),
    [
        ({}, []),
        ({"late": 0.01}, ["zero: late"]),
        ({"cost": 1.3}, ["zero: cost"]),
        ({"cost": 1.0}, ["zero: error of the simulated cost"]),
        ({"sizes": GOOD.sizes[:3]}, ["zero: wakes short of 2"]),
    ],
)
def test_each_goal_can_be_missed(change, missed):
    predicted = Result(sizes=GOOD.sizes, cost=1.2, late=0)
    sides = (output.Outcome(side, predicted) for side in (replace(GOOD, **change), replace(GOOD, cost=1.3)))
    figures = output.figures(output.Comparison(BY_NAME["zero"], None, None, *sides))
    assert [figure.name for figure in figures if figure.measured >= figure.goal] == missed

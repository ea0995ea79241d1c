"""One trace on real Kafka, under our rules and under the KEDA rule, beside what the simulator predicts.

python -m benchmarks.live_sizing [DURATION] [--keda-defaults] [--keep DIR]
"""

import argparse
import math
import tempfile
import threading
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np
from kafka import KafkaProducer

from benchmarks.live.groups import NAME, Group, UnderDaemon, UnderKeda
from benchmarks.live.handler import WORK_SECONDS, logged_waits
from benchmarks.live.wave import PARTITIONS, TOPIC, send, wave
from benchmarks.report import Figure, conclude
from coordinator.sandbox.lifecycle import Sandbox
from coordinator.sandbox.process import stop
from coordinator.simulator.peers.comparison import run_peer
from coordinator.simulator.peers.settings import Settings, parse_settings
from coordinator.simulator.plant import by_second
from coordinator.simulator.scenario import Scenario
from coordinator.simulator.study import Outcome, simulate
from coordinator.simulator.world import World
from coordinator.views.text import console, progress, table
from tidegate.agent.warden import Warden
from tidegate.kafka.access import KafkaAccess
from tidegate.kafka.admin import KafkaAdmin
from tidegate.model.thresholds import Thresholds, ThresholdSet
from tidegate.model.units import parse_duration

OVERHEAD_SECONDS = 0.002  # of polling, logging and committing, for each event
LIMITS = {"max_delay": "30s", "rate": 1 / (WORK_SECONDS + OVERHEAD_SECONDS), "max_consumers": 12}
ASSUMED = World(startup=5, pause=2, interval=5, partitions=PARTITIONS)
KEDA_INTERVAL = 15  # how often Kubernetes' controller looks
WATCH_EVERY = 0.5
COST_ERROR_GOAL = 0.15


class Result(NamedTuple):
    cost: float
    late: float
    p99: float
    peak: int
    resizes: int


def for_keda(scenario: Scenario) -> Scenario:
    return replace(scenario, world=replace(scenario.world, interval=KEDA_INTERVAL))


def run_both(folder: Path, scenario: Scenario, keda: Settings) -> tuple[Group, Group]:
    with ExitStack() as started:
        warden = Warden()
        started.callback(warden.close)
        sandbox = Sandbox(folder, warden)
        started.callback(sandbox.down)
        sandbox.up()
        admin = started.enter_context(KafkaAdmin(KafkaAccess(brokers=(sandbox.kafka.address,))))
        admin.create_topics({TOPIC: PARTITIONS})
        servers = sandbox.config_sections()
        groups = (
            UnderDaemon(folder / "tidegate", servers, scenario),
            UnderKeda(folder / "keda", servers, for_keda(scenario), keda, admin),
        )
        processes = [group.start(warden) for group in groups]
        started.callback(stop, processes, warden)
        for process in processes:
            process.wait_until(
                lambda: all((group.consumers().running or 0) >= max(group.size_at(0), 1) for group in groups)
            )
        producer = KafkaProducer(bootstrap_servers=sandbox.kafka.address, linger_ms=20, max_block_ms=10_000)
        started.callback(producer.close, timeout=10)
        consume(groups, producer, scenario)
        for process in processes:
            process.check()
    return groups


def consume(groups: Sequence[Group], producer: KafkaProducer, scenario: Scenario) -> None:
    """Goes on after the trace until every event is handled or late."""
    load, began = scenario.loads[NAME], time.monotonic()
    threading.Thread(target=send, args=(producer, load, began), name="sender", daemon=True).start()
    with progress("Consuming") as show:
        while (second := time.monotonic() - began) < load.seconds + scenario.max_delay(NAME):
            for group in groups:
                group.watch(second)
            show(second / load.seconds)
            if second > load.seconds and all(
                len(logged_waits(group.waits)) == round(load.events) for group in groups
            ):
                return
            time.sleep(WATCH_EVERY)


def measured(group: Group, scenario: Scenario) -> Result:
    load, logged = scenario.loads[NAME], logged_waits(group.waits)
    waits = np.array([logged.get(str(number), math.inf) for number in range(round(load.events))])
    sizes = by_second(((at, size) for at, size in group.sizes.items() if at < load.seconds), load.seconds)
    return Result(
        cost=float(sizes.sum()) * scenario.true_rate(NAME) / load.events,
        late=float(np.mean(waits > scenario.max_delay(NAME))),
        p99=float(np.quantile(waits, 0.99, method="higher")),
        peak=int(sizes.max()),
        resizes=sum(before != after for before, after in pairwise(sizes)),
    )


def predicted(outcome: Outcome) -> Result:
    total = outcome.total
    return Result(total.cost or math.nan, total.late, total.delay["p99"], total.peak_consumers, total.resizes)


def print_results(results: dict[str, tuple[Result, Result]]) -> None:
    rows = []
    for name, (real, model) in results.items():
        for kind, each in (("measured", real), ("predicted", model)):
            figures = f"{each.cost:.3f} {each.late:.2%} {each.p99:.1f}s {each.peak} {each.resizes}"
            rows.append([name, kind, *figures.split()])
        errors = [f"{model.cost / real.cost - 1:+.1%}", f"{(model.late - real.late) * 100:+.2f} points"]
        rows.append([name, "error", *errors, f"{model.p99 - real.p99:+.1f}s", "", ""])
    console().print(table(("SIZED BY", "", ">COST", ">LATE", ">DELAY p99", ">PEAK", ">RESIZES"), rows), "")


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description="Size real consumers by our rules and by the KEDA rule.")
    parser.add_argument("duration", nargs="?", type=parse_duration, default="10m", help="from 1m to 1h")
    parser.add_argument("--keda-defaults", action="store_true", help="do not tune the KEDA rule first")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="a new folder for the logs and readings")
    given = parser.parse_args()
    if not 60 <= given.duration <= 3600:
        parser.error("the duration must be from 1m to 1h")
    if given.keep and given.keep.exists():
        parser.error(f"{given.keep} exists already")
    return given


def main() -> None:
    given = arguments()
    thresholds = ThresholdSet(virtual_clusters={NAME: Thresholds.model_validate(LIMITS)})
    scenario = Scenario({NAME: wave(int(given.duration))}, thresholds, ASSUMED)
    chosen = run_peer("keda", for_keda(scenario), {}, tune=not given.keda_defaults)
    assignments = [f"keda.{key}={value}" for key, value in chosen.settings[NAME].items()]
    settings = parse_settings(assignments)["keda"]
    print(f"{chosen.label}: {' '.join(assignments)}", flush=True)

    with tempfile.TemporaryDirectory() as folder:
        groups = run_both((given.keep or Path(folder)).absolute(), scenario, settings)
        # The simulator is told what a user could measure: the consumers' speed and their start-up time.
        speed = median(each for group in groups for each in group.speeds)
        startup = round(median([each for group in groups for each in group.startups] or [ASSUMED.startup]))
        scenario = replace(scenario, world=replace(ASSUMED, true_rate=speed, startup=startup))
        ours, keda = (measured(group, scenario) for group in groups)
    print(
        f"{scenario.loads[NAME].events:,.0f} events in {scenario.seconds}s, max_delay {LIMITS['max_delay']}. "
        f"Measured: {speed:.1f} events a second for each consumer, and a start-up of {startup}s. "
        f"Assumed: a pause of {ASSUMED.pause}s.\n"
    )
    results = {
        "tidegate": (ours, predicted(simulate(scenario))),
        "KEDA rule": (keda, predicted(run_peer("keda", for_keda(scenario), settings))),
    }
    print_results(results)
    share, late_goal = "{:.2%}".format, scenario.world.late_goal(scenario.max_delay(NAME))
    errors = [abs(model.cost / real.cost - 1) for real, model in results.values()]
    conclude(
        "live_sizing",
        [
            Figure("cost", ours.cost, "the KEDA rule", keda.cost, None, "{:.3f}".format),
            Figure("late share", ours.late, "the KEDA rule", keda.late, late_goal, share),
            Figure(
                "error of the predicted cost", errors[0], "the KEDA rule", errors[1], COST_ERROR_GOAL, share
            ),
        ],
    )


if __name__ == "__main__":
    main()

"""python -m benchmarks.clients [--only CASE] [--minutes N] [--keep DIR]"""

import argparse
import signal
import sys
import tempfile
from pathlib import Path

from benchmarks.clients import keda, model, output
from benchmarks.clients.cases import CASES, Case
from benchmarks.clients.load import draw_load
from benchmarks.clients.results import measure
from benchmarks.clients.run import run_both
from benchmarks.report import conclude
from tidegate.errors import TidegateError

MINUTES = range(2, 61)


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.clients",
        description="Size librdkafka and Java consumers by our rules and by the KEDA rule, side by side.",
    )
    names = [case.name for case in CASES]
    parser.add_argument("--only", action="append", choices=names, help="a case to run; can be repeated")
    parser.add_argument("--minutes", type=int, default=12, metavar="N", help="the run's length (default: 12)")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="a new folder for the recording and logs")
    given = parser.parse_args()
    if given.minutes not in MINUTES:
        parser.error(f"--minutes must be from {MINUTES[0]} to {MINUTES[-1]}")
    if given.keep and given.keep.exists():
        parser.error(f"{given.keep} exists already")
    return given


def main() -> None:
    given = arguments()
    seconds = given.minutes * 60
    loads = {case: draw_load(case, seconds) for case in CASES if not given.only or case.name in given.only}
    scenarios = {case: model.scenario_of(case, load) for case, load in loads.items()}
    tuned: dict[Case, keda.Settings] = {}
    predicted = {}
    for case, scenario in scenarios.items():
        print(f"Tuning the KEDA rule for {case.name}", file=sys.stderr)
        tuned[case] = model.tune_keda(case, scenario)
        predicted[case] = model.predict_ours(case, scenario), model.predict_keda(case, scenario, tuned[case])

    with tempfile.TemporaryDirectory() as temporary:
        run = run_both((given.keep or Path(temporary)).absolute(), loads, tuned, seconds)
        comparisons = []
        for case, load in loads.items():
            ours, baseline = (
                output.Outcome(measure(side, case, int(load.sum()), run.began, seconds), prediction)
                for side, prediction in zip((run.ours, run.baseline), predicted[case], strict=True)
            )
            comparisons.append(output.Comparison(case, load, tuned[case], ours, baseline))
    if given.keep:
        print(f"The recording and the logs are in {given.keep}. Second 0 is {run.began:.1f} in them.")
    for comparison in comparisons:
        output.print_sizes(comparison)
    output.print_results(comparisons)
    conclude("clients", [figure for comparison in comparisons for figure in output.figures(comparison)])


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        main()
    except KeyboardInterrupt:
        sys.exit("clients: interrupted")
    except TidegateError as error:
        sys.exit(f"clients: {error}")

"""Our rules, told only max_delay, beside the best rule tuned in hindsight, on the model with partitions."""

import sys
from concurrent.futures import ProcessPoolExecutor

from benchmarks.report import conclude
from benchmarks.sizing.baselines import Match, match_figures, play
from benchmarks.sizing.cases import GROUPS
from benchmarks.sizing.options import cases_for, parser_for, traces_for
from benchmarks.sizing.timing import RUNS, seconds_for, timing_figures

KINDS = ("daily", "match", "noisy", "campaigns")
NOTE = """\
Costs and late shares are from the simulator's model with partitions, not from real consumers. Waste is
cost minus 1. The baseline is the cheapest of a fixed size and the restated KEDA, HPA and Flink rules, tuned
in hindsight for each case. They see exact lag and speed, every 15 s. tidegate reads commits, every 5 s."""


def line(match: Match) -> str:
    ours, theirs = match.ours, match.theirs
    return (
        f"{match.case.name:42} cost {ours.cost or 0:6.3f}  {match.peer:5} {theirs.cost or 0:6.3f}  "
        f"waste x{match.ratio:.2f}  late {ours.late:7.3%}  resizes/h {ours.resizes_per_hour:4.1f}"
    )


def main() -> None:
    parser = parser_for(__doc__, seed=0)
    given = parser.parse_args()
    seeded, found = (cases_for(given, traces, GROUPS) for traces in traces_for(parser, given, KINDS))
    if not (cases := seeded + found):
        parser.error(f"no case's name contains '{given.only}'")
    matches: list[Match] = []
    print(f"Tuning the baselines and simulating {len(cases)} cases.", file=sys.stderr)
    with ProcessPoolExecutor(given.processes) as pool:
        timings = [] if given.only else [pool.submit(seconds_for, run) for run in RUNS]
        for match in pool.map(play, cases):
            matches.append(match)
            print(f"{len(matches):3}/{len(cases)} {line(match)}", flush=True)
    parts = {"seeded": matches[: len(seeded)], "traces": matches[len(seeded) :]}
    figures = [figure for label, part in parts.items() if part for figure in match_figures(label, part)]
    if timings:
        figures += timing_figures([timing.result() for timing in timings])
    print(NOTE)
    conclude("sizing", figures)


if __name__ == "__main__":
    main()

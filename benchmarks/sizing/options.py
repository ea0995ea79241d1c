"""The command line that the benchmark and the fitting tool share."""

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path

from benchmarks.sizing.cases import Case, Setting
from benchmarks.sizing.loads import Trace, from_folder, seeded
from tidegate.errors import InputError


def within(low: int, high: int) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        if not low <= int(text) <= high:
            raise argparse.ArgumentTypeError(f"must be from {low} to {high}")
        return int(text)

    return whole_number


def parser_for(description: str | None, seed: int) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--traces", type=Path, metavar="FOLDER", help="also run the traces in this folder")
    parser.add_argument("--hours", type=within(2, 168), default=6, help="of each load (default: 6)")
    parser.add_argument("--only", default="", metavar="TEXT", help="only the cases whose name contains this")
    parser.add_argument("--seed", type=within(0, 2**31), default=seed, help=f"(default: {seed})")
    parser.add_argument("--processes", type=within(1, 256), default=2, help="(default: 2)")
    return parser


def traces_for(
    parser: argparse.ArgumentParser, given: argparse.Namespace, kinds: Sequence[str]
) -> tuple[list[Trace], list[Trace]]:
    """The seeded ones, and those of the folder."""
    try:
        found = from_folder(given.traces, given.hours) if given.traces else []
    except InputError as error:
        parser.error(str(error))
    return [seeded(kind, given.hours, given.seed) for kind in kinds], found


def cases_for(given: argparse.Namespace, traces: Sequence[Trace], settings: Sequence[Setting]) -> list[Case]:
    cases = (Case(trace, setting, given.seed) for trace in traces for setting in settings)
    return [case for case in cases if given.only in case.name]

"""The simulation takes over the clock and the threads, so it always runs in a process of its own."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.faults.mutants import MUTANTS

CHECKOUT = Path(__file__).parents[2]
ONCE_FAILED = {
    20: "a plan that had timed out landed over a newer one",
    81: "a deposed leader restored its older plan to an emptied Consul",
    206: "a leader that had missed a reply lost the race for an emptied Consul",
    451: "a daemon that had restarted took an emptied Consul from the leader that had the plan",
    744: "a leader that had been paused lost the race for an emptied Consul",
    1567: "the wait for the last leader ran out while Consul was away",
    1630: "an agent that had been paused restarted a consumer for a tenant that had moved",
    4848: "a clock that was set back held a move back for as long again",
}
LONG = [pytest.mark.heavy, pytest.mark.long]


def simulate(*arguments):
    command = [sys.executable, "-m", "tests.faults", "--processes", "1", *arguments]
    return subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True, check=False)


def test_a_short_run_keeps_every_promise():
    run = simulate(",".join(["0-11", *map(str, ONCE_FAILED)]))
    assert (run.returncode, "20 of 20 seeds passed" in run.stdout) == (0, True), run.stdout + run.stderr


@pytest.mark.slow
@pytest.mark.parametrize("name", [pytest.param(name, marks=LONG * (name != "no-fence")) for name in MUTANTS])
def test_a_mistake_is_caught_by_its_check_and_its_seed_fails_alike_when_replayed(name):
    run = simulate("0-1999", "--mutant", name, "--fail-fast")
    failure = re.match(r"Seed (\d+) fails \[(.*?)\].*", run.stdout)
    assert (run.returncode, failure and failure[2]) == (1, MUTANTS[name].caught_by), run.stdout + run.stderr
    replay, again = (simulate(failure[1], "--mutant", name).stdout for _ in range(2))
    assert failure[0] in replay
    assert "This daemon is the leader." in replay
    assert replay == again

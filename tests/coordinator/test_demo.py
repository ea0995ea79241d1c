import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from coordinator.sandbox.process import TIDEGATE
from tests.support.processes import descendants, gone
from tests.support.waiting import wait_for

CHECKOUT = Path(__file__).parents[2]


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=800, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_ctrl_c_stops_every_process_that_the_demo_started(site, java):
    demo = site.start("demo", [*TIDEGATE, "demo", "--home", site.home])
    demo.wait_until(lambda: descendants(demo, "CoarseGrainedExecutorBackend"), 600)
    everything = descendants(demo)
    os.killpg(demo.pid, signal.SIGINT)
    wait_for(lambda: not demo.alive() and gone(everything), 90)
    assert len(everything) >= 10
    assert "Traceback" not in demo.log.read_text()


@pytest.mark.heavy
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_installed_outside_the_checkout(tmp_path, source):
    uv, location = Path(sys.executable).with_name("uv"), f"git+{CHECKOUT.as_uri()}"
    if source == "wheel":
        run(uv, "build", "--wheel", "--out-dir", tmp_path, cwd=CHECKOUT)
        location = next(tmp_path.glob("*.whl")).as_uri()
    run(uv, "venv", "--python", sys.executable, "env", cwd=tmp_path)
    run(uv, "pip", "install", "--python", "env/bin/python", f"tidegate[all] @ {location}", cwd=tmp_path)
    tidegate = tmp_path / "env" / "bin" / "tidegate"

    result = json.loads(run(tidegate, "demo", "--home", "home", "-o", "json", cwd=tmp_path))
    print(result)
    assert result["handled"] == result["sent"] > 10_000
    assert max(result["pool_nodes"]) > result["pool_nodes"][-1] == 0
    assert result["bad_event"] == {"id": "hooli-10", "parked_as": "no_reference", "replayed": True}
    for course in result["virtual_clusters"].values():
        assert course["sizes"][0] < max(course["sizes"]) > course["sizes"][-1]
        trail = json.loads(
            run(tidegate, "trace", course["example_id"], "--home", "home", "-o", "json", cwd=tmp_path)
        )
        assert trail["traces"][-1]["outcome"] in ("handled", "loaded")

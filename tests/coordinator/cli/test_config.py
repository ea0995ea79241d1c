import json
import os
import pty
import signal
import subprocess

import pytest

from coordinator.sandbox.process import TIDEGATE
from tests.support.site import codes
from tests.support.waiting import wait_for

pytestmark = pytest.mark.usefixtures("consul")


def main(site):
    return site.json("config", "show")["virtual_clusters"]["main"]


def write_straight(site, value):
    site.consul.transact(
        [site.consul.set("thresholds", value if isinstance(value, str) else json.dumps(value))]
    )


def editor(script):
    return {"VISUAL": f"sh -c '{script}' editor"}


def test_apply_set_diff_history_and_rollback(site):
    site.configure(consumer={"command": "secret-command"})
    assert site.json("config", "apply", status=0)["version"] == 1
    assert site.json("config", "apply", status=0) == {"changes": [], "version": None}
    site.run("config", "diff", status=0)
    assert not any(b"secret-command" in entry.value for entry in site.consul.under("history").values())

    shown = site.run("config", "set", "main.max_delay=5m", "budget.consumers=12", "-m", "sale").stdout
    assert "virtual_clusters.main.max_delay: 60s -> 5m" in shown
    assert {"key": "budget.consumers", "before": 12, "after": None} in site.json("config", "diff", status=3)[
        "changes"
    ]
    site.run("config", "set", "budget.consumers=")

    assert site.json("config", "rollback")["changes"] == [
        {"key": "budget.consumers", "before": None, "after": 12}
    ]
    site.run("config", "rollback", 1)
    assert main(site)["max_delay"] == "60s"
    notes = [entry["note"] for entry in site.json("config", "history")]
    assert notes == ["apply", "sale", "set", "rollback to version 2", "rollback to version 1"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["set", "main.max_dealy=5m"], "Did you mean 'max_delay'?"),
        (["set", "mian.max_delay=5m"], "Did you mean 'main'?"),
        (["set", "main.max_delay=5"], "Write 5s for seconds"),
        (["set", "main.consumer=reboot"], "unknown key"),
        (["set", "main.min_consumers=9", "main.max_consumers=2"], "is above max_consumers"),
        (["set", "max_delay"], "Write it like main.max_delay=30s"),
        (["rollback", "7"], "There is no version 7"),
    ],
)
def test_a_bad_change_is_refused_and_writes_nothing(site, arguments, message):
    site.configure()
    assert message in site.run("config", *arguments, status=2).stderr
    assert site.consul.get("thresholds") is None


def test_edit_keeps_the_draft_unless_it_is_stored(site):
    site.configure()
    site.run(
        "config", "edit", env=editor('sed -i.bak s/60s/90s/ "$1"; rm "$1.bak"') | {"TMPDIR": str(site.folder)}
    )
    assert (main(site)["max_delay"], list(site.folder.glob("thresholds-*"))) == ("90s", [])

    failed = site.run(
        "config", "edit", status=2, env=editor('echo "oops: 1" >> "$1"') | {"TMPDIR": str(site.folder)}
    )
    (draft,) = site.folder.glob("thresholds-*")
    assert str(draft) in failed.stderr


def test_a_change_made_while_you_were_being_asked_is_not_overwritten(site):
    site.configure()
    site.run("config", "apply")
    keyboard, terminal = pty.openpty()
    command = [*TIDEGATE, "config", "set", "main.priority=1", "-c", site.config_file]
    with subprocess.Popen(
        command, stdin=terminal, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    ) as asking:
        assert asking.stderr.read(10) == b"Write this"
        site.run("config", "set", "main.priority=2")
        os.write(keyboard, b"y\n")
        assert b"Someone changed the thresholds meanwhile" in asking.stderr.read()
    os.close(keyboard), os.close(terminal)
    assert (asking.returncode, main(site)["priority"]) == (1, 2)


def test_the_file_seeds_consul_and_a_restart_keeps_later_edits(site, kafka):
    # With so long an interval, only a watch can bring a change in.
    site.configure({"daemon": {"interval": "1h"}}, tenants=["acme"])
    daemon = site.start_daemon()
    site.wait_for_plan(lambda plan: plan.consumers == 1)
    site.run("config", "set", "main.min_consumers=3")
    site.wait_for_plan(lambda plan: plan.consumers == 3)
    daemon.process.signal(signal.SIGTERM)
    wait_for(lambda: not daemon.process.alive())

    site.configure({"virtual_clusters": {"added": {"max_delay": "5m"}}}, tenants=["acme"])
    daemon = site.start_daemon(name="restarted")
    wait_for(lambda: daemon.metric("tidegate_consumers_wanted", virtual_cluster="added"))
    assert (main(site)["min_consumers"], "added" in site.json("config", "show")["virtual_clusters"]) == (
        3,
        True,
    )
    assert daemon.metric("tidegate_thresholds_drift") == 1
    assert "virtual_clusters.main.min_consumers: 1 -> 3" in daemon.log()


def test_an_invalid_value_written_straight_to_consul_is_refused(site, kafka):
    site.configure(tenants=["acme"])
    daemon = site.start_daemon()
    site.wait_for_plan(lambda plan: plan.max_delay == 60)
    write_straight(site, {"virtual_clusters": {"main": {"max_delay": "2m"}}})
    wait_for(lambda: site.json("config", "history")[-1]["note"] == "written straight to Consul")

    write_straight(site, {"virtual_clusters": {"main": {"max_delay": "never"}}})
    (alert,) = wait_for(lambda: site.status().plan.alerts)
    assert (alert.code, "main.max_delay: 'never' is not a duration" in alert.text) == (
        "invalid_thresholds",
        True,
    )
    wait_for(lambda: daemon.metric("tidegate_thresholds_invalid") == 1)
    assert site.json("config", "show", status=3)["virtual_clusters"]["main"]["max_delay"] == "2m"

    daemon.process.signal(signal.SIGTERM)
    wait_for(lambda: not daemon.process.alive())
    write_straight(site, "{not json")
    site.start_daemon(name="restarted")
    wait_for(lambda: "is not JSON" in site.status().plan.alerts[0].text)
    assert site.status().plan.virtual_clusters["main"].max_delay == 120

    site.run("config", "rollback")
    wait_for(lambda: "invalid_thresholds" not in codes(site.status().plan.alerts))
    assert main(site)["max_delay"] == "2m"

"""The alert rules, and their runbooks."""

import re
import shlex
import subprocess
from pathlib import Path

import pytest
import typer
import yaml

from coordinator.cli import app
from tests.support.prometheus import CHART, RULES, alert_rules, promtool

CASES = Path(__file__).with_name("alerts_test.yaml")
DOCS = CHART.parent / "docs"
# Rules on figures stand for the first four. The last needs nobody.
WITHOUT_A_RULE = {"no_leader", "stale_plan", "late", "parked", "rewound"}


def runbooks():
    sections = (DOCS / "runbooks.md").read_text().split("\n## ")[1:]
    return dict(section.split("\n", 1) for section in sections)


def codes_in(expression, operator="=~?"):
    return {
        code for found in re.findall(rf'code{operator}"([\w|]+)"', expression) for code in found.split("|")
    }


def fault_in(line):
    """What the command line would not know of this."""
    command, words = typer.main.get_command(app), shlex.split(line)[1:]
    while words and words[0] in getattr(command, "commands", ()):
        command = command.commands[words.pop(0)]
    try:
        command.make_context("tidegate", [re.sub(r"^(N|ID)$", "1", word) for word in words])
    except typer.Exit:  # --version
        return None
    except Exception as error:
        return str(error)
    positional = words and not words[0].startswith("-")
    return f"no command {words[0]}" if positional and getattr(command, "commands", None) else None


@pytest.mark.servers
@pytest.mark.parametrize(
    "arguments", [("check", "rules", RULES), ("test", "rules", CASES)], ids=["check", "test"]
)
def test_promtool_passes(arguments):
    done = subprocess.run([promtool(), *arguments], capture_output=True, text=True, timeout=300, check=False)
    assert (done.returncode, "SUCCESS" in done.stdout) == (0, True), done.stdout + done.stderr


def test_every_rule_is_shown_firing_and_quiet():
    cases = yaml.safe_load(CASES.read_text())["tests"]
    shown = {
        (each["alertname"], bool(each["exp_alerts"])) for case in cases for each in case["alert_rule_test"]
    }
    assert shown == {(name, fires) for name in alert_rules() for fires in (True, False)}


def test_every_rule_links_to_a_runbook_that_covers_its_codes_and_gives_a_command():
    assert list(runbooks()) == list(alert_rules())
    for name, rule in alert_rules().items():
        text, codes = runbooks()[name], codes_in(rule["expr"])
        assert rule["annotations"]["runbook_url"] == f"docs/runbooks.md#{name.lower()}"
        assert "`tidegate " in text, name
        if "| Code |" in text:
            assert codes - set(re.findall(r"`(\w+)`", text)) == set(), name


def test_the_runbooks_commands_exist_and_take_those_flags():
    lines = set(re.findall(r"`(tidegate [^`]+)`", (DOCS / "runbooks.md").read_text()))
    assert len(lines) > 30
    assert {line: fault for line in lines if (fault := fault_in(line))} == {}
    assert all(
        map(fault_in, ("tidegate stat", "tidegate parked lst", "tidegate audit --fix", "tidegate pin a"))
    )


def test_each_code_is_real_and_fires_one_rule():
    rules = alert_rules()
    named = [code for rule in rules.values() for code in codes_in(rule["expr"])]
    assert len(named) == len(set(named))
    assert codes_in(rules["TidegateOtherAlert"]["expr"], "!~") == {*named, *WITHOUT_A_RULE}
    packages = (CHART.parent / name for name in ("coordinator", "scalers", "tidegate"))
    source = "".join(path.read_text() for package in packages for path in package.rglob("*.py"))
    assert [code for code in named if f'"{code}"' not in source] == []

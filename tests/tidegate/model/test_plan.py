import pytest

from tidegate.model.overrides import Override
from tidegate.model.plan import Roster, Standing, paused_among

NAMES = ("main", "main.acme", "other")


@pytest.mark.parametrize(
    ("subject", "paused"), [("main", NAMES[:2]), ("main.acme", ("main.acme",)), ("*", NAMES), ("gone", ())]
)
def test_a_pause_reaches_offshoots_but_not_their_home(subject, paused):
    rosters = {"main": Roster(standings={"acme": Standing(away="main.acme")})}
    assert tuple(paused_among(NAMES, [Override(kind="pause", subject=subject, until=9)], rosters)) == paused

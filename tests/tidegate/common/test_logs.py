import logging

from tests.support.waiting import Clock
from tidegate.common.logs import Outage


def test_an_outage_that_keeps_coming_back_is_known_between_its_spells():
    clock = Clock()
    outage, seen = Outage(logging.getLogger(), "Back.", clock), []
    for _ in range(3):
        outage.failed(OSError("reset"))
        outage.failed(OSError("refused"))
        outage.succeeded()
        clock.now += 20
        seen.append(outage.flapping)
    assert seen == [None, None, "refused"]
    clock.now += 1
    assert outage.flapping is None

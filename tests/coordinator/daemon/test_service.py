from coordinator.daemon.service import Loop
from coordinator.daemon.timeline import Timeline
from metrics.exposition import Exposition
from tests.support.waiting import Clock
from tidegate.model.status import Status


class FakeRounds:
    problem = None
    broken = False
    status = Status()

    def run_round(self):
        if self.broken:
            raise RuntimeError("a bug")


def test_health_follows_the_loops_progress_and_readiness_its_servers():
    rounds, clock = FakeRounds(), Clock()
    loop = Loop(rounds, Exposition(), Timeline(5), patience=30, clock=clock)
    assert (loop.health(), loop.readiness()) == (None, "The first round has not ended yet.")

    clock.now, rounds.problem = 100, "Kafka is away."
    assert loop.health() == "No round has ended for 100s."
    loop.turn()
    assert (loop.health(), loop.readiness()) == (None, "Kafka is away.")

    clock.now, rounds.broken = 131, True
    loop.turn()
    assert loop.health() == "No round has ended for 31s."

"""One study from start to end, with a progress bar for each long step."""

from collections.abc import Iterator, Sequence

from coordinator.simulator.scenario import Scenario
from coordinator.simulator.score import WARM_UP, scored_seconds
from coordinator.simulator.study import Study, simulate
from coordinator.views.text import progress
from tidegate.model.units import say_duration, write_duration


def run_study(
    scenario: Scenario,
    *,
    max_delays: Sequence[float] = (),
    price: float | None = None,
    notes: Sequence[str] = (),
) -> Study:
    """The first of `max_delays` is the scenario's own."""
    with progress("Simulating") as show:
        ours = simulate(scenario, price, show)
    curve = {max_delays[0]: ours} if len(max_delays) > 1 else {}
    for delay in max_delays[1:]:
        with progress(f"Simulating a delay of {write_duration(delay)}") as show:
            curve[delay] = simulate(scenario.with_max_delay(delay), price, show)
    return Study(scenario, ours, (), dict(sorted(curve.items())), [*notes, *_notes(scenario)])


def _notes(scenario: Scenario) -> Iterator[str]:
    scored = {scored_seconds(scenario.seconds, scenario.max_delay(name)) for name in scenario.loads}
    if range(scenario.seconds) in scored:
        yield "The trace is too short to leave out an hour of warm-up, so all of it is scored."
    else:
        yield "The first hour is warm-up. It is not scored, and nor is the last max_delay of the trace."
    if idle := [name for name, load in scenario.loads.items() if not load.events]:
        yield f"The trace has no events for {', '.join(idle)}, so there is no work to set a cost against."
    if outage := scenario.world.outage:
        lasts, start = say_duration(outage.end - outage.start), say_duration(outage.start)
        yield f"Consumers handle nothing for {lasts}, from {start} into the trace."
        if outage.start < WARM_UP and range(scenario.seconds) not in scored:
            yield "The outage starts in the warm-up, whose events are not scored. Move it with --outage-at."

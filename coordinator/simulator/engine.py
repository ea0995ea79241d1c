"""Rounds of observe, decide and apply, with the daemon's own `decide` and simulated consumers."""

from collections.abc import Mapping

from coordinator.simulator.plant import Course, Plant
from coordinator.simulator.scenario import Progress, Scenario, no_progress
from coordinator.simulator.sensor import Sensor, offsets_per_event
from coordinator.sizing.decide import Decision, decide
from coordinator.sizing.learning import Learned
from coordinator.sizing.memory import Memory
from tidegate.model.reading import Reading
from tidegate.model.thresholds import ThresholdSet

ROUNDS_BETWEEN_REPORTS = 200


def run_rules(scenario: Scenario, show: Progress = no_progress) -> dict[str, Course]:
    world, seconds = scenario.world, scenario.seconds
    scales = {
        name: offsets_per_event(min(scenario.estimated_rate(name), scenario.true_rate(name)))
        for name in scenario.loads
    }
    thresholds = _in_offsets(scenario, scales)

    def build(sizes: Mapping[str, int]) -> tuple[dict[str, Plant], dict[str, Sensor]]:
        plants = {
            name: Plant(load, world, scenario.true_rate(name), sizes[name])
            for name, load in scenario.loads.items()
        }
        return plants, {name: Sensor(name, plant, world, scales[name]) for name, plant in plants.items()}

    def decide_at(second: int, sensors: Mapping[str, Sensor], memories: Mapping[str, Memory]) -> Decision:
        seen = {name: sensor.read_at(second) for name, sensor in sensors.items()}
        return decide(Reading(time=scenario.start + second, virtual_clusters=seen), thresholds, memories)

    told = Learned(startup=float(world.startup), pause=float(world.pause))
    plants, sensors = build({name: scenario.first_size(name) for name in scales})
    plan, memories = decide_at(0, sensors, {name: Memory(learned=told) for name in scales})
    if thresholds.budget.consumers is not None:  # it binds from the first second
        granted = plan.virtual_clusters
        plants, sensors = build({name: min(plants[name].size, granted[name].consumers) for name in scales})

    for number, second in enumerate(range(world.interval, seconds, world.interval)):
        plan, memories = decide_at(second, sensors, memories)
        for name, plant in plants.items():
            plant.resize(plan.virtual_clusters[name].consumers)
        if number % ROUNDS_BETWEEN_REPORTS == 0:
            show(second / seconds)
    return {name: plant.finish() for name, plant in plants.items()}


def _in_offsets(scenario: Scenario, scales: Mapping[str, float]) -> ThresholdSet:
    """One that is only observed today is sized too, since the question is what sizing it would do."""
    scaled = {
        name: scenario.thresholds.virtual_clusters[name].model_copy(
            update={"rate": scenario.estimated_rate(name) * scale, "observe_only": False}
        )
        for name, scale in scales.items()
    }
    return scenario.thresholds.model_copy(update={"virtual_clusters": scaled})

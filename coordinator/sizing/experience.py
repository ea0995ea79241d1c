"""The part of a virtual cluster's memory that outlives a leader. This is a stored format."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from coordinator.sizing.checks import Checks
from coordinator.sizing.cycles import Cycle
from coordinator.sizing.forecast import MEANS, Contest, Forecast
from coordinator.sizing.gain import FIRST_RETRY, Ceiling, Gain, Trial
from coordinator.sizing.learning import Learned, Study
from coordinator.sizing.margin import Margin
from coordinator.sizing.memory import Memory
from coordinator.sizing.speed import SpeedStudy
from coordinator.sizing.surprises import BINS, Surprises
from tidegate.model.codec import Time
from tidegate.model.reading import Measure, Whole

RATES_LAST = 600.0  # seconds; after a longer gap, the running means start again
Series = tuple[Measure, ...]


@dataclass(frozen=True, slots=True)
class Scores:
    values: Series = ()
    total: Measure = 0.0
    age: Measure = 0.0


@dataclass(frozen=True, slots=True, kw_only=True)
class NoGain:
    before: Whole
    after: Whole
    throughput: Measure
    expected: Measure
    measured: Measure
    until: Time


@dataclass(frozen=True, slots=True, kw_only=True)
class Experience:
    time: Time
    learned: Learned = field(default_factory=Learned)
    speed_evidence: Measure = 0.0
    speed_spread: Measure = 0.0
    speed_at_least: Measure = 0.0
    means: Scores = Scores()
    near_errors: Scores = Scores()
    far_errors: Scores = Scores()
    minutes: Scores = Scores()
    """The rate in each past minute, and the events and seconds of the present one."""
    minutes_seen: Whole = 0
    period: Whole = 0
    error: Measure = 0.0
    error_age: Measure = 0.0
    peak: Measure = 0.0
    surprises: Scores = Scores()
    cycle_surprises: Scores = Scores()
    mean_bounds: tuple[Measure, Measure] = (0.0, 0.0)
    events: Measure = 0.0
    late_events: Measure = 0.0
    no_gain: NoGain | None = None
    retry_after: Measure = FIRST_RETRY


def experience_of(memory: Memory, now: float) -> Experience:
    forecast, study, ceiling = memory.forecast, memory.study.speed, memory.gain.ceiling
    cycle, margin = forecast.cycle, forecast.margin

    def histogram(of: Surprises) -> Scores:
        return Scores(_short(each / of.unit for each in of.weights), of.total / of.unit, of.age)

    return Experience(
        time=now if memory.time is None else memory.time,
        learned=memory.learned,
        speed_evidence=study.evidence,
        speed_spread=study.spread,
        speed_at_least=study.at_least,
        means=Scores(_short(forecast.means), age=forecast.age),
        near_errors=Scores(_short(forecast.near.errors), age=forecast.near.checks.age),
        far_errors=Scores(_short(forecast.far.errors), age=forecast.far.checks.age),
        minutes=Scores(_short(cycle.bins), cycle.events, cycle.filled),
        minutes_seen=cycle.closed,
        period=cycle.period,
        error=margin.error,
        error_age=margin.checks.age,
        peak=margin.peak,
        surprises=histogram(margin.plain),
        cycle_surprises=histogram(margin.cyclic),
        mean_bounds=(margin.mean_plain_bound, margin.mean_cyclic_bound),
        events=margin.events,
        late_events=margin.late_events,
        no_gain=NoGain(**ceiling.trial._asdict(), measured=ceiling.measured, until=ceiling.until)
        if ceiling
        else None,
        retry_after=memory.gain.retry_after,
    )


def memory_from(kept: Experience, now: float) -> Memory:
    """A series of another length is from other rules, and starts again."""
    gap = max(now - kept.time, 0.0)
    means = kept.means if len(kept.means.values) == len(MEANS) else Scores(Forecast().means)

    def contest(scores: Scores) -> Contest:
        fits = len(scores.values) == len(Contest().errors)
        return Contest(Checks(age=scores.age), scores.values) if fits else Contest()

    def histogram(scores: Scores) -> Surprises:
        return (
            Surprises(scores.values, scores.total, scores.age) if len(scores.values) == BINS else Surprises()
        )

    minutes = kept.minutes
    cycle = Cycle(
        minutes.values,
        minutes.age,
        minutes.total,
        kept.minutes_seen,
        kept.period * (kept.period <= len(minutes.values)),
    )
    margin = Margin(
        checks=Checks(age=kept.error_age),
        error=kept.error,
        peak=kept.peak,
        plain=histogram(kept.surprises),
        cyclic=histogram(kept.cycle_surprises),
        mean_plain_bound=kept.mean_bounds[0],
        mean_cyclic_bound=kept.mean_bounds[1],
        events=kept.events,
        late_events=kept.late_events,
    )
    forecast = Forecast(
        age=means.age if gap < RATES_LAST else 0.0,
        means=means.values,
        cycle=cycle.observe(means.values[1], gap) if means.age else cycle,  # filling the gap keeps its phase
        near=contest(kept.near_errors),
        far=contest(kept.far_errors),
        margin=margin,
    )
    ceiling = None
    if tried := kept.no_gain:
        trial = Trial(tried.before, tried.throughput, tried.after, tried.expected)
        ceiling = Ceiling(trial, tried.measured, tried.until)
    speed = SpeedStudy(evidence=kept.speed_evidence, spread=kept.speed_spread, at_least=kept.speed_at_least)
    return Memory(
        learned=kept.learned,
        study=Study(speed=speed),
        forecast=forecast,
        gain=Gain(None, ceiling, kept.retry_after),
    )


def _short(values: Iterable[float]) -> Series:
    return tuple(float(f"{max(each, 0.0):.4g}") for each in values)

"""How good the forecast would have been on past runs, from only what was known at the time."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from statistics import fmean

from pydantic import TypeAdapter

from analytics.forecast.estimate import Simulator
from analytics.milestones.card import Card
from analytics.milestones.loading import load_situation
from analytics.milestones.situation import Situation
from analytics.milestones.upstream import forecast_of
from analytics.models import StoredTrial
from monitor.analysis.summary import PastRun
from monitor.documents.states import COMPLETED
from monitor.lib.wording import count, duration
from monitor.models import Run
from monitor.store.history import past_runs
from monitor.store.read import StoredRun

POINTS = (0, 25, 50, 75)  # percent of a run's duration
RUNS_ON_A_CARD = 10


@dataclass(frozen=True, slots=True)
class Trial:
    """Errors are seconds: the estimate less the real finish."""

    milestone: str
    at_percent: int
    error: float
    band_held: bool
    usual_finish_error: float
    longest_chain_error: float


@dataclass(frozen=True, slots=True)
class Score:
    """Errors are the mean of the absolute ones."""

    milestone: str
    at_percent: int
    runs: int
    error: float
    bias: float
    band_held: float  # the share of runs that ended in the band
    usual_finish_error: float
    longest_chain_error: float


TRIALS = TypeAdapter(list[Trial])


def runs_to_try(scenario_id: int, most: int) -> list[PastRun]:
    return past_runs(Run.objects.filter(scenario_id=scenario_id, state="finished", duration__gt=0), most)


def trials_at(stored: StoredRun, percent: int, simulator: Simulator) -> list[Trial]:
    """Of the milestones that lay ahead at that point, if there was history to forecast from."""
    whole = stored.snapshot()
    it = load_situation(stored, whole.moment(whole.duration * percent / 100))
    if (found := forecast_of(it, simulator)[0]) is None:
        return []
    ends = {name: task.attempts[-1].end for name, task in whole.tasks.items() if task.attempts}
    chains, trials = _longest_chains(it), []
    for milestone in it.milestones:
        targets = it.targets(milestone)
        ahead = [name for name in targets if it.run.tasks[name].state not in COMPLETED]
        real = max((end for name in ahead if (end := ends.get(name)) is not None), default=None)
        usual = it.past.usual_finish([it.past.column[name] for name in targets])
        if real is not None and usual is not None and all(name in found.number for name in ahead):
            estimate, chain = found.of(ahead), max(chains[name] for name in ahead)
            held = estimate.band[0] <= real <= estimate.band[1]
            errors = max(usual, it.run.duration) - real, chain - real
            trials.append(Trial(milestone["name"], percent, estimate.median - real, held, *errors))
    return trials


def scores(trials: Iterable[Trial]) -> list[Score]:
    groups = defaultdict(list)
    for trial in trials:
        groups[trial.milestone, trial.at_percent].append(trial)
    return [
        Score(
            milestone,
            percent,
            runs=len(its),
            error=fmean(abs(it.error) for it in its),
            bias=fmean(it.error for it in its),
            band_held=fmean(it.band_held for it in its),
            usual_finish_error=fmean(abs(it.usual_finish_error) for it in its),
            longest_chain_error=fmean(abs(it.longest_chain_error) for it in its),
        )
        for (milestone, percent), its in sorted(groups.items())
    ]


def track_records(run: Run, now: datetime, cards: list[Card]) -> dict[str, str]:
    """A line for each card, from the stored trials at the point that is nearest to the run's own."""
    tried = StoredTrial.objects.filter(scenario_id=run.scenario_id, finished_at__lte=now).exclude(
        run_id=run.id
    )
    latest = tried.order_by("-finished_at", "at_percent").values_list("trials", flat=True)
    found = scores(
        it for trials in latest[: RUNS_ON_A_CARD * len(POINTS)] for it in TRIALS.validate_python(trials)
    )
    lines = {}
    for card in cards:
        stage = 50 if card.reached else 100 * card.actual_progress
        if own := [score for score in found if score.milestone == card.name and card.earliest]:
            lines[card.name] = _line(min(own, key=lambda score: abs(score.at_percent - stage)))
    return lines


def _line(score: Score) -> str:
    return (
        f"Backtest: {score.at_percent}% into {count(score.runs, 'past run')}, this forecast erred by"
        f" {duration(score.error)}, the usual finish by {duration(score.usual_finish_error)} and the longest"
        f" chain by {duration(score.longest_chain_error)}. Its band held in {score.band_held:.0%}."
    )


def _longest_chains(it: Situation) -> dict[str, float]:
    """When each task ends if all take their typical time and nothing waits for anything but its parents."""
    now, ends = it.run.duration, dict[str, float]()
    for (name, task), typical in zip(it.run.tasks.items(), it.past.typical.tolist(), strict=True):
        last = task.attempts[-1] if task.attempts else None
        if task.state in COMPLETED:
            ends[name] = now
        elif last and last.running and last.start is not None:
            ends[name] = max(last.start + typical, now)
        else:
            ends[name] = max((ends[parent] for parent in task.parents), default=now) + typical
    return ends

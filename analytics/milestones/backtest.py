"""How good the forecast would have been on past runs, from only what was known at the time."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import groupby
from statistics import fmean

from django.db.models import QuerySet
from pydantic import TypeAdapter

from analytics.forecast.calibration import REMEMBERED_RUNS, Calibration, Opinion, Verdict
from analytics.forecast.estimate import Forecast, Simulator
from analytics.milestones.card import Card
from analytics.milestones.loading import load_situation
from analytics.milestones.opinions import opinion_of
from analytics.milestones.situation import Situation
from analytics.milestones.upstream import forecast_of
from analytics.models import StoredTrial
from monitor.analysis.snapshot import Snapshot
from monitor.analysis.summary import PastRun
from monitor.documents.states import COMPLETED
from monitor.lib.cache import cached
from monitor.lib.composed import composed_once
from monitor.lib.wording import count, duration
from monitor.models import Run
from monitor.store.history import past_runs
from monitor.store.read import StoredRun

POINTS = (0, 25, 50, 75)  # percent of a run's duration
RUNS_ON_A_CARD, FEWEST_ON_A_CARD = 10, 5
CACHED_SECONDS = 600
SHAPE = "guesses"  # begins the basis of a stored trial; one of an earlier release is made again


@dataclass(frozen=True, slots=True)
class Trial:
    """What was known of a milestone at one point of a past run, and when it was really reached."""

    milestone: str
    at_percent: int
    opinion: Opinion
    real: float
    waits_for_others: bool = False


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
Judged = list[tuple[Trial, Verdict]]


@dataclass
class TrackRecord:
    """A scenario's trials so far, each with what would have been said then."""

    calibrations: defaultdict[str, Calibration] = field(default_factory=lambda: defaultdict(Calibration))
    runs: list[Judged] = field(default_factory=list)

    def add(self, trials: Sequence[Trial]) -> None:
        """Those of the next run."""
        judged = [
            (it, Verdict(it.opinion.guesses.simulated, it.opinion.earliest, it.opinion.latest))
            for it in trials
            if it.waits_for_others
        ]
        for name in {it.milestone for it in trials}:
            own = [it for it in trials if it.milestone == name and not it.waits_for_others]
            judged += zip(
                own, self.calibrations[name].learn([(it.opinion, it.real) for it in own]), strict=True
            )
        self.runs.append(judged)

    def calibration(self, milestone: str) -> Calibration:
        return self.calibrations.get(milestone) or Calibration()

    def scores(self, runs: int) -> list[Score]:
        return scores(pair for judged in self.runs[-runs:] for pair in judged)


def runs_to_try(scenario_id: int, most: int) -> list[PastRun]:
    finished = Run.objects.filter(scenario_id=scenario_id, state="finished", duration__gt=0)
    return past_runs(finished.exclude(run_type="backfill"), most) or past_runs(finished, most)


def trials_at(stored: StoredRun, percent: int, simulator: Simulator) -> list[Trial]:
    """Of the milestones that lay ahead at that point, if there was history to forecast from."""
    whole = stored.snapshot()
    it = load_situation(stored, whole.moment(whole.duration * percent / 100))
    if (found := forecast_of(it, simulator)[0]) is None:
        return []
    return [
        Trial(name, percent, opinion_of(it, found, targets), real, found.replayed is None)
        for name, targets, real in lying_ahead(it, found, whole)
    ]


def lying_ahead(it: Situation, found: Forecast, whole: Snapshot) -> list[tuple[str, list[str], float]]:
    """Each milestone that can be estimated, with its targets and its real finish."""
    ends, listed = {name: task.attempts[-1].end for name, task in whole.tasks.items() if task.attempts}, []
    for milestone in it.milestones:
        targets = it.targets(milestone)
        ahead = [name for name in targets if it.run.tasks[name].state not in COMPLETED]
        real = max((end for name in ahead if (end := ends.get(name)) is not None), default=None)
        usual = it.past.usual_finish([it.past.column[name] for name in targets])
        if real is not None and usual is not None and all(name in found.number for name in ahead):
            listed.append((milestone["name"], targets, real))
    return listed


def scores(judged: Iterable[tuple[Trial, Verdict]]) -> list[Score]:
    groups = defaultdict[tuple[str, int], Judged](list)
    for trial, verdict in judged:
        groups[trial.milestone, trial.at_percent].append((trial, verdict))
    return [
        Score(
            milestone,
            percent,
            runs=len(its),
            error=fmean(abs(said.finish - it.real) for it, said in its),
            bias=fmean(said.finish - it.real for it, said in its),
            band_held=fmean(said.earliest <= it.real <= said.latest for it, said in its),
            usual_finish_error=fmean(abs(it.opinion.guesses.usual_finish - it.real) for it, _ in its),
            longest_chain_error=fmean(abs(it.opinion.guesses.longest_chain - it.real) for it, _ in its),
        )
        for (milestone, percent), its in sorted(groups.items())
    ]


def track_record(run: Run, now: datetime) -> TrackRecord:
    """From the trials that the forecaster has stored of the runs that had ended by then."""
    ids = tuple(it for (it,) in _latest_trials(run.scenario_id, run.id or 0, now))

    def read() -> TrackRecord:
        record, rows = TrackRecord(), StoredTrial.objects.filter(id__in=ids).order_by("finished_at", "run_id")
        for _, its in groupby(rows.values_list("run_id", "trials"), key=lambda row: row[0]):
            record.add([it for _, trials in its for it in TRIALS.validate_python(trials)])
        return record

    return cached(("track record", ids), read, CACHED_SECONDS, lambda _: len(ids)) if ids else TrackRecord()


@composed_once
def _latest_trials(scenario_id: int, but_of_run: int, now: datetime) -> QuerySet[StoredTrial, tuple[int]]:
    tried = StoredTrial.objects.filter(scenario_id=scenario_id, finished_at__lte=now, basis__startswith=SHAPE)
    latest = tried.exclude(run_id=but_of_run).order_by("-finished_at", "id")
    return latest.values_list("id")[: REMEMBERED_RUNS * len(POINTS)]


def backtest_line(found: list[Score], card: Card) -> str | None:
    """At the point that is nearest to the run's own."""
    stage = 50 if card.reached else 100 * card.actual_progress
    own = [it for it in found if it.milestone == card.name and card.earliest and it.runs >= FEWEST_ON_A_CARD]
    return _line(min(own, key=lambda score: abs(score.at_percent - stage))) if own else None


def _line(score: Score) -> str:
    return (
        f"Backtest: {score.at_percent}% into {count(score.runs, 'past run')}, this forecast erred by"
        f" {duration(score.error)}, the usual finish by {duration(score.usual_finish_error)} and the longest"
        f" chain by {duration(score.longest_chain_error)}. Its band held in {score.band_held:.0%}."
    )

"""All that is said of one run: the same for the run page, the API and the command line."""

import time
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import cached_property
from math import inf

from django.utils import timezone

from analytics.advice.report import Advice
from analytics.deliveries.record import take_in
from analytics.deliveries.successes import Successes
from analytics.explaining.across_runs import Across, across_runs, tasks_on
from analytics.explaining.diagnosis import Linked, diagnose
from analytics.explaining.findings import Finding, findings
from analytics.history.overload import LoadCurve
from analytics.links.chain import Chain
from analytics.links.expecting import linked_runs
from analytics.links.full_path import FullPath, full_path
from analytics.links.usual import usual_chains, usual_times
from analytics.models import Delivery
from analytics.runs.reference import load_curve_up_to
from monitor.analysis.critical import CriticalPath, critical_path
from monitor.analysis.figures import Figures, figures
from monitor.analysis.path import PathEnd
from monitor.analysis.precedence import Precedence
from monitor.analysis.prediction import Prediction, continued, predicted_path
from monitor.analysis.scheduling import Scheduling
from monitor.analysis.snapshot import Snapshot
from monitor.analysis.summary import Summary
from monitor.dispatch.waits import obstructions
from monitor.documents.states import ACTIVE_RUN_STATES
from monitor.documents.validation import YEARS
from monitor.lib.refusals import Refusal, quote
from monitor.lib.wording import Sentence
from monitor.models import Run
from monitor.sources.traits import traits_of
from monitor.store.history import summary_so_far
from monitor.store.lookup import find_task
from monitor.store.read import StoredRun, cached_run
from monitor.store.versions import cached_result, last_result

CACHED_WHILE_ACTIVE = 1  # seconds


@dataclass(frozen=True)
class Explanation:
    stored: StoredRun
    run: Snapshot
    at: datetime | None
    target: str | None  # None for the run as a whole
    figures: Figures
    scheduling: Scheduling
    path: CriticalPath | None
    path_note: Sentence
    diagnosis: list[Sentence]
    guidance: Sentence | None
    findings: list[Finding]
    load: LoadCurve
    future: Precedence | None = None  # the run continued to its end, as predicted
    advice: Advice | None = None  # that the diagnosis ends with
    chain: Chain | None = None
    full_path: FullPath | None = None  # None for a run without links, whose own path is the full one
    across: Across | None = None
    made_at: float = field(default_factory=time.monotonic)

    @property
    def age(self) -> float:
        return time.monotonic() - self.made_at

    @cached_property
    def summary(self) -> Summary:
        return summary_so_far(self.stored, self.scheduling)

    @property
    def average(self) -> float:
        return self.figures.processing_time / self.run.duration if self.run.duration else 0


def explain(
    stored: StoredRun, task: str | None = None, at: str | None = None, missed: Delivery | None = None
) -> Explanation:
    """With `missed`, the diagnosis is of the way to that delivery."""
    moment = moment_of(at) if at else None
    if moment and stored.row.state in ACTIVE_RUN_STATES and moment > timezone.now() + timedelta(minutes=1):
        raise Refusal(f"at: {quote(at)} lies in the future, and the run is still running")
    chain = linked_runs(stored, moment)
    run = chain.root.run if chain else stored.snapshot(moment)
    target = find_task(run, task) if task else None
    scheduling = chain.root.scheduling if chain else Scheduling(Precedence(run))
    counted = figures(run)
    whole = critical_path(scheduling)
    path = critical_path(scheduling, target) if target else whole
    load = load_curve_up_to(stored.row, list(stored.named_ids.values()), moment)
    found = findings(scheduling, load)
    overloaded = any(it.kind == "overload" for it in found)
    full = _full_path(chain, None)
    late = missed or (_most_missed(stored.row, run) if chain else None)
    aim = _last_target(run, late)
    to_aim = _full_path(chain, aim) if aim else full
    if not (missed or (to_aim and to_aim.crosses)):
        late, to_aim = None, full
    usual = usual_times(tasks_on(to_aim)) if to_aim and to_aim.crosses else {}
    length = usual_chains(stored.row, moment).length if usual and run.active else 0
    across = across_runs(chain, to_aim, usual, length) if chain else None
    diagnosis = diagnose(
        scheduling,
        critical_path(scheduling, aim) if missed and aim else whole,
        counted,
        traits_of(stored.row),
        stored.row.stale and not moment,
        load.best if overloaded else None,
        [] if moment else obstructions(stored),
        Linked(across, to_aim, -(late.margin or 0) if late and late.reached_at else 0) if across else None,
    )
    return Explanation(
        stored=stored,
        run=run,
        at=moment,
        target=target,
        figures=counted,
        scheduling=scheduling,
        path=None if isinstance(path, PathEnd) else path,
        path_note=path.note,
        diagnosis=diagnosis.sentences,
        guidance=diagnosis.guidance,
        findings=found,
        load=load,
        chain=chain,
        full_path=_full_path(chain, target) if target else full,
        across=across,
    )


def _full_path(chain: Chain | None, target: str | None, now: float = inf) -> FullPath | None:
    path = full_path(chain, target, now) if chain else None
    return path if isinstance(path, FullPath) else None


def _most_missed(row: Run, run: Snapshot) -> Delivery | None:
    if run.details["state"] != "finished":
        return None
    take_in(row)
    missed = Delivery.objects.filter(run_id=row.id, missed=True).exclude(reached_at=None).defer("card")
    return min(missed, key=lambda it: it.margin or 0, default=None)


def _last_target(run: Snapshot, delivery: Delivery | None) -> str | None:
    if not (delivery and delivery.reached_at):
        return None
    successes = Successes(run)
    timed = (it for it in successes.tasks_of(delivery.tasks) if run.tasks[it].attempts)
    return max(timed, key=lambda it: successes.of([it]) or 0, default=None)


def cached_explanation(row: Run, task: str | None = None, at: str | None = None) -> Explanation:
    key = "explanation", task, at and moment_of(at)
    return cached_result(row, key, lambda: explain(cached_run(row), task, at), 3, CACHED_WHILE_ACTIVE)


def last_explanation(row: Run) -> Explanation | None:
    """It may be of an earlier version."""
    last = last_result(row, ("explanation", None, None))
    return last.value if last else None


def is_last_fresh(row: Run) -> bool:
    """Nothing but the clock has changed since the last explanation."""
    last = last_result(row, ("explanation", None, None))
    return last is not None and last.version.is_fresh(row)


def looking_ahead(explanation: Explanation, prediction: Prediction | None) -> Explanation:
    """With the path of an unfinished target continued into the future."""
    if prediction is None or not explanation.run.active:
        return explanation
    future, chain = Precedence(continued(explanation.run, prediction)), explanation.chain
    path = predicted_path(future, explanation.run, explanation.target)
    full = (
        _full_path(chain.continued(prediction), explanation.target, explanation.run.duration)
        if chain and path
        else None
    )
    return replace(
        explanation,
        future=future,
        full_path=full or explanation.full_path,
        path=path or explanation.path,
        path_note=path.note if path else explanation.path_note,
    )


def moment_of(text: str, parameter: str = "at") -> datetime:
    # In a URL, the + of an offset arrives as a space unless it was encoded.
    for spelling in (text.strip(), "+".join(text.rsplit(" ", 1))):
        try:
            moment = datetime.fromisoformat(spelling)
        except ValueError:
            continue
        if moment.year in YEARS:
            return moment if moment.tzinfo else timezone.make_aware(moment)
    raise Refusal(f"{parameter}: {quote(text)} should be a time such as 2026-03-14T05:40:00Z")

"""Loads a run's situation: as it stands, as it stood at a moment, or for a run that has yet to appear."""

from dataclasses import replace
from datetime import datetime
from statistics import median

import numpy as np
from django.db.models import QuerySet
from django.utils import timezone

from analytics.deliveries.record import take_in
from analytics.forecast.past import Past, awakened
from analytics.links.expecting import linked_runs
from analytics.links.needs import blocked_from_outside
from analytics.milestones.situation import Situation
from analytics.milestones.usual import as_unfinished, with_usual_tasks
from analytics.models import CountedRun, ExpectedRun
from analytics.runs.reference import Reference, day_of, load_reference, longer_durations
from monitor.analysis.precedence import Precedence
from monitor.analysis.scheduling import Scheduling
from monitor.analysis.summary import PastRun, aligned
from monitor.dispatch.waits import obstructions
from monitor.documents.schedules import EARLY
from monitor.lib.cache import once_a_round
from monitor.lib.composed import composed_once
from monitor.models import Expectation, Run
from monitor.sources.traits import traits_of
from monitor.store.expectations import milestones_of
from monitor.store.history import activity_of, summary_so_far
from monitor.store.read import StoredRun

RECENT_RUNS, MOST_OVERDUE = 5, 5


def load_situation(
    stored: StoredRun, at: datetime | None = None, absent: ExpectedRun | None = None
) -> Situation:
    """With `at`, it holds nothing that happened later. `absent` is the run that `stored` stands for."""
    row, expected = stored.row, absent
    if absent is None:
        once_a_round(("taken in", row.id, row.revision), lambda: take_in(row))
        counted = next(iter(_counted(row.id)), None)
        expected = counted.expected if counted else None
        if counted and row.end_inferred and row.state == "finished" and counted.is_going(timezone.now()):
            stored = as_unfinished(stored)
    deliveries = list(expected.deliveries.defer("card").order_by("id")) if expected else []
    stored = with_usual_tasks(stored, at)
    in_the_way = [] if at else obstructions(stored)
    stopped = {name for it in in_the_way if it.needs_a_person for name in it.tasks}
    stored = replace(stored, stuck=stored.stuck | stopped)
    chain = linked_runs(stored, at) if at or stored.row.state != "finished" else None
    run = chain.root.run if chain else stored.snapshot(at)
    blockers = blocked_from_outside(chain) if chain else {}
    run = replace(run, stuck={*run.stuck, *blockers}) if blockers else run
    expectation = next(iter(_expectations(row.scenario_id)), None)
    scheduling = Scheduling(Precedence(run))
    named_ids = [stored.named_ids[name] for name in run.tasks]
    past, reference = load_past(stored, scheduling, at)
    declared = {it["name"]: it for it in milestones_of(row, expectation)}
    declared |= {it.milestone: {"name": it.milestone, "tasks": it.tasks} for it in deliveries}
    is_planned = expected and row.run_type != "backfill"
    planned = expected.planned_at if expected and is_planned else _planned(row, reference) or run.origin
    return Situation(
        scheduling,
        today=aligned([summary_so_far(stored, scheduling).timings], np.array(named_ids))[0],
        past=past,
        now=at or max(timezone.now(), run.moment(run.duration)),
        planned_at=planned,
        declared=list(declared.values()),
        deliveries={it.milestone: (it.id, it.deadline) for it in deliveries},
        task_ids=stored.task_ids,
        dispatched=row.dispatched,
        order=traits_of(row).order,
        stale=row.stale and at is None,
        obstructions=in_the_way,
        silent_for=0 if at or row.dispatched else (timezone.now() - row.heard_at).total_seconds(),
        chain=chain,
        blockers=blockers,
    )


@composed_once
def _counted(run_id: int) -> QuerySet[CountedRun]:
    return CountedRun.objects.filter(run_id=run_id).select_related("expected")


@composed_once
def _expectations(scenario_id: int) -> QuerySet[Expectation]:
    return Expectation.objects.filter(scenario_id=scenario_id)


def load_past(stored: StoredRun, scheduling: Scheduling, at: datetime | None) -> tuple[Past, Reference]:
    run = scheduling.run
    reference = load_reference(stored.row, day_of(stored, run), at)
    past = _past(scheduling, reference)
    longer = {
        past.column[name]: longer_durations(stored.row, stored.named_ids[name], seconds, at)
        for seconds, name in past.overdue(run)[:MOST_OVERDUE]
    }
    return replace(past, longer=longer), reference


def _planned(row: Run, reference: Reference) -> datetime | None:
    """Of a run that counts for no scheduled time. Once the usual time has had its run, this is another."""
    usual = reference.planned_start(row)
    is_another = usual and reference.starts and abs(reference.starts[-1] - usual) <= EARLY
    return row.planned_at or (None if is_another else usual)


def _past(scheduling: Scheduling, reference: Reference) -> Past:
    ids = [run.id for run in reference.runs[-RECENT_RUNS:]]
    by_run = once_a_round(("activity", *ids), lambda: activity_of(ids))
    todays = {(*it.part, it.value) for it in scheduling.limits if it.lever == "limit" and not it.inferred}

    def had_todays_limits(run: PastRun) -> bool:
        theirs = set(map(tuple, by_run[run.id].limits)) if run.id in by_run else {()}
        return todays <= theirs and all(it[:1] == ("run",) for it in theirs - todays)

    recent = list(by_run.values())
    limits = [value for summary in recent for scope, _, value in summary.limits if scope == "run"]
    return Past(
        list(scheduling.run.tasks),
        reference.timings,
        handover=median([summary.handover for summary in recent] or [0]),
        limit=float(np.median(limits).round()) if 2 * len(limits) > len(recent) else None,
        under_todays_limits=[row for row, run in enumerate(reference.runs) if had_todays_limits(run)],
        awakened=awakened(scheduling.run, reference.timings),
    )

"""Loads a run's situation: as it stands, as it stood at a moment, or for a run that has yet to appear."""

from copy import copy
from dataclasses import replace
from datetime import datetime
from statistics import median

import numpy as np
from django.utils import timezone

from analytics.forecast.past import Past
from analytics.milestones.situation import Situation
from analytics.milestones.usual import with_usual_tasks
from analytics.runs.reference import Reference, load_reference
from monitor.analysis.precedence import Precedence
from monitor.analysis.scheduling import Scheduling
from monitor.analysis.summary import PastRun, aligned
from monitor.dispatch.waits import obstructions
from monitor.documents.defaults import BEFORE_ALL, default_date
from monitor.documents.rewind import rewound
from monitor.documents.schedules import EARLY
from monitor.models import Expectation
from monitor.sources.registry import traits_of
from monitor.store.expectations import milestones_of, schedule_of, zone_of
from monitor.store.history import activity_of, summary_so_far
from monitor.store.read import StoredRun

RECENT_RUNS = 5


def load_situation(
    stored: StoredRun, at: datetime | None = None, todays_milestones: bool = False
) -> Situation:
    """With `at`, it holds nothing that happened later."""
    row, stored = stored.row, with_usual_tasks(stored, at)
    in_the_way = [] if at else obstructions(stored)
    stopped = {name for it in in_the_way if it.needs_a_person for name in it.tasks}
    stored = replace(stored, stuck=stored.stuck | stopped)
    expectation = Expectation.objects.filter(scenario_id=row.scenario_id).first()
    scheduling = Scheduling(Precedence(stored.snapshot(at)))
    run, zone = scheduling.run, zone_of(row, expectation)
    named_ids = [stored.named_ids[name] for name in run.tasks]
    reference = replace(load_reference(row, named_ids, at), zone=zone)
    start, schedule = row.started_at or run.origin, schedule_of(row, expectation)
    previous = reference.starts[-1] if reference.starts else None
    usual = reference.planned_start(row)
    if usual and previous and abs(previous - usual) <= EARLY:
        usual = None  # that time has had its run, and this is another
    planned = row.planned_at or (schedule.tick_of(start, previous) if schedule else usual) or start
    return Situation(
        scheduling,
        today=aligned([summary_so_far(stored, scheduling).timings], np.array(named_ids))[0],
        past=_past(scheduling, reference),
        now=at or max(timezone.now(), run.moment(run.duration)),
        planned_at=planned,
        zone=zone,
        declared=milestones_of(row, expectation, todays_milestones),
        task_ids=stored.task_ids,
        dispatched=row.dispatched,
        order=traits_of(row).order,
        stale=row.stale and at is None,
        obstructions=in_the_way,
        silent_for=0 if at or row.dispatched else (timezone.now() - row.heard_at).total_seconds(),
    )


def expected_run(latest: StoredRun, planned_at: datetime) -> StoredRun:
    """A run like the scenario's latest, in which nothing has happened."""
    document = rewound(latest.document, BEFORE_ALL)
    document["planned_at"] = planned_at
    row = copy(latest.row)
    row.id, row.state, row.started_at, row.finished_at, row.stale_at = 0, "waiting", None, None, None
    row.planned_at, row.listed_at, row.date = planned_at, timezone.now(), default_date(document)
    return StoredRun(row, document, {}, latest.named_ids, set())


def _past(scheduling: Scheduling, reference: Reference) -> Past:
    by_run = activity_of([run.id for run in reference.runs[-RECENT_RUNS:]])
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
    )

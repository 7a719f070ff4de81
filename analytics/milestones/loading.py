"""Loads a run's situation: as it stands, as it stood at a moment, or for a run that has yet to appear."""

from copy import copy
from dataclasses import replace
from datetime import datetime
from functools import reduce
from statistics import median

import numpy as np
from django.utils import timezone

from analytics.forecast.past import Past
from analytics.milestones.situation import Situation
from analytics.reference import Reference, comparable_runs, load_reference
from monitor.analysis.precedence import Precedence
from monitor.analysis.scheduling import Scheduling
from monitor.analysis.summary import PastRun, aligned
from monitor.dispatch.holdups import obstructions
from monitor.documents.defaults import BEFORE_ALL, default_date
from monitor.documents.rewind import rewound
from monitor.documents.schema import RunDocument, TaskDocument
from monitor.expectations import milestones_of, schedule_of, zone_of
from monitor.models import Expectation, Task
from monitor.schedules import EARLY
from monitor.states import ACTIVE_RUN_STATES
from monitor.store.history import activity_of, summary_so_far, timings_of
from monitor.store.read import StoredRun

RECENT_RUNS = 5


def load_situation(
    stored: StoredRun, at: datetime | None = None, todays_milestones: bool = False
) -> Situation:
    """With `at`, it holds nothing that happened later."""
    row, stored = stored.row, _with_usual_tasks(stored, at)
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


def _with_usual_tasks(stored: StoredRun, at: datetime | None) -> StoredRun:
    """Some sources list a task only once it has started. One that lists a waiting task lists them all."""
    row = stored.row
    if (
        row.state not in ACTIVE_RUN_STATES
        or row.dispatched
        or (row.dependencies_known and "waiting" in row.task_states)
    ):
        return stored
    if not (recent := [run.id for run in comparable_runs(row, at)[-3:]]):
        return stored
    usual = set(reduce(np.intersect1d, [it["task"] for it in timings_of(recent)]).tolist())
    absent = Task.objects.filter(run_id=recent[-1], named_task_id__in=usual - set(stored.named_ids.values()))
    missing = list(absent.select_related("named_task").order_by("position"))
    named_ids = stored.named_ids | {it.named_task.name: it.named_task_id for it in missing}
    name_of = {named_id: name for name, named_id in named_ids.items()}
    tasks: list[TaskDocument] = [
        {
            "name": it.named_task.name,
            "label": str(it),
            "state": "waiting",
            "attempts": [],
            "after": [
                name_of[parent] for parent in it.parents if parent in name_of and row.dependencies_known
            ],
            "group": it.group or "",
            "connection": it.connection or "",
            "weight": it.weight,
        }
        for it in missing
    ]
    document: RunDocument = {**stored.document, "tasks": [*stored.document["tasks"], *tasks]}
    return replace(stored, document=document, named_ids=named_ids)

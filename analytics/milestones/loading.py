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
from monitor.analysis.summary import aligned
from monitor.documents.defaults import BEFORE_ALL, default_date
from monitor.documents.rewind import rewound
from monitor.documents.schema import RunDocument, TaskDocument
from monitor.expectations import milestones_of, schedule_of, zone_of
from monitor.models import Expectation, NamedTask
from monitor.states import ACTIVE_RUN_STATES
from monitor.store.history import activity_of, summary_so_far, timings_of
from monitor.store.read import StoredRun

RECENT_RUNS = 5


def load_situation(
    stored: StoredRun, at: datetime | None = None, todays_milestones: bool = False
) -> Situation:
    """With `at`, it holds nothing that happened later."""
    row, stored = stored.row, _with_usual_tasks(stored, at)
    expectation = Expectation.objects.filter(scenario_id=row.scenario_id).first()
    scheduling = Scheduling(Precedence(stored.snapshot(at)))
    run, zone = scheduling.run, zone_of(row, expectation)
    named_ids = [stored.named_ids[name] for name in run.tasks]
    reference = replace(load_reference(row, named_ids, at), zone=zone)
    start, schedule = row.started_at or run.origin, schedule_of(row, expectation)
    planned = (
        row.planned_at or (schedule and schedule.tick_of(start)) or reference.planned_start(row) or start
    )
    return Situation(
        scheduling,
        today=aligned([summary_so_far(stored, scheduling).timings], np.array(named_ids))[0],
        past=_past(list(run.tasks), reference),
        now=at or max(timezone.now(), run.moment(run.duration)),
        planned_at=planned,
        zone=zone,
        declared=milestones_of(row, expectation, todays_milestones),
        task_ids=stored.task_ids,
        dispatched=row.dispatched,
        stale=row.stale and at is None,
    )


def expected_run(latest: StoredRun, planned_at: datetime) -> StoredRun:
    """A run like the scenario's latest, in which nothing has happened."""
    document = rewound(latest.document, BEFORE_ALL)
    document["planned_at"] = planned_at
    row = copy(latest.row)
    row.id, row.state, row.started_at, row.finished_at, row.stale_at = 0, "waiting", None, None, None
    row.planned_at, row.listed_at, row.date = planned_at, timezone.now(), default_date(document)
    return StoredRun(row, document, {}, latest.named_ids, set())


def _past(names: list[str], reference: Reference) -> Past:
    recent = list(activity_of([run.id for run in reference.runs[-RECENT_RUNS:]]).values())
    limits = [value for summary in recent for scope, _, value in summary.limits if scope == "run"]
    return Past(
        names,
        reference.timings,
        handover=median([summary.handover for summary in recent] or [0]),
        limit=float(np.median(limits).round()) if 2 * len(limits) > len(recent) else None,
    )


def _with_usual_tasks(stored: StoredRun, at: datetime | None) -> StoredRun:
    """A source that knows no dependencies often lists a task only once it has started."""
    if stored.row.dependencies_known or stored.row.state not in ACTIVE_RUN_STATES:
        return stored
    recent = timings_of([run.id for run in comparable_runs(stored.row, at)[-3:]])
    usual = set(reduce(np.intersect1d, [it["task"] for it in recent]).tolist()) if recent else set()
    missing = list(NamedTask.objects.filter(id__in=usual - set(stored.named_ids.values())).order_by("name"))
    tasks: list[TaskDocument] = [
        {"name": it.name, "label": str(it), "state": "waiting", "after": [], "attempts": []} for it in missing
    ]
    document: RunDocument = {**stored.document, "tasks": [*stored.document["tasks"], *tasks]}
    return replace(stored, document=document, named_ids=stored.named_ids | {it.name: it.id for it in missing})

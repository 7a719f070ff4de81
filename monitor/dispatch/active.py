"""What the dispatcher knows of the runs that are running, and how it asks the database about them."""

import datetime as dt
from collections import defaultdict
from collections.abc import Collection, Iterable
from itertools import takewhile
from typing import Any, NamedTuple, cast

from django.db.models import Q
from django.utils import timezone

from monitor.dispatch import capacities
from monitor.dispatch.plans import Plan
from monitor.dispatch.queue import ActiveRun, Queue, TaskLane
from monitor.dispatch.schedules import SCHEDULE
from monitor.documents.limits import limits_of, set_limits
from monitor.documents.schema import LimitsDocument, RunDocument
from monitor.documents.states import ACTIVE_RUN_STATES
from monitor.lib.postgres import fetch_prepared
from monitor.models import Run, Task
from monitor.store.read import StoredRun
from monitor.store.write import revise

COLUMNS = """
task_id, workflow_step_id, name, attempts, ready_for_execution, date_part('epoch', next_retry_at - now())
"""
OF_RUNS = f"""
SELECT {COLUMNS} FROM get_step_readiness_status_batch(%s::bigint[])
WHERE ready_for_execution OR (next_retry_at IS NOT NULL AND current_state <> 'in_progress')
"""
OF_TASKS = f"""
SELECT {COLUMNS} FROM (
    SELECT run_id, array_agg(id) AS ids
    FROM unnest(%s::bigint[], %s::bigint[]) AS asked(run_id, id) GROUP BY run_id
) asked, get_step_readiness_status(run_id, ids)
"""
EARLIEST_OPEN = """
SELECT r.id, r.key, r.date, CASE WHEN r.initiator = %(schedule)s THEN r.planned_at END AS tick
FROM monitor_run r
WHERE r.scenario_id = %(scenario)s AND r.dispatched AND r.state IN ('waiting', 'running', 'error')
    AND (%(task)s::integer IS NULL OR EXISTS (
        SELECT FROM monitor_task WHERE run_id = r.id AND named_task_id = %(task)s::integer
            AND state IN ('waiting', 'held', 'running', 'error')
    ))
ORDER BY r.date, tick LIMIT 1
"""
REVISED_AT_ONCE = 100


class Verdict(NamedTuple):
    """The readiness function's."""

    run_id: int
    task_id: int
    name: str
    tries: int
    ready: bool
    backoff_left: float | None


def readiness_of_runs(run_ids: Collection[int]) -> list[Verdict]:
    return [Verdict(*row) for row in fetch_prepared(OF_RUNS, [list(run_ids)])] if run_ids else []


def readiness_of_tasks(tasks: Collection[tuple[int, int]]) -> list[Verdict]:
    columns = [[run_id for run_id, _ in tasks], [task_id for _, task_id in tasks]]
    return [Verdict(*row) for row in fetch_prepared(OF_TASKS, columns)] if tasks else []


def dispatched_run_ids() -> set[int]:
    return set(Run.objects.filter(dispatched=True, state__in=ACTIVE_RUN_STATES).values_list("id", flat=True))


class ActiveRuns:
    def __init__(self) -> None:
        self.by_id: dict[int, ActiveRun] = {}
        self._plans: dict[tuple[int, int], Plan] = {}
        self._limits: dict[tuple[int, int], LimitsDocument] = {}

    def reload(self, run_ids: Collection[int]) -> list[ActiveRun]:
        """Gives those that are still running, with what operators have changed in them."""
        rows = Run.objects.filter(id__in=run_ids, dispatched=True, state__in=ACTIVE_RUN_STATES)
        runs = []
        for row in rows.only("scenario_id", "version", "key", "date", "iteration", "planned_at", "initiator"):
            if row.id not in self.by_id:
                assert row.date
                assert row.planned_at
                plan = self._plan(row.scenario_id, int(str(row.version)))
                self.by_id[row.id] = ActiveRun(
                    row.id,
                    plan,
                    row.key,
                    row.date,
                    row.iteration or "",
                    row.planned_at,
                    row.initiator == SCHEDULE,
                )
            runs.append(self.by_id[row.id])
        unusual = defaultdict(list)
        tasks = Task.objects.filter(~Q(priority=0, weight=1), run_id__in=[run.id for run in runs])
        for run_id, *levers in tasks.values_list("run_id", "named_task__name", "priority", "weight"):
            unusual[run_id].append(levers)
        for run in runs:
            _take_levers(run, unusual[run.id])
        return runs

    def drop(self, run: ActiveRun) -> None:
        del self.by_id[run.id]
        run.plan.forget_history()

    def drop_unused_plans(self) -> None:
        used = {run.plan for run in self.by_id.values()}
        self._plans = {key: plan for key, plan in self._plans.items() if plan in used}

    def record_limits(self) -> None:
        """Each run that is running gets the present limits, and keeps the earlier ones with their time."""
        limits = {
            key: capacities.as_limits(capacities.applying_to(plan.scenario_id, plan.file))
            for key, plan in self._plans.items()
        }
        changed = [key for key, it in limits.items() if self._limits.get(key) != it]
        self._limits, now = limits, timezone.now()

        def update(stored: StoredRun) -> None:
            document = stored.document
            document["limit_changes"] = [
                *document.get("limit_changes", ()),
                {"at": now, "before": limits_of(document)},
            ]
            set_limits(document, limits[stored.row.scenario_id, int(document["version"])])

        for scenario_id, version in changed:
            runs = Run.objects.filter(
                scenario_id=scenario_id, version=str(version), dispatched=True, state__in=ACTIVE_RUN_STATES
            )
            outdated = [
                run_id
                for run_id, details in runs.values_list("id", "details")
                if limits_of(cast(RunDocument, details or {})) != limits[scenario_id, version]
            ]
            for first in range(0, len(outdated), REVISED_AT_ONCE):
                revise(outdated[first : first + REVISED_AT_ONCE], update)

    def _plan(self, scenario_id: int, version: int) -> Plan:
        if (scenario_id, version) not in self._plans:
            self._plans[scenario_id, version] = Plan(scenario_id, version)
        return self._plans[scenario_id, version]


def _take_levers(run: ActiveRun, unusual: Iterable[list[Any]]) -> None:
    stored = {name: (priority, weight) for name, priority, weight in unusual}
    declared = run.plan.unusual_levers
    differing = {
        name: stored.get(name, (0, 1))
        for name in stored.keys() | declared.keys()
        if stored.get(name) != declared.get(name)
    }
    run.priorities = run.plan.priorities({name: priority for name, (priority, _) in differing.items()})
    run.weights = {name: weight for name, (_, weight) in differing.items()}


class _Open(NamedTuple):
    id: int
    key: str
    date: dt.date
    tick: dt.datetime | None

    def is_before(self, run: ActiveRun) -> bool:
        """A schedule's runs of one day are in order too."""
        if self.date == run.date and self.tick and run.scheduled:
            return self.tick < run.planned_at
        return self.date < run.date


def check_earlier_dates(queue: Queue, scenario_ids: Collection[int], now: dt.datetime) -> None:
    """Lets the multiday tasks of these scenarios whose turn has come out of their backlog, and no others."""
    earliest: dict[tuple[int, int | None], _Open | None] = {}
    for lane in [it for it in queue.lanes.values() if "multiday" in it.task and it.queue]:
        plan = lane.queue[0].run.plan
        if plan.scenario_id not in scenario_ids:
            continue
        named_id = plan.named_ids[lane.task["name"]] if lane.task["multiday"] == "in_order" else None
        if (key := (plan.scenario_id, named_id)) not in earliest:
            rows = fetch_prepared(EARLIEST_OPEN, {"scenario": key[0], "task": named_id, "schedule": SCHEDULE})
            earliest[key] = _Open(*rows[0]) if rows else None
        _sort_out(queue, lane, earliest[key], now)


def _sort_out(queue: Queue, lane: TaskLane, first: _Open | None, now: dt.datetime) -> None:
    backlog = lane if lane.is_backlog else None
    nearest = takewhile(lambda it: not (backlog and first) or it.run.date <= first.date, lane.queue)
    for ready in list(nearest):
        if (waits := bool(first and first.is_before(ready.run))) != lane.is_backlog:
            moved_to = queue.move(ready, waits, now)
            backlog = moved_to if waits else backlog
    if backlog and first:
        queue.wait_for_date(backlog, (first.id, first.key))

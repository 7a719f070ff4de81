"""The two lists of the Monitor: runs, and the tasks of the chosen ones."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.db.models import F, QuerySet
from django.http import QueryDict
from django.utils import timezone

from monitor.dispatch.actions import RULES, allowed
from monitor.dispatch.waits import queue_waits_of
from monitor.documents.chips import chips_of
from monitor.documents.states import CHIPS
from monitor.filters import RunFilter
from monitor.functions.context import ExecutionContext, execution_contexts
from monitor.functions.readiness import stuck_task_ids
from monitor.lib.composed import composed_once
from monitor.lib.postgres import Ids, as_tuple, fetch
from monitor.lib.urls import ids, page_number
from monitor.models import AppliedScenario, Run, Task
from monitor.models.runs import NEWEST_FIRST
from monitor.store.read import listed_runs, listed_tasks, run_rows
from monitor.store.teams import TEAM_PARAMETERS
from monitor.views.filtering import errors_of, filtered_by
from monitor.views.panel import Predictor
from monitor.views.scope import Scope
from monitor.views.task_choice import MOST_COUNTED, TASKS_PER_PAGE, TaskChoice

RUNS_PER_PAGE, MOST_PREDICTED_RUNS = 25, 5
PLACES = 'SELECT DISTINCT "group", connection FROM monitor_task WHERE run_id = ANY (%s)'
RUN_ORDERS: dict[str, tuple[Any, ...]] = {
    "-start": NEWEST_FIRST,
    "start": ("listed_at", "id"),
    "-duration": (F("duration").desc(nulls_last=True), "-id"),
    "duration": (F("duration").asc(nulls_first=True), "id"),
}


@dataclass(frozen=True, slots=True)
class Page:
    """Counts nothing, so a page of a million runs costs what a page of ten does."""

    items: list[Any]
    number: int
    first: int
    has_next: bool

    @classmethod
    def of(cls, rows: QuerySet[Any], number: int, size: int) -> "Page":
        return cls.found(list(rows[(number - 1) * size : number * size + 1]), number, size)

    @classmethod
    def found(cls, items: list[Any], number: int, size: int) -> "Page":
        """`items` has the first of the next page too."""
        return cls(items[:size], number, (number - 1) * size + 1, len(items) > size)

    @property
    def last(self) -> int:
        return self.first + len(self.items) - 1


def chosen_task(query: QueryDict) -> Task | None:
    wanted = ids(query, "task")
    return (
        Task.objects.filter(id__in=wanted).select_related("named_task", "run__scenario").first()
        if wanted
        else None
    )


def run_list(query: QueryDict) -> dict[str, Any]:
    given = {name: query.get(name) for name in RunFilter.base_filters if name not in ("key", "state")}
    given["state"] = query.get("run_state")
    runs = filtered_by(RunFilter, given, Run.objects.all())
    sort = str(query["run_sort"]) if query.get("run_sort") in RUN_ORDERS else "-start"
    number = page_number(query, "run_page")
    found = (
        _run_ids(runs, sort, number) if any(given.values()) else _ids_of_all_runs(sort=sort, number=number)
    )
    page = Page.found(listed_runs([it for (it,) in found]), number, RUNS_PER_PAGE)
    has_own_filters = any(it for name, it in given.items() if name not in TEAM_PARAMETERS)
    total = runs[: MOST_COUNTED + 1].count() if has_own_filters and (page.has_next or page.number > 1) else 0
    return {
        "runs": page,
        "run_total": total if total <= MOST_COUNTED else 0,
        "run_rows": _with_contexts(page.items),
        "run_sort": sort,
        "run_errors": errors_of(RunFilter, given),
        "matching_runs": runs,
        "has_own_filters": has_own_filters,
        "run_filters": " ".join(filter(None, given.values())),
    }


def _run_ids(runs: QuerySet[Run], sort: str, number: int) -> QuerySet[Run, tuple[int]]:
    ordered = runs.order_by(*RUN_ORDERS[sort]).values_list("id")
    return ordered[(number - 1) * RUNS_PER_PAGE : number * RUNS_PER_PAGE + 1]


@composed_once
def _ids_of_all_runs(*, sort: str, number: int) -> QuerySet[Run, tuple[int]]:
    return _run_ids(Run.objects.all(), sort, number)


def _with_contexts(runs: list[Run]) -> list[tuple[Run, ExecutionContext | None, bool]]:
    """Also whether its health applies: the function calls a run blocked that nobody means to go on with."""
    contexts = {context.run_id: context for context in execution_contexts(run.id for run in runs)}
    return [
        (
            run,
            it := contexts.get(run.id),
            bool(it and not (it.is_blocked and run.state in ("finished", "cancelled"))),
        )
        for run in runs
    ]


def task_list(query: QueryDict, scope: Scope, predict: Predictor) -> dict[str, Any]:
    choice = TaskChoice.of(query, scope)
    kinds, task_ids = choice.found_in(scope)
    chips, page = chips_of(kinds), Page.found(listed_tasks(task_ids), choice.page, TASKS_PER_PAGE)
    is_counted = scope.kind != "search" or sum(chip.count for chip in chips) <= MOST_COUNTED
    by_id = {run.id: run for run in scope.runs}
    by_id |= {run.id: run for run in run_rows({it.run_id for it in page.items} - by_id.keys())}
    for task in page.items:
        task.run = by_id[task.run_id]

    pairs = fetch(as_tuple, PLACES, Ids(by_id))
    return {
        "tasks": page,
        "queue_waits": queue_waits_of(page.items),
        "allowed": _allowed(page.items),
        "task_actions": RULES.items(),
        "estimates": _estimates(page.items, predict),
        "task_total": is_counted
        and sum(chip.count for chip in chips if query.get("chip", "") not in CHIPS.keys() - {chip.name}),
        "task_errors": choice.errors,
        "is_counted": is_counted,
        "most_counted": MOST_COUNTED,
        "of_several_runs": scope.is_wide or len(scope.runs) > 1,
        "tasks_filtered": bool(choice.filters),
        "sort": choice.sort,
        "chips": chips,
        "groups": sorted({name for name, _ in pairs if name} | {query.get("group", "")} - {""}),
        "connections": sorted({name for _, name in pairs if name} | {query.get("connection", "")} - {""}),
    }


def _allowed(tasks: list[Task]) -> dict[int, str]:
    """By task id, for those that this console runs."""
    if not (ours := [task for task in tasks if task.run.dispatched]):
        return {}
    applied = AppliedScenario.objects.filter(pk__in={it.run.scenario_id for it in ours}).in_bulk()
    ours = [task for task in ours if task.run.scenario_id in applied]
    stuck = (
        stuck_task_ids(failed)
        if (failed := {task.run_id for task in ours if task.state == "error"})
        else set()
    )
    return {task.id: " ".join(allowed(task.state, task.id in stuck, task.run.state)) for task in ours}


def _estimates(tasks: list[Task], predict: Predictor) -> dict[int, tuple[datetime, datetime]]:
    """By task id, for those that have not started."""
    waiting = [task for task in tasks if task.state == "waiting" and not task.started_at]
    runs = list(dict.fromkeys(task.run for task in waiting if not task.run.finished_at))[:MOST_PREDICTED_RUNS]
    predictions, now = {run.id: predict(run) for run in runs}, timezone.now()
    return {
        task.id: estimate
        for task in waiting
        if (prediction := predictions.get(task.run_id))
        and (estimate := prediction.estimate(task.named_task.name, now))
    }

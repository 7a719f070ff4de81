"""The two lists of the Monitor: runs, and the tasks of the chosen ones."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from typing import Any

from django.db.models import Case, Count, Expression, F, FloatField, OrderBy, QuerySet, When
from django.db.models.expressions import RawSQL
from django.db.models.functions import Coalesce, Extract, Lower, Now
from django.http import QueryDict
from django.utils import timezone
from django_filters import FilterSet

from monitor.dispatch.actions import RULES, allowed
from monitor.dispatch.waits import queue_waits_of
from monitor.documents.states import CHIPS, URGENCY
from monitor.filters import RunFilter, TaskFilter
from monitor.functions.context import ExecutionContext, execution_contexts
from monitor.functions.readiness import stuck_task_ids
from monitor.lib.postgres import Ids, as_tuple, fetch
from monitor.lib.urls import ids, page_number
from monitor.models import AppliedScenario, Run, Task
from monitor.models.runs import NEWEST_FIRST
from monitor.store.read import listed_runs, listed_tasks, run_rows
from monitor.store.teams import TEAM_PARAMETERS
from monitor.views.chips import chips_of
from monitor.views.panel import Predictor
from monitor.views.scope import Scope

RUNS_PER_PAGE, TASKS_PER_PAGE = 25, 50
MOST_PREDICTED_RUNS, MOST_COUNTED = 5, 2000  # the second of what a search finds


PLACES = 'SELECT DISTINCT "group", connection FROM monitor_task WHERE run_id = ANY (%s)'
RUN_ORDERS: dict[str, tuple[Any, ...]] = {
    "-start": NEWEST_FIRST,
    "start": ("listed_at", "id"),
    "-duration": (F("duration").desc(nulls_last=True), "-id"),
    "duration": (F("duration").asc(nulls_first=True), "id"),
}
TASK_ORDERS: dict[str, Expression | F] = {
    "name": Lower(Coalesce("named_task__label", "named_task__name")),
    "state": RawSQL("array_position(%s::text[], monitor_task.state)", [list(URGENCY)]),
    "run": F("run__listed_at"),
    "group": F("group"),
    "connection": F("connection"),
    "start": F("started_at"),
    "duration": Case(
        When(state="running", then=Extract(Now() - F("last_attempted_at"), "epoch")),
        default="last_duration",
        output_field=FloatField(),
    ),
    "tries": F("try_count"),
}


@dataclass(frozen=True, slots=True)
class Page:
    """Counts nothing, so a page of a million runs costs what a page of ten does."""

    items: list[Any]
    number: int
    first: int
    has_next: bool

    @classmethod
    def of(
        cls, rows: QuerySet[Any], number: int, size: int, load: Callable[[Any], list[Any]] = list
    ) -> "Page":
        skipped = (number - 1) * size
        items = load(rows[skipped : skipped + size + 1])
        return cls(items[:size], number, skipped + 1, len(items) > size)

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
    runs, errors = _filtered(RunFilter, given, Run.objects.all())
    sort = query["run_sort"] if query.get("run_sort") in RUN_ORDERS else "-start"
    ordered = runs.order_by(*RUN_ORDERS[str(sort)])
    page = Page.of(ordered, page_number(query, "run_page"), RUNS_PER_PAGE, listed_runs)
    has_own_filters = any(it for name, it in given.items() if name not in TEAM_PARAMETERS)
    total = runs[: MOST_COUNTED + 1].count() if has_own_filters and (page.has_next or page.number > 1) else 0
    return {
        "runs": page,
        "run_total": total if total <= MOST_COUNTED else 0,
        "run_rows": _with_contexts(page.items),
        "run_sort": sort,
        "run_errors": errors,
        "matching_runs": runs,
        "has_own_filters": has_own_filters,
        "run_filters": " ".join(filter(None, given.values())),
    }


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


def _filtered(
    kind: type[FilterSet], given: QueryDict | dict[str, Any], rows: QuerySet[Any]
) -> tuple[QuerySet[Any], Any]:
    """With the errors."""
    if not (used := frozenset(filter(given.get, kind.base_filters))):
        return rows, {}
    return (filtered := _with_only(kind, used)(given, rows)).qs, filtered.errors


@cache
def _with_only(kind: type[FilterSet], names: frozenset[str]) -> type[FilterSet]:
    """Setting up all the filters takes longer than the query."""
    return type(kind.__name__, (kind,), dict.fromkeys(kind.base_filters.keys() - names))


def task_list(query: QueryDict, scope: Scope, predict: Predictor) -> dict[str, Any]:
    in_scope, is_search = Task.objects.filter(scope.condition), scope.kind == "search"
    matching, errors = _filtered(TaskFilter, query, in_scope)
    counted = (
        _filtered(TaskFilter, query.dict() | {"chip": ""}, in_scope)[0] if query.get("chip") else matching
    )
    if is_search:
        counted = Task.objects.filter(id__in=counted.order_by("-run_id").values("id")[: MOST_COUNTED + 1])
    chips = chips_of(list(counted.values_list("state", "blocked").annotate(number=Count("*"))))
    is_counted = not is_search or sum(chip.count for chip in chips) <= MOST_COUNTED

    sort = str(query["sort"]) if query.get("sort", "").removeprefix("-") in TASK_ORDERS else ""
    sort = sort or ("-run" if is_search else "state")
    column, is_descending = sort.removeprefix("-"), sort.startswith("-")
    # A run's time is never null, and its index is of use only if the order does not mention nulls.
    order = OrderBy(TASK_ORDERS[column], is_descending, nulls_last=None if column == "run" else True)
    ordered = matching.order_by(order, "started_at", "level", "id")
    page = Page.of(ordered, page_number(query), TASKS_PER_PAGE, listed_tasks)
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
        "task_errors": errors,
        "is_counted": is_counted,
        "most_counted": MOST_COUNTED,
        "of_several_runs": scope.is_wide or len(scope.runs) > 1,
        "tasks_filtered": any(query.get(name) for name in TaskFilter.base_filters),
        "sort": sort,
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

"""The two lists of the Monitor: runs, and the tasks of the chosen ones."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.db.models import Case, Count, Expression, F, FloatField, OrderBy, QuerySet, When
from django.db.models.expressions import RawSQL
from django.db.models.functions import Coalesce, Extract, Lower, Now
from django.http import QueryDict
from django.utils import timezone

from monitor.dispatch.actions import RULES, allowed
from monitor.dispatch.waits import queue_waits_of
from monitor.documents.states import CHIPS, URGENCY
from monitor.filters import RunFilter, TaskFilter
from monitor.functions.context import ExecutionContext, execution_contexts
from monitor.functions.readiness import stuck_task_ids
from monitor.lib.urls import ids
from monitor.models import Run, Task
from monitor.models.runs import NEWEST_FIRST
from monitor.views.chips import chips_of
from monitor.views.panel import Predictor

RUNS_PER_PAGE, TASKS_PER_PAGE = 25, 50
MOST_CHOSEN_RUNS, MOST_PREDICTED_RUNS = 50, 5


RUN_ORDERS: dict[str, tuple[Any, ...]] = {
    "-start": NEWEST_FIRST,
    "start": ("listed_at", "id"),
    "-duration": (F("duration").desc(nulls_last=True), "-id"),
    "duration": (F("duration").asc(nulls_first=True), "id"),
}
TASK_ORDERS: dict[str, Expression | F] = {
    "name": Lower(Coalesce("named_task__label", "named_task__name")),
    "state": RawSQL("array_position(%s::text[], monitor_task.state)", [list(URGENCY)]),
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
    def of(cls, rows: QuerySet[Any], number: int, size: int) -> "Page":
        skipped = (number - 1) * size
        items = list(rows[skipped : skipped + size + 1])
        return cls(items[:size], number, skipped + 1, len(items) > size)

    @property
    def last(self) -> int:
        return self.first + len(self.items) - 1


def chosen_task(query: QueryDict) -> Task | None:
    wanted = ids(query, "task")
    return Task.objects.filter(id__in=wanted).select_related("named_task", "run").first() if wanted else None


def run_list(query: QueryDict) -> dict[str, Any]:
    given = {name: query.get(name) for name in RunFilter.base_filters if name not in ("key", "state")}
    filtered = RunFilter({**given, "state": query.get("run_state")}, Run.objects.select_related("scenario"))
    sort = query["run_sort"] if query.get("run_sort") in RUN_ORDERS else "-start"
    page = Page.of(
        filtered.qs.order_by(*RUN_ORDERS[str(sort)]), max(ids(query, "run_page"), default=1), RUNS_PER_PAGE
    )
    return {
        "runs": page,
        "run_rows": _with_contexts(page.items),
        "run_sort": sort,
        "run_errors": filtered.errors,
        "run_filters": " ".join(filter(None, [*given.values(), query.get("run_state")])),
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


def latest_of_each_scenario(runs: list[Run]) -> list[Run]:
    return list(
        {run.scenario_id: run for run in sorted(runs, key=lambda run: (run.listed_at, run.id))}.values()
    )


def task_list(query: QueryDict, runs: list[Run], predict: Predictor) -> dict[str, Any]:
    in_scope = Task.objects.filter(run_id__in=[run.id for run in runs])
    filtered = TaskFilter(query, in_scope)
    of_any_chip = TaskFilter(query.dict() | {"chip": ""}, in_scope) if query.get("chip") else filtered
    chips = chips_of(list(of_any_chip.qs.values_list("state", "blocked").annotate(number=Count("*"))))

    sort = str(query["sort"]) if query.get("sort", "").removeprefix("-") in TASK_ORDERS else "state"
    order = OrderBy(TASK_ORDERS[sort.removeprefix("-")], descending=sort.startswith("-"), nulls_last=True)
    tasks = (
        filtered.qs.select_related("named_task").defer("parents").order_by(order, "started_at", "level", "id")
    )
    page = Page.of(tasks, max(ids(query, "page"), default=1), TASKS_PER_PAGE)
    by_id = {run.id: run for run in runs}
    for task in page.items:
        task.run = by_id[task.run_id]

    pairs = list(in_scope.values_list("group", "connection").distinct())
    return {
        "tasks": page,
        "queue_waits": queue_waits_of(page.items),
        "allowed": _allowed(page.items),
        "task_actions": RULES.items(),
        "estimates": _estimates(page.items, predict),
        "task_total": sum(
            chip.count for chip in chips if query.get("chip", "") not in CHIPS.keys() - {chip.name}
        ),
        "task_errors": filtered.errors,
        "tasks_filtered": any(query.get(name) for name in TaskFilter.base_filters),
        "sort": sort,
        "chips": chips,
        "groups": sorted({name for name, _ in pairs if name} | {query.get("group", "")} - {""}),
        "connections": sorted({name for _, name in pairs if name} | {query.get("connection", "")} - {""}),
    }


def _allowed(tasks: list[Task]) -> dict[int, str]:
    """By task id, for those that this console runs."""
    ours = [task for task in tasks if task.run.dispatched]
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

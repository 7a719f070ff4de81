"""Which tasks of its scope the Monitor lists, and in which order."""

from dataclasses import dataclass
from typing import Any

from django.db.models import Case, Count, Expression, F, FloatField, OrderBy, QuerySet, When
from django.db.models.expressions import RawSQL
from django.db.models.functions import Coalesce, Extract, Lower, Now
from django.http import QueryDict

from monitor.documents.states import URGENCY
from monitor.filters import TaskFilter
from monitor.lib.composed import composed_once
from monitor.lib.postgres import Ids
from monitor.lib.urls import page_number
from monitor.models import Task
from monitor.views.filtering import errors_of, filtered_by
from monitor.views.scope import Scope

TASKS_PER_PAGE, MOST_COUNTED = 50, 2000  # the second of what a search finds
READING_ROWS = "parents_of", "children_of"  # their SQL depends on what is stored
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

Kind = tuple[str, bool, int]  # a state, whether they are blocked, and how many


@dataclass(frozen=True, slots=True)
class TaskChoice:
    filters: tuple[tuple[str, Any], ...]
    sort: str
    page: int

    @classmethod
    def of(cls, query: QueryDict, scope: Scope) -> "TaskChoice":
        sort = str(query["sort"]) if query.get("sort", "").removeprefix("-") in TASK_ORDERS else ""
        filters = tuple((it, query[it]) for it in TaskFilter.base_filters if query.get(it))
        return cls(filters, sort or ("-run" if scope.kind == "search" else "state"), page_number(query))

    @property
    def errors(self) -> Any:
        return errors_of(TaskFilter, dict(self.filters))

    def found_in(self, scope: Scope) -> tuple[list[Kind], list[int]]:
        """The counts for the chips, and the ids of the page's tasks with that of the next page's first."""
        if scope.is_wide or any(name in READING_ROWS for name, _ in self.filters):
            tasks = Task.objects.filter(scope.condition)
            kinds, listed = list(self.kinds(tasks, scope.kind == "search")), list(self.listed(tasks))
        else:
            run_ids = Ids(it.id for it in scope.runs)
            kinds, listed = _kinds(run_ids, choice=self), _listed(run_ids, choice=self)
        return kinds, [it for (it,) in listed]

    def kinds(self, tasks: QuerySet[Task], only_the_latest: bool = False) -> QuerySet[Task, Kind]:
        counted = filtered_by(TaskFilter, dict(self.filters) | {"chip": ""}, tasks)
        if only_the_latest:
            counted = Task.objects.filter(id__in=counted.order_by("-run_id").values("id")[: MOST_COUNTED + 1])
        kinds: QuerySet[Task, Kind] = counted.values_list("state", "blocked").annotate(number=Count("*"))
        return kinds

    def listed(self, tasks: QuerySet[Task]) -> QuerySet[Task, tuple[int]]:
        column, is_descending = self.sort.removeprefix("-"), self.sort.startswith("-")
        # A run's time is never null, and its index is of use only if the order does not mention nulls.
        order = OrderBy(TASK_ORDERS[column], is_descending, nulls_last=None if column == "run" else True)
        matching = filtered_by(TaskFilter, dict(self.filters), tasks)
        ordered = matching.order_by(order, "started_at", "level", "id").values_list("id")
        return ordered[(self.page - 1) * TASKS_PER_PAGE : self.page * TASKS_PER_PAGE + 1]


@composed_once
def _kinds(run_ids: Ids, *, choice: TaskChoice) -> QuerySet[Task, Kind]:
    return choice.kinds(Task.objects.filter(run_ids.of("run_id")))


@composed_once
def _listed(run_ids: Ids, *, choice: TaskChoice) -> QuerySet[Task, tuple[int]]:
    return choice.listed(Task.objects.filter(run_ids.of("run_id")))

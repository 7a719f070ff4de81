"""Read-only views of what the write path stores. No list counts or sorts a whole table."""

from functools import cached_property
from typing import Any

from django.contrib import admin
from django.core.paginator import Paginator
from django.db.models import Model, Q, QuerySet
from django.http import HttpRequest
from django.urls import reverse
from django.utils.html import format_html

from monitor.filters import scenarios_called
from monitor.lib import wording
from monitor.models import Attempt, NamedTask, Run, Task

MOST_COUNTED = 10_000


class CappedPaginator(Paginator[Any]):
    @cached_property
    def count(self) -> int:
        rows: Any = self.object_list
        return int(rows.order_by().values("id")[:MOST_COUNTED].count())


class ReadOnlyAdmin(admin.ModelAdmin[Any]):
    paginator = CappedPaginator
    change_list_template = "admin/capped_change_list.html"
    show_full_result_count = False
    show_facets = admin.ShowFacets.NEVER
    ordering = ("-id",)
    sortable_by = ("id",)
    list_per_page = 50
    actions = None

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Model | None = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Model | None = None) -> bool:
        return False


class IndexedSearchAdmin(ReadOnlyAdmin):
    """Searches by whole values, which have indexes; a search for part of one would read every row."""

    search_fields = ("id",)

    def matching(self, text: str) -> Q:
        return Q(id__in=[])

    def get_search_results(
        self, request: HttpRequest, queryset: QuerySet[Any], search_term: str
    ) -> tuple[QuerySet[Any], bool]:
        text = search_term.strip()
        if not text:
            return queryset, False
        return queryset.filter(Q(id=int(text)) if text.isdecimal() else self.matching(text)), False


def list_link(model: str, parameter: str, value: int, text: str) -> str:
    return format_html(
        '<a href="{}?{}={}">{}</a>', reverse(f"admin:monitor_{model}_changelist"), parameter, value, text
    )


def length(seconds: float | None) -> str | None:
    return None if seconds is None else wording.duration(seconds)


@admin.register(Run)
class RunAdmin(IndexedSearchAdmin):
    list_display = (
        "id",
        "scenario",
        "key",
        "date",
        "state",
        "started_at",
        "took",
        "its_tasks",
        "source_system",
    )
    list_display_links = ("id", "key")
    list_filter = ("state", "scenario")
    list_select_related = ("scenario",)
    search_help_text = "A run's id, a scenario's name, or SCENARIO/KEY."

    def matching(self, text: str) -> Q:
        scenario, _, key = text.partition("/")
        return Q(scenario_id__in=scenarios_called(text)) | Q(
            scenario_id__in=scenarios_called(scenario), key=key
        )

    @admin.display(description="Duration")
    def took(self, run: Run) -> str | None:
        return length(run.elapsed)

    @admin.display(description="Tasks")
    def its_tasks(self, run: Run) -> str:
        return list_link("task", "run__id__exact", run.id, wording.count(run.task_count, "task"))


@admin.register(Task)
class TaskAdmin(IndexedSearchAdmin):
    list_display = (
        "id",
        "named_task",
        "run",
        "state",
        "group",
        "connection",
        "started_at",
        "took",
        "its_attempts",
    )
    list_display_links = ("id", "named_task")
    list_filter = ("state",)
    list_select_related = ("named_task", "run__scenario")
    search_help_text = "A task's id, or its whole name."

    def matching(self, text: str) -> Q:
        return Q(named_task_id__in=list(NamedTask.objects.filter(name=text).values_list("id", flat=True)))

    @admin.display(description="Duration")
    def took(self, task: Task) -> str | None:
        return length(task.elapsed)

    @admin.display(description="Attempts")
    def its_attempts(self, task: Task) -> str:
        return list_link("attempt", "task__id__exact", task.id, wording.count(task.try_count, "attempt"))


@admin.register(Attempt)
class AttemptAdmin(IndexedSearchAdmin):
    list_display = ("id", "task", "run", "number", "outcome", "started_at", "took", "begins")
    list_filter = ("outcome",)
    list_select_related = ("task__named_task", "task__run__scenario")
    search_help_text = "An attempt's id."

    def run(self, attempt: Attempt) -> Run:
        return attempt.task.run

    @admin.display(description="Duration")
    def took(self, attempt: Attempt) -> str | None:
        return length(attempt.duration)

    @admin.display(description="Message")
    def begins(self, attempt: Attempt) -> str:
        return (attempt.message or "")[:100]

"""The filters on runs and tasks, shared by the Monitor and the API."""

from functools import reduce
from operator import or_
from typing import get_args

import django_filters as filters
from django import forms
from django.db.models import Q, QuerySet
from django.utils import timezone
from drf_spectacular.utils import extend_schema_field

from monitor.documents.states import ACTIVE_RUN_STATES, CHIPS, OUTCOMES, RUN_STATES, TASK_STATES
from monitor.functions.context import Health, active_run_ids, execution_contexts
from monitor.models import Action, Attempt, Import, Run, Scenario, Task, choices

NO_VERSION = "(none)"


@extend_schema_field(int)
class IdFilter(filters.Filter):
    field_class = forms.IntegerField


def scenarios_called(name: str) -> list[int]:
    """`NAME` or `NAMESPACE:NAME`. Ids as values, so that the planner can choose by them."""
    splits = (
        Q(namespace=name[:at], name=name[at + 1 :]) for at, sign in enumerate(name[:251]) if sign == ":"
    )
    return list(Scenario.objects.filter(reduce(or_, splits, Q(name=name))).values_list("id", flat=True))


def named_like(words: str, path: str = "") -> Q:
    """A condition on named tasks, or on the rows that lead to them by `path`."""
    either = (
        Q((f"{path}name__icontains", it)) | Q((f"{path}label__icontains", it)) for it in words.split()[:10]
    )
    return Q(*either)


class RunFilter(filters.FilterSet):
    scenario = filters.CharFilter(method="of_scenario", help_text="NAME, or NAMESPACE:NAME.")
    namespace = filters.CharFilter("scenario__namespace")
    owner = filters.CharFilter("owners", method="of_labelled", help_text="An owner of its scenario.")
    tag = filters.CharFilter("tags", method="of_labelled", help_text="A tag of its scenario.")
    key = filters.CharFilter()
    key_prefix = filters.CharFilter("key", lookup_expr="startswith", help_text="The beginning of its key.")
    date = filters.DateFilter()
    since = filters.IsoDateTimeFilter(
        "listed_at", lookup_expr="gte", help_text="Started at or after this time."
    )
    version = filters.CharFilter(method="of_version", help_text=f"{NO_VERSION} finds runs without one.")
    health = filters.ChoiceFilter(
        method="of_health", choices=choices(get_args(Health)), help_text="Active runs only."
    )
    iteration = filters.CharFilter()
    imported = IdFilter(method="of_import", help_text="The id of an import that made it or added to it.")
    state = filters.ChoiceFilter(
        method="in_state",
        choices=choices((*RUN_STATES, "stale")),
        help_text="A stale run counts as neither waiting nor running.",
    )

    class Meta:
        model = Run
        fields: list[str] = []

    def of_scenario(self, runs: QuerySet[Run], _: str, name: str) -> QuerySet[Run]:
        return runs.filter(scenario_id__in=scenarios_called(name))

    def of_labelled(self, runs: QuerySet[Run], field: str, label: str) -> QuerySet[Run]:
        labelled = Scenario.objects.filter(**{f"{field}__contains": [label]})
        return runs.filter(scenario_id__in=list(labelled.values_list("id", flat=True)))

    def of_import(self, runs: QuerySet[Run], _: str, import_id: int) -> QuerySet[Run]:
        lists = Import.objects.filter(id=import_id).values_list("own_runs", "extended_runs").first() or (
            [],
            [],
        )
        return runs.filter(id__in=[*lists[0], *lists[1]])

    def of_version(self, runs: QuerySet[Run], _: str, version: str) -> QuerySet[Run]:
        return runs.filter(version=None if version == NO_VERSION else version)

    def of_health(self, runs: QuerySet[Run], _: str, health: str) -> QuerySet[Run]:
        return runs.filter(
            id__in=[it.run_id for it in execution_contexts(active_run_ids()) if it.health_status == health]
        )

    def in_state(self, runs: QuerySet[Run], _: str, state: str) -> QuerySet[Run]:
        silent = Q(stale_at__lte=timezone.now())
        if state == "stale":
            return runs.filter(silent, state__in=ACTIVE_RUN_STATES)
        return runs.filter(~silent if state in ACTIVE_RUN_STATES else Q(), state=state)


class TaskFilter(filters.FilterSet):
    q = filters.CharFilter(method="search", help_text="Words in its name or short name.")
    name = filters.CharFilter("named_task__name")
    chip = filters.ChoiceFilter(method="in_chip", choices=choices(tuple(CHIPS)))
    state = filters.ChoiceFilter(choices=choices(TASK_STATES))
    group = filters.CharFilter()
    connection = filters.CharFilter()
    critical = filters.BooleanFilter(
        "critical_seconds",
        lookup_expr="isnull",
        exclude=True,
        help_text="On the critical path of its ended run.",
    )
    parents_of = IdFilter(method="are_parents", help_text="A task's id.")
    children_of = IdFilter(method="are_children", help_text="A task's id.")

    class Meta:
        model = Task
        fields: list[str] = []

    def search(self, tasks: QuerySet[Task], _: str, words: str) -> QuerySet[Task]:
        return tasks.filter(named_like(words, "named_task__"))

    def in_chip(self, tasks: QuerySet[Task], _: str, chip: str) -> QuerySet[Task]:
        return tasks.filter(state__in=CHIPS[chip])

    def are_parents(self, tasks: QuerySet[Task], _: str, task_id: int) -> QuerySet[Task]:
        child = Task.objects.filter(id=task_id).first()
        return tasks.filter(run_id=child.run_id, named_task_id__in=child.parents) if child else tasks.none()

    def are_children(self, tasks: QuerySet[Task], _: str, task_id: int) -> QuerySet[Task]:
        parent = Task.objects.filter(id=task_id).first()
        return (
            tasks.filter(run_id=parent.run_id, parents__contains=[parent.named_task_id])
            if parent
            else tasks.none()
        )


class AnyTaskFilter(TaskFilter):
    run = IdFilter("run_id")


class AttemptFilter(filters.FilterSet):
    run = IdFilter("task__run_id")
    task = IdFilter("task_id")
    outcome = filters.ChoiceFilter(choices=choices(OUTCOMES))

    class Meta:
        model = Attempt
        fields: list[str] = []


class ActionFilter(filters.FilterSet):
    run = IdFilter("run_id")
    scenario = IdFilter("scenario_id")

    class Meta:
        model = Action
        fields = ("who", "action")

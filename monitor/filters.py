"""The filters on runs and tasks, shared by the Monitor and the API."""

from collections.abc import Mapping
from functools import reduce
from operator import or_
from typing import Any, get_args

import django_filters as filters
from django import forms
from django.db.models import Q, QuerySet
from django.utils import timezone
from drf_spectacular.utils import extend_schema_field

from monitor.documents.states import ACTIVE_RUN_STATES, CHIPS, OUTCOMES, RUN_STATES, TASK_STATES
from monitor.functions.context import Health, active_run_ids, execution_contexts
from monitor.lib.postgres import Ids, fetch
from monitor.models import Action, Attempt, Capacity, Import, Run, Scenario, Task, choices
from monitor.store.audit_log import about_run
from monitor.store.teams import Team

NO_VERSION, MOST_WORDS = "(none)", 40
CALLED = """
SELECT id FROM monitor_scenario WHERE name = %s
UNION SELECT id FROM monitor_scenario JOIN unnest(%s::text[], %s::text[]) AS it(namespace, name)
USING (namespace, name)
"""


@extend_schema_field(int)
class IdFilter(filters.Filter):
    field_class = forms.IntegerField


def scenarios_called(name: str) -> list[int]:
    """`NAME` or `NAMESPACE:NAME`. Ids as values, so that the planner can choose by them."""
    splits = [(name[:at], name[at + 1 :]) for at, sign in enumerate(name[:251]) if sign == ":"]
    return fetch(int, CALLED, name, [it for it, _ in splits], [it for _, it in splits])


def one_scenario(query: Mapping[str, Any]) -> Scenario | None:
    """That which its `scenario` names. Of several with that name, its team's, and then the default one."""
    name = query.get("scenario", "").replace("\x00", "␀")
    called = Scenario.objects.filter(id__in=scenarios_called(name)).order_by("namespace")
    ours = Team.of(query).scenarios.filter(id__in=called) or called
    return min(ours, key=lambda it: (name != it.full_name, name != str(it)), default=None)


def chosen_scenarios(query: Mapping[str, Any]) -> Ids | None:
    """By its `scenario` and its team. None is all."""
    team = Team.of(query)
    if not (name := query.get("scenario", "").replace("\x00", "␀")):
        return team.scenario_ids
    return Ids(team.scenarios.filter(id__in=scenarios_called(name)).values_list("id", flat=True))


def of_chosen_scenarios(query: Mapping[str, Any]) -> Q:
    """A condition on rows that have a scenario."""
    return Q() if (chosen := chosen_scenarios(query)) is None else chosen.of("scenario_id")


def words_in(words: str, *fields: str) -> Q:
    """Each word is in one of the fields, in any case. After very many, the rest counts as one."""
    wanted = words.replace("\x00", "␀").strip().split(maxsplit=MOST_WORDS)
    return Q(*(reduce(or_, (Q((f"{field}__icontains", it)) for field in fields)) for it in wanted))


class TeamFilter(filters.FilterSet):
    """For rows that belong to a scenario."""

    scenario_field = "scenario_id"
    owner = filters.CharFilter(method="of_team", help_text="An owner of its scenario.")
    tag = filters.CharFilter(method="of_team", help_text="A tag of its scenario.")
    namespace = filters.CharFilter(method="of_team", help_text="The namespace of its scenario.")

    def of_team(self, rows: QuerySet[Any], *_: str) -> QuerySet[Any]:
        return rows.filter(self.condition(Team.of(self.form.cleaned_data)))

    def condition(self, team: Team) -> Q:
        return team.having(self.scenario_field)


class ScenarioFilter(TeamFilter):
    scenario_field = "id"
    name = filters.CharFilter()


class RunFilter(TeamFilter):
    scenario = filters.CharFilter(method="of_scenario", help_text="NAME, or NAMESPACE:NAME.")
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
        return tasks.filter(words_in(words, "named_task__name", "named_task__label", "details__map_label"))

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


class AnyTaskFilter(TaskFilter, TeamFilter):
    scenario_field = "run__scenario_id"
    run = IdFilter("run_id")


class AttemptFilter(TeamFilter):
    scenario_field = "task__run__scenario_id"
    run = IdFilter("task__run_id")
    task = IdFilter("task_id")
    outcome = filters.ChoiceFilter(choices=choices(OUTCOMES))

    class Meta:
        model = Attempt
        fields: list[str] = []


class ActionFilter(TeamFilter):
    run = IdFilter(method="on_run")
    scenario = IdFilter("scenario_id")

    class Meta:
        model = Action
        fields = ("who", "action")

    def on_run(self, actions: QuerySet[Action], _: str, run_id: int) -> QuerySet[Action]:
        return actions.filter(about_run(run_id))


class LimitFilter(TeamFilter):
    class Meta:
        model = Capacity
        fields = ("scope", "scenario", "name")

    def condition(self, team: Team) -> Q:
        return team.limits

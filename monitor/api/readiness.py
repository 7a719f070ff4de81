"""How runs and their tasks stand now: readiness, context and levels."""

from typing import Any, get_args

from django.http import Http404
from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import serializers
from rest_framework.decorators import api_view
from rest_framework.request import Request
from rest_framework.response import Response

from monitor.api.parameters import TeamParameters
from monitor.api.rows import Page, PageParameters, as_json, page
from monitor.api.schemas import Described, reply_of
from monitor.functions.context import (
    ExecutionContext,
    ExecutionStatus,
    Health,
    active_run_ids,
    execution_context,
    execution_contexts,
)
from monitor.functions.levels import Level, dependency_levels
from monitor.functions.readiness import BlockingReason, Readiness, readiness, readiness_batch
from monitor.models import Run
from monitor.store.teams import Team

MOST_IDS = 1000


@extend_schema_field(str)
class Ids(serializers.ListField):
    """Separated by commas, or as a parameter that is repeated."""

    child = serializers.IntegerField(min_value=0, max_value=2**63 - 1)

    def to_internal_value(self, data: Any) -> list[int]:
        parts = [part for text in data for part in text.split(",") if part.strip()]
        if len(parts) > MOST_IDS:
            raise serializers.ValidationError(f"Give at most {MOST_IDS:,} ids.")
        return [self.child.run_validation(part) for part in parts]


class ReadinessFilters(PageParameters):
    ready = serializers.BooleanField(
        allow_null=True, default=None, help_text="Only tasks that are ready, or are not."
    )
    blocking_reason = serializers.ChoiceField(get_args(BlockingReason), required=False)


class OfOneRun(ReadinessFilters):
    task = Ids(required=False, help_text="Task ids, separated by commas. Default: all.")


class OfRuns(TeamParameters, PageParameters):
    run = Ids(required=False, help_text="Run ids, separated by commas. Default: the active runs.")


class ReadinessOfRuns(OfRuns, ReadinessFilters):
    pass


class ContextFilters(OfRuns):
    execution_status = serializers.ChoiceField(get_args(ExecutionStatus), required=False)
    health_status = serializers.ChoiceField(get_args(Health), required=False)


class LevelFilters(PageParameters):
    level = serializers.IntegerField(min_value=0, required=False)


class LevelsPage(Page[Level]):
    highest_level: int | None


READINESS = reply_of(Page[Readiness], "A row for each task, by run and then by id.")


@extend_schema(parameters=[OfOneRun], responses=READINESS, operation_id="runs_readiness")
@api_view()
def readiness_of_run(request: Request, id: int) -> Response:
    """Whether each task of the run may start, and if not, why."""
    parameters = OfOneRun.of(request)
    return _readiness_page(
        request, parameters, readiness(get_object_or_404(Run, id=id).id, parameters.get("task"))
    )


@extend_schema(parameters=[ReadinessOfRuns], responses=READINESS, operation_id="readiness_list")
@api_view()
def readiness_of_runs(request: Request) -> Response:
    """Whether each task of several runs may start. An unknown id gives no rows."""
    parameters = ReadinessOfRuns.of(request)
    return _readiness_page(request, parameters, readiness_batch(_runs_left(parameters)))


@extend_schema(responses=Described(ExecutionContext, "The context."), operation_id="runs_context")
@api_view()
def context_of_run(request: Request, id: int) -> Response:
    """The run's execution status, health, completion and recommended action."""
    context = execution_context(id) if id < 2**63 else None
    if context is None:
        raise Http404
    return Response(as_json(context))


@extend_schema(
    parameters=[ContextFilters],
    responses=reply_of(Page[ExecutionContext], "A row for each run, by id."),
    operation_id="contexts_list",
)
@api_view()
def contexts_of_runs(request: Request) -> Response:
    """The contexts of several runs. An unknown id gives no row."""
    parameters = ContextFilters.of(request)
    rows = [
        row
        for row in execution_contexts(_runs_left(parameters))
        if (parameters.get("execution_status") or row.execution_status) == row.execution_status
        and (parameters.get("health_status") or row.health_status) == row.health_status
    ]
    return page(request, parameters, rows, lambda row: (row.run_id,))


@extend_schema(
    parameters=[LevelFilters],
    responses=reply_of(LevelsPage, "By level, then by id."),
    operation_id="runs_levels",
)
@api_view()
def levels_of_run(request: Request, id: int) -> Response:
    """Each task's longest chain from a root, which has level 0."""
    parameters = LevelFilters.of(request)
    levels = dependency_levels(get_object_or_404(Run, id=id).id)
    rows = [row for row in levels.rows if parameters.get("level", row.level) == row.level]
    response = page(request, parameters, rows, lambda row: (row.level, row.task_id))
    response.data["highest_level"] = levels.highest
    return response


def _runs_left(parameters: dict[str, Any]) -> list[int]:
    """The chosen runs, without those that earlier pages have covered."""
    run_ids: list[int] = parameters["run"] if "run" in parameters else active_run_ids()
    if team := Team.of(parameters):
        run_ids = list(Run.objects.filter(team.having(), id__in=run_ids).values_list("id", flat=True))
    reached = parameters["cursor"][0] if parameters.get("cursor") else 0
    return [run_id for run_id in run_ids if run_id >= reached]


def _readiness_page(request: Request, parameters: dict[str, Any], tasks: list[Readiness]) -> Response:
    rows = [
        task
        for task in tasks
        if parameters["ready"] in (None, task.ready_for_execution)
        and (parameters.get("blocking_reason") or task.blocking_reason) == task.blocking_reason
    ]
    return page(request, parameters, rows, lambda task: (task.run_id, task.task_id))

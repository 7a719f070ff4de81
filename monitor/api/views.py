from typing import Any

from django.db.models import Prefetch, QuerySet
from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema, extend_schema_view
from rest_framework import generics, serializers
from rest_framework.decorators import api_view
from rest_framework.request import Request
from rest_framework.response import Response

from monitor.accounts.api import check_is_admin
from monitor.api import schemas
from monitor.api.operating import LOGGED, REASON, logged_reply
from monitor.api.paging import ById, NewestFirst
from monitor.api.parameters import Reasoned
from monitor.api.serializers import (
    AttemptSerializer,
    RunSerializer,
    ScenarioSerializer,
    TaskSerializer,
)
from monitor.filters import AnyTaskFilter, AttemptFilter, RunFilter, ScenarioFilter
from monitor.importing.removing import remove_run
from monitor.lib.locks import patiently
from monitor.models import Attempt, Run, Scenario, Task
from monitor.sources.run_documents.source import read_one_document
from monitor.sources.stored import StoredRuns
from monitor.store.exporting import export_of
from monitor.store.teams import set_owners
from monitor.store.write import store

RUNS = Run.objects.select_related("scenario")
TASKS = Task.objects.select_related("named_task", "run").prefetch_related(
    Prefetch("attempts", Attempt.objects.order_by("number"))
)


class Scenarios(generics.ListAPIView[Scenario]):
    queryset = Scenario.objects.select_related("applied").prefetch_related("missed_ticks")
    serializer_class, pagination_class = ScenarioSerializer, ById
    filterset_class = ScenarioFilter


class OwnersRequest(Reasoned):
    owners = serializers.ListField(
        child=serializers.CharField(max_length=250),
        allow_null=True,
        max_length=100,
        help_text="Null lets its source name them again.",
    )


class OneScenario(generics.RetrieveAPIView[Scenario]):
    queryset, serializer_class, lookup_field = Scenarios.queryset, ScenarioSerializer, "id"

    @extend_schema(request=OwnersRequest, responses={200: ScenarioSerializer, 400: schemas.REFUSAL})
    def patch(self, request: Request, id: int) -> Response:
        """For admins. Set its owners, which no source then overwrites."""
        check_is_admin(request)
        set_owners(scenario := self.get_object(), **OwnersRequest.of(request))
        return Response(ScenarioSerializer(scenario).data)


@extend_schema_view(get=extend_schema(description="Runs, the newest first."))
class Runs(generics.ListAPIView[Run]):
    queryset = RUNS
    serializer_class, pagination_class, filterset_class = RunSerializer, NewestFirst, RunFilter

    @extend_schema(
        request={"application/json": schemas.RUN_DOCUMENT},
        responses={201: RunSerializer, 200: RunSerializer, 400: schemas.REFUSAL},
        examples=[schemas.EXAMPLE_DOCUMENT],
    )
    def post(self, request: Request) -> Response:
        """Store a run document. It may be partial: 201 means a new run, and 200 an updated one."""
        (receipt,) = patiently(lambda: store([read_one_document(request.body, StoredRuns())]))
        return Response(RunSerializer(RUNS.get(id=receipt.id)).data, status=201 if receipt.created else 200)


class OneRun(generics.RetrieveAPIView[Run]):
    queryset = RUNS
    serializer_class = RunSerializer
    lookup_field = "id"

    @extend_schema(parameters=[REASON], responses=LOGGED)
    def delete(self, request: Request, id: int) -> Response:
        """Remove the run for good. One that this console is still running has to be cancelled first."""
        given = Reasoned.of(request)
        return logged_reply(patiently(lambda: remove_run(self.get_object(), **given)))


@extend_schema(responses={(200, "application/json"): schemas.RUN_DOCUMENT}, operation_id="runs_export")
@api_view()
def export(request: Request, id: int) -> Response:
    """The run document. Importing it elsewhere gives the same run."""
    return Response(export_of(get_object_or_404(Run, id=id).id))


class Tasks(generics.ListAPIView[Task]):
    queryset = TASKS
    serializer_class, pagination_class, filterset_class = TaskSerializer, ById, AnyTaskFilter


class TasksOfRun(Tasks):
    def filter_queryset(self, queryset: QuerySet[Any, Any]) -> QuerySet[Any, Any]:
        return super().filter_queryset(queryset.filter(run=get_object_or_404(Run, id=self.kwargs["id"])))


class OneTask(generics.RetrieveAPIView[Task]):
    queryset = TASKS
    serializer_class = TaskSerializer
    lookup_field = "id"


class Attempts(generics.ListAPIView[Attempt]):
    queryset = Attempt.objects.all()
    serializer_class, pagination_class, filterset_class = AttemptSerializer, ById, AttemptFilter


class AttemptsOfTask(Attempts):
    def filter_queryset(self, queryset: QuerySet[Any, Any]) -> QuerySet[Any, Any]:
        return super().filter_queryset(queryset.filter(task=get_object_or_404(Task, id=self.kwargs["id"])))

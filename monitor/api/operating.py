"""What operators and admins do to the scenarios that this console runs. Its buttons call these too."""

from itertools import groupby

from django.db import transaction
from django.db.models import QuerySet
from django.shortcuts import get_object_or_404
from drf_spectacular.utils import OpenApiParameter, extend_schema, extend_schema_view
from rest_framework import generics, serializers
from rest_framework.decorators import api_view
from rest_framework.request import Request
from rest_framework.response import Response

from monitor.accounts.api import check_is_admin
from monitor.api.paging import ById, LatestFirst
from monitor.api.parameters import Reasoned
from monitor.api.rows import as_json
from monitor.api.schemas import REFUSAL, Described
from monitor.dispatch import actions, capacities, restored
from monitor.dispatch.starting import start_runs
from monitor.dispatch.waits import Waiting, queue_waits_of
from monitor.filters import ActionFilter, LimitFilter
from monitor.lib.locks import patiently
from monitor.lib.refusals import Refusal
from monitor.models import Action, Attempt, Capacity, Output, Run, Scenario, Task
from monitor.store.write import Receipt

MOST_TASKS = 1000


class StartRequest(Reasoned):
    date = serializers.DateField(required=False, help_text="Default: today, in the scenario's zone.")
    to = serializers.DateField(required=False, help_text="The last date of a range that begins with `date`.")
    iteration = serializers.CharField(default="", allow_blank=True)


class CancelRequest(Reasoned):
    date = serializers.DateField(required=False, help_text="The first date. Default: the earliest.")
    to = serializers.DateField(required=False, help_text="The last date. Default: the latest.")


class TaskActionRequest(Reasoned):
    action = serializers.ChoiceField(actions.TASK_ACTIONS)
    tasks = serializers.ListField(
        child=serializers.IntegerField(min_value=1, max_value=2**62),
        min_length=1,
        max_length=MOST_TASKS,
        help_text="Their ids.",
    )
    value = serializers.FloatField(default=None, help_text="The priority, or the weight.")


class LimitRequest(Reasoned):
    limit = serializers.IntegerField(required=False, allow_null=True, min_value=1, max_value=10**9)
    load = serializers.FloatField(required=False, allow_null=True, min_value=0.001, max_value=10**9)


class ActionSerializer(serializers.ModelSerializer[Action]):
    run = serializers.IntegerField(source="run_id", allow_null=True)

    class Meta:
        model = Action
        fields = ("id", "at", "who", "action", "scenario", "run", "run_ids", "tasks", "text", "reason")


class LimitSerializer(serializers.ModelSerializer[Capacity]):
    class Meta:
        model = Capacity
        fields = ("id", "scope", "scenario", "name", "limit", "load")


LOGGED = {200: ActionSerializer, 400: REFUSAL}
REASON = OpenApiParameter("reason", str, description="Why, for the log.")


@extend_schema(
    request=StartRequest,
    responses={201: Described(dict[str, list[Receipt]], "The `runs`."), 400: REFUSAL},
)
@api_view(["POST"])
def start(request: Request, id: int) -> Response:
    """Start a run of an applied scenario, or one for each date of a range."""
    given = StartRequest.of(request)
    dates = {"first": given.pop("date", None), "last": given.pop("to", None)}
    receipts = patiently(lambda: start_runs(get_object_or_404(Scenario, id=id), **given, **dates))
    return Response({"runs": list(map(as_json, receipts))}, status=201)


@extend_schema(request=Reasoned, responses=LOGGED)
@api_view(["POST"])
def pause(request: Request, id: int, paused: bool) -> Response:
    """While a scenario is paused, none of its tasks starts, and its schedule makes no run."""
    return logged_reply(
        actions.set_paused(get_object_or_404(Scenario, id=id), paused, **Reasoned.of(request))
    )


@extend_schema(request=Reasoned, responses=LOGGED)
@api_view(["POST"])
def dismiss_missed(request: Request, id: int) -> Response:
    """Forget the runs that its schedule has missed."""
    return logged_reply(actions.dismiss_missed(get_object_or_404(Scenario, id=id), **Reasoned.of(request)))


@extend_schema(request=Reasoned, responses=LOGGED)
@api_view(["POST"])
def cancel(request: Request, id: int) -> Response:
    """Cancel every task of a run that has not completed, and stop those that are running."""
    return logged_reply(actions.cancel_run(get_object_or_404(Run, id=id), **Reasoned.of(request)))


@extend_schema(request=CancelRequest, responses=LOGGED)
@api_view(["POST"])
def cancel_runs(request: Request, id: int) -> Response:
    """Cancel all the active runs of a scenario, such as a backfill, or those of a range of dates."""
    given = CancelRequest.of(request)
    dates = {"first": given.pop("date", None), "last": given.pop("to", None)}
    return logged_reply(
        patiently(lambda: actions.cancel_runs(get_object_or_404(Scenario, id=id), **given, **dates))
    )


@extend_schema(request=Reasoned, responses=LOGGED, operation_id="resume_restored_copy")
@api_view(["POST"])
def resume_restored(request: Request) -> Response:
    """For admins. Let a restored copy run its scenarios and send its alerts."""
    check_is_admin(request)
    return logged_reply(restored.resume(**Reasoned.of(request)))


@extend_schema_view(get=extend_schema(description="The log, the latest first."))
class Actions(generics.ListAPIView[Action]):
    queryset = Action.objects.all()
    serializer_class, pagination_class = ActionSerializer, LatestFirst
    filterset_class = ActionFilter

    @extend_schema(request=TaskActionRequest, responses={200: ActionSerializer(many=True), 400: REFUSAL})
    def post(self, request: Request) -> Response:
        """Act on tasks, of one run or of several: on all of them, or on none."""
        given = TaskActionRequest.of(request)
        ids = set(given.pop("tasks"))
        tasks = list(
            Task.objects.filter(id__in=ids)
            .select_related("named_task", "run__scenario")
            .order_by("run_id", "position")
        )
        if unknown := ids - {task.id for task in tasks}:
            raise Refusal(f"there is no task with the id {min(unknown)}")
        by_run = [
            (run, [task.named_task.name for task in its])
            for run, its in groupby(tasks, lambda task: task.run)
        ]
        with transaction.atomic():
            logged = [actions.act_on_tasks(run, names, **given) for run, names in by_run]
        return Response(ActionSerializer(logged, many=True).data)


class Limits(generics.ListAPIView[Capacity]):
    serializer_class, pagination_class = LimitSerializer, ById
    filterset_class = LimitFilter

    def get_queryset(self) -> QuerySet[Capacity]:
        if not getattr(self, "swagger_fake_view", False):
            capacities.of_installation()
        return Capacity.objects.all()


@extend_schema(request=LimitRequest, responses={200: LimitSerializer, 400: REFUSAL})
@api_view(["PATCH"])
def change_limit(request: Request, id: int) -> Response:
    """For admins. It applies at once, to the runs that are going too; null removes it."""
    check_is_admin(request)
    given = LimitRequest.of(request)
    who, reason = given.pop("who"), given.pop("reason")
    return Response(
        LimitSerializer(capacities.change(get_object_or_404(Capacity, id=id).id, given, who, reason)).data
    )


@extend_schema(responses=Described(dict[str, list[Waiting]], "The `results`."))
@api_view()
def waits(request: Request, id: int) -> Response:
    """The tasks of a run that are ready but waiting: why, and who is in the way."""
    tasks = (
        get_object_or_404(Run, id=id)
        .tasks.filter(state__in=("waiting", "error"))
        .select_related("named_task")
    )
    return Response(
        {"results": list(map(as_json, queue_waits_of(tasks.defer("parents").order_by("position")).values()))}
    )


@extend_schema(responses=Described(dict[str, str], "Its `text` so far."))
@api_view()
def output(request: Request, id: int) -> Response:
    """What an attempt has printed."""
    texts = Output.objects.filter(attempt_id=get_object_or_404(Attempt, id=id).id).values_list(
        "text", flat=True
    )
    return Response({"text": texts.first() or ""})


def logged_reply(action: Action) -> Response:
    return Response(ActionSerializer(action).data)

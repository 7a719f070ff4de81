"""What the Dashboard and Stats show."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from django.shortcuts import get_object_or_404
from django.utils import timezone
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import api_view
from rest_framework.request import Request
from rest_framework.response import Response

from analytics.api.parameters import OfScenarios
from analytics.charts.across import LONGEST_STRETCH, load_across
from analytics.charts.curves import Curves, curves_across
from analytics.dashboard import errors
from analytics.stats.scenario import ScenarioStats, scenario_stats
from analytics.stats.task import TaskStats, task_stats
from analytics.stats.window import DEFAULT_DAYS, MOST_DAYS
from monitor.analysis.limits import WHOLE, Part
from monitor.api.parameters import Parameters, TeamParameters
from monitor.api.rows import as_json
from monitor.api.schemas import reply_of
from monitor.documents.validation import YEARS
from monitor.filters import of_chosen_scenarios
from monitor.models import Run, Scenario, Task
from monitor.store.teams import Team


class DaysParameters(Parameters):
    days = serializers.IntegerField(
        min_value=1, max_value=MOST_DAYS, default=DEFAULT_DAYS, help_text="Counted back from the latest run."
    )


class StatsParameters(DaysParameters):
    iteration = serializers.CharField(default="")


class ErrorParameters(OfScenarios):
    run = serializers.IntegerField(
        required=False, help_text="Its errors, counted over the days before it too."
    )
    days = serializers.IntegerField(min_value=1, max_value=MOST_DAYS, default=errors.DAYS)
    limit = serializers.IntegerField(min_value=1, max_value=1000, default=100)


class CurveParameters(TeamParameters):
    until = serializers.DateTimeField(required=False, help_text="Default: now.")
    hours = serializers.FloatField(
        min_value=0.001, max_value=LONGEST_STRETCH / timedelta(hours=1), default=24
    )
    group = serializers.CharField(required=False)
    connection = serializers.CharField(required=False)

    def validate_until(self, until: datetime) -> datetime:
        if until.year not in YEARS:
            raise serializers.ValidationError(f"Give a year from {YEARS[0]} to {YEARS[-1]}.")
        return until


@dataclass(frozen=True, slots=True)
class Parallelism:
    origin: datetime
    curves: Curves
    complete: bool


@extend_schema(
    parameters=[StatsParameters], responses=reply_of(ScenarioStats, "Its runs, and how it changed.")
)
@api_view()
def stats_of_scenario(request: Request, id: int) -> Response:
    """Whether a scenario is getting slower, since when, and by which tasks."""
    return Response(
        as_json(scenario_stats(get_object_or_404(Scenario, id=id), **StatsParameters.of(request)))
    )


@extend_schema(parameters=[DaysParameters], responses=reply_of(TaskStats, "Its history, and the verdict."))
@api_view()
def stats_of_task(request: Request, id: int) -> Response:
    """Whether a task was slower in its run or started late, and its history."""
    task = get_object_or_404(Task.objects.select_related("named_task", "run__scenario"), id=id)
    return Response(as_json(task_stats(task, **DaysParameters.of(request))))


@extend_schema(parameters=[ErrorParameters], responses=reply_of(errors.RecentErrors, "The latest first."))
@api_view()
def recent_errors(request: Request) -> Response:
    """Failures by task, those that differ only in numbers, ids and times taken as one."""
    given = ErrorParameters.of(request)
    runs = Run.objects.filter(of_chosen_scenarios(given))
    if "run" in given:
        found = errors.errors_of_run(get_object_or_404(runs, id=given["run"]), given["days"], given["limit"])
    else:
        found = errors.errors_of_late(runs, given["days"], given["limit"])
    return Response(as_json(found))


@extend_schema(parameters=[CurveParameters], responses=reply_of(Parallelism, "In seconds since `origin`."))
@api_view()
def parallelism(request: Request) -> Response:
    """The tasks running and waiting in all scenarios. Past 2,000 steps a curve is thinned to its peaks."""
    given = CurveParameters.of(request)
    if "group" in given and "connection" in given:
        raise serializers.ValidationError({"group": ["Give a group or a connection, not both."]})
    part: Part = ("group", given["group"]) if "group" in given else WHOLE
    part = ("connection", given["connection"]) if "connection" in given else part
    end = given.get("until") or timezone.now()
    start = end - timedelta(hours=given["hours"])
    across = load_across(start, end, [], Team.of(given))
    curves = curves_across(across.placed, part, (0, (end - start).total_seconds()))
    return Response(as_json(Parallelism(start, curves, across.complete)))

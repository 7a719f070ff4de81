"""What-if, advice and comparison."""

from collections.abc import Iterable

from django.shortcuts import get_object_or_404
from drf_spectacular.utils import OpenApiParameter, extend_schema
from pydantic_core import to_jsonable_python
from rest_framework.decorators import api_view
from rest_framework.request import Request
from rest_framework.response import Response

from analytics.advice.adviser import advice_for
from analytics.api import levers_json
from analytics.compare.comparing import compare
from analytics.whatif.answer import what_if
from analytics.whatif.parsing import FORMS, Goal, goal_of
from monitor.api.schemas import REFUSAL, Described
from monitor.lib.refusals import Refusal, check_names
from monitor.models import Run
from monitor.store.lookup import find_other
from monitor.store.read import cached_run

GOAL = [
    OpenApiParameter("task", description="Count up to this task's end, not the run's."),
    OpenApiParameter("milestone", description="Or up to this milestone."),
]


@extend_schema(
    operation_id="runs_whatif",
    parameters=[
        *(OpenApiParameter(it, many=True, description=": ".join(how)) for it, how in FORMS.items()),
        *GOAL,
    ],
    responses={200: Described(levers_json.WhatIfJson, "The replay."), 400: REFUSAL},
)
@api_view()
def what_if_run(request: Request, id: int) -> Response:
    """The run, replayed with these changes. Each parameter may be repeated."""
    row, goal = _asked(request, id, FORMS)
    return Response(
        to_jsonable_python(levers_json.what_if_json(what_if(row, request.query_params.getlist, goal)))
    )


@extend_schema(
    operation_id="runs_advice",
    parameters=GOAL,
    responses={200: Described(levers_json.ReportJson, "The best first."), 400: REFUSAL},
)
@api_view()
def advice_on_run(request: Request, id: int) -> Response:
    """Single changes, ranked by the time that they save."""
    report = advice_for(*_asked(request, id, ()))
    if report.refusal:
        raise Refusal(report.refusal)
    return Response(to_jsonable_python(levers_json.report_json(report, id)))


@extend_schema(
    operation_id="runs_compare",
    parameters=[
        OpenApiParameter("with", description="A run's id, or its key. Default: the reference."),
        *GOAL,
    ],
    responses={200: Described(levers_json.ComparisonJson, "The causes."), 400: REFUSAL},
)
@api_view()
def compare_run(request: Request, id: int) -> Response:
    """Why it took longer or less than another run, in causes that add up."""
    row, goal = _asked(request, id, ["with"])
    comparison = compare(row, find_other(row, request.query_params.get("with")), goal)
    return Response(to_jsonable_python(levers_json.comparison_json(comparison)))


def _asked(request: Request, id: int, others: Iterable[str]) -> tuple[Run, Goal]:
    row, query = get_object_or_404(Run.objects.select_related("scenario"), id=id), request.query_params
    check_names(query, [*others, "task", "milestone"])
    return row, goal_of(row, cached_run(row).snapshot(), query.get("task"), query.get("milestone"))

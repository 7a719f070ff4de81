from django.shortcuts import get_object_or_404
from drf_spectacular.utils import OpenApiParameter, OpenApiResponse, extend_schema
from rest_framework.decorators import api_view
from rest_framework.request import Request
from rest_framework.response import Response

from analytics.explain import explain
from analytics.explain_json import ExplanationJson, as_json
from monitor.api.schemas import REFUSAL, schema_of
from monitor.models import Run
from monitor.store.read import load_run


@extend_schema(
    operation_id="runs_explain",
    parameters=[
        OpenApiParameter(
            "task", description="The name or short name of the path's target. Default: the last task."
        ),
        OpenApiParameter("at", description="An ISO 8601 time: the run as it stood then."),
    ],
    responses={200: OpenApiResponse(schema_of(ExplanationJson), "The diagnosis."), 400: REFUSAL},
)
@api_view()
def explain_run(request: Request, id: int) -> Response:
    """Where the run's time went: its critical path, slack and parallelism."""
    stored = load_run(get_object_or_404(Run, id=id).id)
    return Response(
        as_json(explain(stored, request.query_params.get("task"), request.query_params.get("at")))
    )

"""Where commands report: `tasker exec`, and a crontab's curl."""

from typing import Any

from drf_spectacular.utils import OpenApiParameter, extend_schema, inline_serializer
from rest_framework import serializers
from rest_framework.decorators import api_view, authentication_classes
from rest_framework.exceptions import NotFound, PermissionDenied
from rest_framework.request import Request
from rest_framework.response import Response

from monitor.accounts.api import ReporterAuthentication, Scope, check_may_operate
from monitor.api import schemas
from monitor.api.bodies import body_of
from monitor.documents.schema import DEFAULT_NAMESPACE
from monitor.lib.locks import patiently
from monitor.lib.refusals import Refusal
from monitor.sources.commands import pings
from monitor.sources.commands.reports import read_report, take

ENDINGS: dict[str, dict[str, Any] | None] = {"start": None, "success": {}, "failure": {"failed": True}}
ENDINGS |= {str(status): {"exit_status": status} for status in range(256)}


class PingNames(serializers.Serializer[None]):
    scenario = serializers.CharField(max_length=250, required=False, help_text="Default: the token's.")
    namespace = serializers.CharField(max_length=250, required=False)
    task = serializers.CharField(max_length=250, required=False, help_text="Default: the scenario's name.")
    key = serializers.CharField(max_length=250, required=False, help_text="Of its run. Default: a new one.")
    after = serializers.ListField(
        child=serializers.CharField(max_length=250), max_length=1000, required=False
    )


@extend_schema(exclude=True)  # only the wrapper speaks this
@api_view(["GET", "POST"])
@authentication_classes([ReporterAuthentication])
def reports(request: Request) -> Response:
    """202 tells the wrapper that it has reached a console, and 422 that sending it again would not help."""
    check_may_operate(request)
    if request.method == "POST":
        try:
            report = read_report(body_of(request))
        except Refusal as refusal:
            return Response({"detail": str(refusal).encode(errors="replace").decode()}, status=422)
        _check_scope(request, report.namespace, report.scenario)
        report.is_scoped = isinstance(request.auth, Scope)
        take(report)
    return Response({}, status=202)


@extend_schema(
    request={"text/plain": {"type": "string", "description": "The job's output, if you wish."}},
    parameters=[
        PingNames,
        OpenApiParameter("event", str, "path", description="start, success, failure, or an exit status."),
    ],
    responses={200: inline_serializer("Ping", {"run": serializers.IntegerField()}), 400: schemas.REFUSAL},
)
@api_view(["POST"])
@authentication_classes([ReporterAuthentication])
def ping(request: Request, event: str) -> Response:
    """Report a job's start or its end."""
    if event not in ENDINGS:
        raise NotFound("The URL should end with start, success, failure, or an exit status from 0 to 255.")
    (given := PingNames(data=request.query_params)).is_valid(raise_exception=True)
    scope = request.auth._asdict() if isinstance(request.auth, Scope) else {}
    names = {"namespace": DEFAULT_NAMESPACE} | scope | given.validated_data
    if "scenario" not in names:
        raise Refusal("add ?scenario=NAME, or use a token from `tasker token USER --scenario NAME`")
    _check_scope(request, names["namespace"], names["scenario"])
    names.setdefault("task", names["scenario"])
    output = request.body.decode(errors="replace")
    return Response({"run": patiently(lambda: pings.ping(names, ENDINGS[event], output))})


def _check_scope(request: Request, namespace: str, scenario: str | None) -> None:
    if isinstance(scope := request.auth, Scope) and scope != (namespace, scenario):
        raise PermissionDenied(
            f"This token can only report the scenario {scope.scenario} in the namespace {scope.namespace}."
        )

"""OpenLineage's standard URL."""

from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import serializers
from rest_framework.decorators import api_view
from rest_framework.request import Request
from rest_framework.response import Response

from monitor.api import schemas
from monitor.api.bodies import body_of
from monitor.lib.refusals import Refusal
from monitor.sources import status
from monitor.sources.openlineage import folding, storage
from monitor.sources.openlineage.facts import read_events

RECEIPT = {"type": "object", "properties": {"events": {"type": "integer"}}}


@extend_schema(
    request={
        "application/json": {"oneOf": [{"type": "object"}, {"type": "array", "items": {"type": "object"}}]}
    },
    parameters=[OpenApiParameter("namespace", str, description="Of the scenarios that these events make.")],
    responses={200: RECEIPT, 400: schemas.REFUSAL},
)
@api_view(["POST"])
def events(request: Request) -> Response:
    """An OpenLineage run event, or a list of them, plain or with `Content-Encoding: gzip`."""
    sender = request.user.get_username()
    try:
        namespace = serializers.CharField(max_length=250, allow_blank=True).run_validation(
            request.query_params.get("namespace", "")
        )
        notices = list(read_events(body_of(request), namespace))
    except Refusal as refusal:
        status.record_error(folding.source_of(sender), f"An event was refused: {refusal}", failing=False)
        raise
    storage.keep(notices, sender)
    folding.wake_folder()
    return Response({"events": len(notices)})

"""OpenLineage's standard address."""

import gzip
import io
import zlib

from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import serializers
from rest_framework.decorators import api_view
from rest_framework.request import Request
from rest_framework.response import Response

from monitor.api import schemas
from monitor.lib.refusals import MAX_REQUEST_BYTES, Refusal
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
        notices = list(read_events(_body(request), namespace))
    except Refusal as refusal:
        status.record_error(folding.source_of(sender), f"An event was refused: {refusal}", failing=False)
        raise
    storage.keep(notices, sender)
    folding.wake_folder()
    return Response({"events": len(notices)})


def _body(request: Request) -> bytes:
    encoding = request.headers.get("Content-Encoding", "identity").lower()
    if encoding == "identity":
        return request.body
    try:
        with gzip.open(io.BytesIO(request.body)) as packed:
            body = packed.read(MAX_REQUEST_BYTES + 1)
    except (OSError, EOFError, zlib.error):
        raise Refusal("the body should be plain, or whole and in gzip, as Content-Encoding says") from None
    if len(body) > MAX_REQUEST_BYTES:
        raise Refusal(f"a request may be at most {MAX_REQUEST_BYTES // 10**6} MB, unpacked")
    return body

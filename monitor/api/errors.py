from typing import Any

from rest_framework.response import Response
from rest_framework.views import exception_handler

from monitor.refusals import Refusal


def with_refusals(error: Exception, context: dict[str, Any]) -> Response | None:
    if isinstance(error, Refusal):
        # A refusal may quote half a surrogate pair, which cannot be sent.
        return Response({"detail": str(error).encode(errors="replace").decode()}, status=400)
    return exception_handler(error, context)

from typing import Any

from django.conf import settings
from django.core.exceptions import TooManyFieldsSent, TooManyFilesSent
from rest_framework.response import Response
from rest_framework.views import exception_handler

from monitor.importing.report import Conflict
from monitor.lib.refusals import Overloaded, Refusal


def with_refusals(error: Exception, context: dict[str, Any]) -> Response | None:
    if isinstance(error, TooManyFilesSent | TooManyFieldsSent):
        most = settings.DATA_UPLOAD_MAX_NUMBER_FILES, settings.DATA_UPLOAD_MAX_NUMBER_FIELDS
        error = Refusal(
            "a request may have at most {:,} files and {:,} fields; send it in parts".format(*most)
        )
    if isinstance(error, Overloaded):
        return Response({"detail": str(error)}, status=503, headers={"Retry-After": "10"})
    if isinstance(error, Refusal):
        # A refusal may quote half a surrogate pair, which cannot be sent.
        detail = {"detail": str(error).encode(errors="replace").decode()}
        return Response(detail | (error.report.as_json() if isinstance(error, Conflict) else {}), status=400)
    return exception_handler(error, context)

from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import api_view
from rest_framework.request import Request
from rest_framework.response import Response

from monitor.accounts.api import check_may_operate
from monitor.api import schemas
from monitor.models import Attempt
from monitor.sources.logs import Log
from monitor.sources.reading_logs import log_of


class LogSerializer(serializers.Serializer[Log]):
    lines = serializers.ListField(child=serializers.CharField(allow_blank=True))
    error_at = serializers.IntegerField(
        allow_null=True, help_text="The position of the error's line, from 0."
    )
    is_cut = serializers.BooleanField(help_text="Its beginning is left out.")


@extend_schema(responses={200: LogSerializer, 400: schemas.REFUSAL})
@api_view()
def log(request: Request, id: int) -> Response:
    """For operators and admins: the attempt's log, fetched from its source now."""
    check_may_operate(request)
    return Response(LogSerializer(log_of(get_object_or_404(Attempt, id=id))).data)

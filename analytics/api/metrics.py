from typing import Any

from django.http import HttpResponse
from drf_spectacular.utils import extend_schema
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from rest_framework.decorators import api_view, renderer_classes
from rest_framework.renderers import JSONRenderer
from rest_framework.request import Request

from analytics.metrics.families import Installation


class AsText(JSONRenderer):
    """Lets in a scraper that accepts nothing but text."""

    media_type = "text/plain"


@extend_schema(exclude=True)
@api_view()
@renderer_classes([JSONRenderer, AsText])
def metrics(request: Request) -> Any:
    return HttpResponse(generate_latest(Installation()), content_type=CONTENT_TYPE_PLAIN_0_0_4)

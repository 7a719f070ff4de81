"""Resource samples."""

from typing import Any

import django_filters as filters
from django.db.models import QuerySet
from drf_spectacular.utils import OpenApiExample, extend_schema
from rest_framework import generics, serializers
from rest_framework.decorators import api_view
from rest_framework.generics import get_object_or_404
from rest_framework.request import Request
from rest_framework.response import Response

from analytics.models import Sample, Series
from analytics.resources.schema import Samples, read_samples
from analytics.resources.store import store_samples
from monitor.api.paging import ById
from monitor.api.schemas import REFUSAL, Described, schema_of

EXAMPLE = [{"source": "warehouse", "series": "Queued queries", "unit": "queries", "value": 12}]


class SeriesSerializer(serializers.ModelSerializer[Series]):
    class Meta:
        model = Series
        fields = ("id", "source", "name", "unit", "is_example")


class SampleSerializer(serializers.ModelSerializer[Sample]):
    class Meta:
        model = Sample
        fields = ("at", "value")


class SampleFilter(filters.FilterSet):
    since = filters.IsoDateTimeFilter("at", lookup_expr="gte")
    until = filters.IsoDateTimeFilter("at", lookup_expr="lte")


class ByTime(ById):
    ordering = ("at",)


class AllSeries(generics.ListAPIView[Series]):
    queryset = Series.objects.all()
    serializer_class, pagination_class = SeriesSerializer, ById
    filterset_fields = ("source", "name")


class SamplesOfSeries(generics.ListAPIView[Sample]):
    queryset = Sample.objects.all()
    serializer_class, pagination_class, filterset_class = SampleSerializer, ByTime, SampleFilter

    def filter_queryset(self, queryset: QuerySet[Any, Any]) -> QuerySet[Any, Any]:
        return super().filter_queryset(
            queryset.filter(series=get_object_or_404(Series, id=self.kwargs["id"]))
        )


@extend_schema(
    request={"application/json": schema_of(Samples, "validation")},
    responses={201: Described(dict[str, int], "How many were `stored`."), 400: REFUSAL},
    examples=[OpenApiExample("One sample, taken now", value=EXAMPLE, request_only=True)],
)
@api_view(["POST"])
def samples(request: Request) -> Response:
    """Store up to 10,000 samples, all or none. A value replaces the one stored for its moment."""
    documents = read_samples(request.body)
    store_samples(documents)
    return Response({"stored": len(documents)}, status=201)

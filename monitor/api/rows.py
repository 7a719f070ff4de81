"""Replies made of the SQL functions' rows: their parameters, their JSON, and their pages."""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any, Generic, TypeVar

from pydantic import FiniteFloat, TypeAdapter
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.utils.urls import replace_query_param
from typing_extensions import TypedDict

from monitor.api.parameters import Parameters

Row = TypeVar("Row")
Position = tuple[float, ...]
POSITION = TypeAdapter(tuple[FiniteFloat, ...])


class Page(TypedDict, Generic[Row]):
    next: str | None
    results: list[Row]


class PageParameters(Parameters):
    page_size = serializers.IntegerField(min_value=1, max_value=10_000, default=1000)
    cursor = serializers.CharField(required=False, help_text="From `next`.")

    def validate_cursor(self, cursor: str) -> Position | None:
        try:
            return POSITION.validate_json(urlsafe_b64decode(cursor)) if cursor else None
        except ValueError:
            raise serializers.ValidationError("Follow `next` as it was given.") from None


def as_json(row: Any) -> Any:
    kind: type = type(row)
    return _adapter(kind).dump_python(row, mode="json")


def page(
    request: Request, parameters: dict[str, Any], rows: Iterable[Row], position: Callable[[Row], Position]
) -> Response:
    """The rows come in order of `position`. A cursor holds one, so rows that come or go shift no page."""
    cursor, size = parameters.get("cursor"), parameters["page_size"]
    rest = [row for row in rows if not cursor or position(row) > cursor]
    following = None
    if len(rest) > size:
        last = urlsafe_b64encode(POSITION.dump_json(position(rest[size - 1]))).decode()
        following = replace_query_param(request.build_absolute_uri(), "cursor", last)
    return Response({"next": following, "results": list(map(as_json, rest[:size]))})


@cache
def _adapter(row: type) -> TypeAdapter[Any]:
    return TypeAdapter(row)

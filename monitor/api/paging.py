from typing import Any

from django.core import exceptions
from rest_framework.exceptions import NotFound, ValidationError
from rest_framework.pagination import CursorPagination
from rest_framework.request import Request

from monitor.models.runs import NEWEST_FIRST


class ById(CursorPagination):
    ordering: tuple[str, ...] = ("id",)
    page_size: int = 100
    page_size_query_param = "page_size"
    max_page_size: int = 1000

    def get_page_size(self, request: Request) -> int:
        size = request.query_params.get("page_size") or str(self.page_size)
        if not (size.isdecimal() and len(size) < 9 and 1 <= int(size) <= self.max_page_size):
            raise ValidationError({"page_size": [f"Give a number from 1 to {self.max_page_size}."]})
        return int(size)

    def paginate_queryset(self, queryset: Any, request: Request, view: Any = None) -> list[Any] | None:
        try:
            return super().paginate_queryset(queryset, request, view)
        except (NotFound, exceptions.ValidationError, ValueError):
            raise ValidationError({"cursor": ["Follow `next` as it was given."]}) from None

    def get_paginated_response_schema(self, schema: dict[str, Any]) -> dict[str, Any]:
        link = {"type": ["string", "null"], "format": "uri"}  # DRF writes this as OpenAPI 3.0 does
        properties = {"next": link, "previous": link, "results": schema}
        return {"type": "object", "required": list(properties), "properties": properties}


class NewestFirst(ById):
    ordering = NEWEST_FIRST


class LatestFirst(ById):
    ordering = ("-id",)

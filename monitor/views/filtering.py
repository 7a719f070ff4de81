"""Applies the filters that a URL names."""

from functools import cache
from typing import Any

from django.db.models import QuerySet
from django_filters import FilterSet


def filtered_by(kind: type[FilterSet], given: dict[str, Any], rows: QuerySet[Any]) -> QuerySet[Any]:
    """One whose value is not valid is left out."""
    used = frozenset(filter(given.get, kind.base_filters))
    return _with_only(kind, used)(given, rows).qs if used else rows


def errors_of(kind: type[FilterSet], given: dict[str, Any]) -> Any:
    used = frozenset(filter(given.get, kind.base_filters))
    return _with_only(kind, used)(given).errors if used else {}


@cache
def _with_only(kind: type[FilterSet], names: frozenset[str]) -> type[FilterSet]:
    """Setting up all the filters takes longer than the query."""
    return type(kind.__name__, (kind,), dict.fromkeys(kind.base_filters.keys() - names))

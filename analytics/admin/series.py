from typing import Any

from django.contrib import admin
from django.http import HttpRequest

from analytics.models import Series


@admin.register(Series)
class SeriesAdmin(admin.ModelAdmin[Series]):
    list_display = ("source", "name", "unit", "is_example")
    readonly_fields = ("source", "name", "is_example")
    search_fields = ("source", "name")
    ordering = ("source", "name")

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        """Django would list every sample."""
        return [f"{series}, with all its samples" for series in objs], {}, set(), []

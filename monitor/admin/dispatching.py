"""Limits, which an admin may change while runs are running, and the log."""

from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from monitor.admin.runs import ReadOnlyAdmin
from monitor.dispatch import capacities
from monitor.models import Action, Capacity


class CapacityForm(forms.ModelForm[Capacity]):
    reason = forms.CharField(required=False, max_length=2000, help_text="Why, for the log.")


@admin.register(Capacity)
class CapacityAdmin(admin.ModelAdmin[Capacity]):
    form = CapacityForm
    fields = ("limit", "load", "reason")
    list_display = ("applies_to", "limit", "load")
    list_filter = ("scope",)
    search_fields = ("name", "scenario__name")
    ordering = ("-scenario", "-scope", "name")

    def applies_to(self, capacity: Capacity) -> str:
        return str(capacity)

    def get_queryset(self, request: HttpRequest) -> QuerySet[Capacity]:
        capacities.of_installation()
        return super().get_queryset(request).select_related("scenario")

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Capacity | None = None) -> bool:
        return False

    def save_model(self, request: HttpRequest, obj: Capacity, form: Any, change: bool) -> None:
        values = {lever: getattr(obj, lever) for lever in capacities.LEVERS if lever in form.changed_data}
        capacities.change(obj.id, values, request.user.get_username(), form.cleaned_data["reason"])


@admin.register(Action)
class ActionAdmin(ReadOnlyAdmin):
    list_display = ("at", "who", "scenario", "run_id", "text", "reason")
    list_filter = ("scenario",)
    list_select_related = ("scenario",)

"""Scenarios. An admin sets only their owners."""

from typing import Any

from django import forms
from django.contrib import admin
from django.contrib.postgres.forms import SimpleArrayField
from django.db.models import Model
from django.http import HttpRequest
from django.urls import reverse
from django.utils.html import format_html

from monitor.admin.runs import ReadOnlyAdmin, list_link
from monitor.models import Scenario
from monitor.store.teams import set_owners


class OwnersForm(forms.ModelForm[Scenario]):
    owners = SimpleArrayField(
        forms.CharField(max_length=250),
        required=False,
        max_length=100,
        widget=forms.TextInput({"size": 60}),
        help_text="Separated by commas. Once you change them, no source overwrites them.",
    )
    from_source = forms.BooleanField(label="Let its source name the owners again", required=False)


@admin.register(Scenario)
class ScenarioAdmin(ReadOnlyAdmin):
    form = OwnersForm
    fields = ("name", "namespace", "tags", "owners", "owners_set_by_admin", "from_source")
    readonly_fields = ("name", "namespace", "tags", "owners_set_by_admin")
    list_display = ("name", "namespace", "owners", "is_example", "its_runs", "its_milestones")
    list_select_related = ("expectation",)
    list_filter = ("namespace", "is_example")
    search_fields = ("name", "namespace")
    ordering = sortable_by = ("namespace", "name")  # type: ignore[assignment]

    def has_change_permission(self, request: HttpRequest, obj: Model | None = None) -> bool:
        return request.user.is_superuser

    def save_model(self, request: HttpRequest, obj: Scenario, form: Any, change: bool) -> None:
        if form.has_changed():
            set_owners(
                obj, None if form.cleaned_data["from_source"] else obj.owners, request.user.get_username()
            )

    @admin.display(description="Runs")
    def its_runs(self, scenario: Scenario) -> str:
        return list_link("run", "scenario__id__exact", scenario.id, "Runs")

    @admin.display(description="Milestones and schedule")
    def its_milestones(self, scenario: Scenario) -> str:
        if hasattr(scenario, "expectation"):
            change = reverse("admin:monitor_expectation_change", args=[scenario.expectation.id])
            return format_html('<a href="{}">Change</a>', change)
        return format_html(
            '<a href="{}?scenario={}">Set</a>', reverse("admin:monitor_expectation_add"), scenario.id
        )

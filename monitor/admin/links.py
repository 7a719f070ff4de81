"""Where an admin states links between scenarios, and sees those that sources report."""

from typing import Any

from django import forms
from django.contrib import admin
from django.http import HttpRequest

from monitor.lib.forms import as_field_error
from monitor.lib.refusals import Refusal
from monitor.models import Scenario, ScenarioLink
from monitor.store import stating_links
from monitor.store.stating_links import ADMIN, FIELDS, STATED_KINDS

SCENARIOS = Scenario.objects.order_by("namespace", "name")


class LinkForm(forms.ModelForm[ScenarioLink]):
    above = forms.ModelChoiceField(SCENARIOS, label="Upstream scenario")
    upstream_task = forms.CharField(required=False, max_length=500, help_text="Empty means its whole run.")
    below = forms.ModelChoiceField(SCENARIOS, label="Downstream scenario")
    kind = forms.ChoiceField(choices=STATED_KINDS, initial="trigger")
    task = forms.CharField(
        required=False, max_length=500, label="Waiting task", help_text="Empty means its whole run."
    )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if (link := self.instance).id:
            self.initial["above"] = SCENARIOS.filter(
                namespace=link.upstream_namespace, name=link.upstream
            ).first()
            self.initial["below"] = SCENARIOS.filter(namespace=link.namespace, name=link.scenario).first()

    def clean(self) -> None:
        if self.errors:
            return
        given = self.cleaned_data
        with as_field_error():
            link = stating_links.checked_link(
                given["above"], given["below"], given["kind"], given["upstream_task"], given["task"]
            )
            if (alike := stating_links.stated_alike(link)) and alike.id != self.instance.id:
                raise Refusal("this link is stated already")
        for field in (*FIELDS, "origin"):
            setattr(self.instance, field, getattr(link, field))
        given.update(upstream_task=link.upstream_task, task=link.task)


@admin.register(ScenarioLink)
class ScenarioLinkAdmin(admin.ModelAdmin[ScenarioLink]):
    list_display = ("__str__", "upstream_task", "task", "kind", "origin", "seen_at")
    list_filter = ("origin", "kind", "namespace")
    search_fields = ("upstream", "scenario")
    ordering = ("namespace", "scenario", "upstream", "id")
    actions = None

    def get_fields(self, request: HttpRequest, obj: ScenarioLink | None = None) -> tuple[str, ...]:
        if self.has_change_permission(request, obj):
            return "above", "upstream_task", "below", "kind", "task"
        return *FIELDS, "origin", "stated_by", "seen_at"

    def get_form(
        self, request: HttpRequest, obj: ScenarioLink | None = None, change: bool = False, **kwargs: Any
    ) -> Any:
        if self.has_change_permission(request, obj):
            kwargs["form"] = LinkForm
        return super().get_form(request, obj, change, **kwargs)

    def has_change_permission(self, request: HttpRequest, obj: ScenarioLink | None = None) -> bool:
        return super().has_change_permission(request, obj) and (obj is None or obj.origin == ADMIN)

    def has_delete_permission(self, request: HttpRequest, obj: ScenarioLink | None = None) -> bool:
        return self.has_change_permission(request, obj)

    def save_model(self, request: HttpRequest, obj: ScenarioLink, form: Any, change: bool) -> None:
        stating_links.save_link(obj, request.user.get_username())

    def delete_model(self, request: HttpRequest, obj: ScenarioLink) -> None:
        stating_links.remove_link(obj, request.user.get_username())

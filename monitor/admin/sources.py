"""Saved Airflow sources, which `serve` follows."""

from typing import Any

from django import forms
from django.contrib import admin
from django.core.validators import MinValueValidator
from django.http import HttpRequest, HttpResponseRedirect
from django.urls import reverse
from django.utils.text import capfirst

from monitor.following import saving
from monitor.lib.refusals import Refusal
from monitor.models import Source
from monitor.sources.airflow.credentials import checked_url

OF_AIRFLOW = (
    (None, {"fields": ("name", "url", "credentials", "active")}),
    ("Which runs", {"fields": ("namespace", "dags", "tags", "since")}),
    ("Seldom needed", {"fields": ("public_url", "poll_seconds", "silent_minutes")}),
)


class SourceForm(forms.ModelForm[Source]):
    def clean_url(self) -> str:
        return self._address("url")

    def clean_public_url(self) -> str:
        return self.cleaned_data["public_url"] and self._address("public_url")

    def clean_name(self) -> str:
        name: str = self.cleaned_data["name"]
        if Source.objects.filter(kind="airflow", name=name).exclude(id=self.instance.id).exists():
            raise forms.ValidationError("Another source has this name.")
        return name

    def clean_poll_seconds(self) -> int:
        seconds: int = self.cleaned_data["poll_seconds"]
        MinValueValidator(1)(seconds)
        return seconds

    def clean(self) -> None:
        if self.instance.kind != "airflow" or self.errors:
            return
        source = Source(id=self.instance.id, **self.cleaned_data)
        for field, check in ("credentials", saving.check_credentials), ("namespace", saving.check_namespace):
            try:
                check(source)
            except Refusal as refusal:
                self.add_error(field, capfirst(f"{refusal}."))
        if source.poll_seconds >= 60 * source.silent_minutes:
            self.add_error("silent_minutes", "It would be stale between two polls.")

    def _address(self, field: str) -> str:
        try:
            return checked_url(self.cleaned_data[field])
        except Refusal as refusal:
            self.data = {**dict(self.data.items()), field: ""}  # it may hold a password
            raise forms.ValidationError(capfirst(f"{refusal}.")) from None


@admin.register(Source)
class SourceAdmin(admin.ModelAdmin[Source]):
    form = SourceForm
    list_display = ("name", "kind", "url", "namespace", "active")

    def get_fieldsets(self, request: HttpRequest, obj: Source | None = None) -> Any:
        if obj is None or obj.kind == "airflow":
            return OF_AIRFLOW
        return ((None, {"fields": ("active", "silent_minutes")}),)

    def save_model(self, request: HttpRequest, obj: Source, form: Any, change: bool) -> None:
        saving.save(obj, {name for name, it in form.cleaned_data.items() if it != form.initial.get(name)})

    def response_post_save_add(self, request: HttpRequest, obj: Source) -> HttpResponseRedirect:
        return HttpResponseRedirect(reverse("sources"))

    def response_post_save_change(self, request: HttpRequest, obj: Source) -> HttpResponseRedirect:
        return HttpResponseRedirect(reverse("sources"))

"""Saved sources, which `serve` follows."""

from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponseRedirect
from django.urls import reverse

from monitor.models import Source
from monitor.sources import settings
from monitor.sources.registry import FOLLOWERS


@admin.register(Source)
class SourceAdmin(admin.ModelAdmin[Source]):
    list_display = ("name", "kind", "url", "namespace", "active")

    def get_form(
        self, request: HttpRequest, obj: Source | None = None, change: bool = False, **more: Any
    ) -> Any:
        return super().get_form(request, obj, change, **more, form=_form_for(request, obj) or self.form)

    def get_fieldsets(self, request: HttpRequest, obj: Source | None = None) -> Any:
        if (form := _form_for(request, obj)) is None:
            return ((None, {"fields": ("active", "silent_minutes")}),)
        return (
            (None, {"fields": ("name", "url", "credentials", "active")}),
            ("Which runs", {"fields": ("namespace", *form.options, "since")}),
            ("Seldom needed", {"fields": ("public_url", "poll_seconds", "silent_minutes")}),
        )

    def save_model(self, request: HttpRequest, obj: Source, form: Any, change: bool) -> None:
        changed = {name for name, it in form.cleaned_data.items() if it != form.initial.get(name)}
        settings.save(obj, {"options" if name in obj.options else name for name in changed})

    def delete_model(self, request: HttpRequest, obj: Source) -> None:
        settings.give_up_runs(obj)
        obj.delete()

    def delete_queryset(self, request: HttpRequest, queryset: QuerySet[Source]) -> None:
        for source in queryset:
            self.delete_model(request, source)

    def response_post_save_add(self, request: HttpRequest, obj: Source) -> HttpResponseRedirect:
        return HttpResponseRedirect(reverse("sources"))

    response_post_save_change = response_post_save_add


def _form_for(request: HttpRequest, source: Source | None) -> type[settings.SettingsForm] | None:
    """None for one that a command or a sender has made, whose settings are theirs."""
    if source is None:
        return FOLLOWERS.get(request.GET.get("system", ""), next(iter(FOLLOWERS.values()))).form
    return FOLLOWERS[source.kind].form if source.kind in FOLLOWERS else None

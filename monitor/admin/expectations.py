"""Where an admin gives a scenario milestones and an expected schedule."""

from collections import defaultdict
from collections.abc import Callable
from itertools import islice
from typing import Any
from zoneinfo import ZoneInfo

from django import forms
from django.contrib import admin
from django.db.models import Q, QuerySet
from django.http import HttpRequest
from django.utils import timezone

from monitor.documents.schedules import Schedule
from monitor.documents.schema import MAX_MILESTONES
from monitor.documents.values import valid_deadline, valid_schedule, valid_zone
from monitor.lib.refusals import quote
from monitor.lib.topics import Topic
from monitor.models import Expectation, Milestone, NamedTask, Scenario
from monitor.store.announcing import announce
from monitor.store.expectations import changing, zone_of


def checked(text: str, check: Callable[[str], str]) -> str:
    try:
        return text and check(text)
    except ValueError as error:
        raise forms.ValidationError(f"It {error}.") from None


class ExpectationForm(forms.ModelForm[Expectation]):
    def clean_schedule(self) -> str:
        return checked(self.cleaned_data["schedule"], valid_schedule)

    def clean_timezone(self) -> str:
        return checked(self.cleaned_data["timezone"], valid_zone)


class NamesField(forms.CharField):
    widget = forms.Textarea(attrs={"rows": 2, "cols": 34})

    def prepare_value(self, value: Any) -> Any:
        return "\n".join(value) if isinstance(value, list) else value

    def has_changed(self, initial: Any, data: Any) -> bool:
        return super().has_changed(self.prepare_value(initial), data)


class MilestoneForm(forms.ModelForm[Milestone]):
    tasks = NamesField(required=False, label="Tasks, one a line; none for the whole run")

    class Meta:
        widgets = {"name": forms.TextInput({"size": 22}), "deadline": forms.TextInput({"size": 10})}

    def __init__(self, *args: Any, scenario_id: int | None = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.scenario_id = scenario_id

    def clean_deadline(self) -> str:
        return checked(self.cleaned_data["deadline"].lower(), valid_deadline)

    def clean_tasks(self) -> list[str]:
        """Takes names and short names, and gives the names."""
        typed = list(dict.fromkeys(filter(None, map(str.strip, self.cleaned_data["tasks"].splitlines()))))
        tasks, meant = NamedTask.objects.filter(scenario_id=self.scenario_id or 0), defaultdict(list)
        for task in tasks.filter(Q(name__in=typed) | Q(label__in=typed)).order_by("name"):
            meant[task.label].append(task.name)
            meant[task.name].append(task.name)
        for text in typed:
            if not meant[text]:
                similar = ", ".join(map(str, tasks.filter(name__icontains=text).order_by("name")[:5]))
                hint = f" Did you mean {similar}?" if similar else ""
                raise forms.ValidationError(f"This scenario has no task {quote(text)}.{hint}")
            if text not in meant[text] and len(meant[text]) > 1:
                raise forms.ValidationError(f"{quote(text)} could be {' or '.join(meant[text][:5])}.")
        return [text if text in meant[text] else meant[text][0] for text in typed]


class MilestoneFormSet(forms.BaseInlineFormSet[Milestone, Expectation, forms.ModelForm[Milestone]]):
    def get_form_kwargs(self, index: int | None) -> dict[str, Any]:
        return {"scenario_id": self.instance.scenario_id}


class MilestoneInline(admin.TabularInline[Milestone, Expectation]):
    model, form, formset = Milestone, MilestoneForm, MilestoneFormSet
    fields = ("name", "tasks", "deadline")
    extra, max_num = 1, MAX_MILESTONES


@admin.register(Expectation)
class ExpectationAdmin(admin.ModelAdmin[Expectation]):
    form, inlines = ExpectationForm, (MilestoneInline,)
    fields = ("scenario", "schedule", "timezone", "next_starts")
    list_display = ("scenario", "schedule", "timezone", "its_milestones")
    search_fields = ("scenario__name",)

    def get_queryset(self, request: HttpRequest) -> QuerySet[Expectation]:
        return super().get_queryset(request).select_related("scenario").prefetch_related("milestones")

    def get_readonly_fields(self, request: HttpRequest, obj: Expectation | None = None) -> tuple[str, ...]:
        return ("scenario", "next_starts") if obj else ("next_starts",)

    def formfield_for_foreignkey(self, db_field: Any, request: Any, **kwargs: Any) -> Any:
        free = Scenario.objects.filter(expectation=None).order_by("namespace", "name")
        return super().formfield_for_foreignkey(db_field, request, queryset=free, **kwargs)

    def save_related(self, request: HttpRequest, form: Any, formsets: Any, change: bool) -> None:
        with changing(form.instance):
            super().save_related(request, form, formsets, change)

    def delete_model(self, request: HttpRequest, obj: Expectation) -> None:
        self.delete_queryset(request, Expectation.objects.filter(id=obj.id))

    def delete_queryset(self, request: HttpRequest, queryset: QuerySet[Expectation]) -> None:
        announce([], list(queryset.values_list("scenario_id", flat=True)), topics=[Topic.EVERYTHING])
        queryset.delete()

    @admin.display(description="Milestones")
    def its_milestones(self, expectation: Expectation) -> str:
        return ", ".join(f"{it.name} {it.deadline}".strip() for it in expectation.milestones.all())

    @admin.display(description="Next starts")
    def next_starts(self, expectation: Expectation) -> str:
        if not (expectation.id and expectation.schedule):
            return "-"
        latest = expectation.scenario.runs.order_by("-listed_at").first()
        zone = zone_of(latest, expectation) if latest else ZoneInfo(expectation.timezone or "UTC")
        ticks = islice(Schedule(expectation.schedule, zone).ticks(timezone.now()), 3)
        return ", ".join(f"{tick.astimezone(zone):%a %Y-%m-%d %H:%M}" for tick in ticks) + f" ({zone.key})"

"""Where an admin gives a scenario milestones and an expected schedule."""

from itertools import islice
from typing import Any
from zoneinfo import ZoneInfo

from django import forms
from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils import timezone

from monitor.documents.calendars import WEEKDAYS
from monitor.documents.schedules import Schedule
from monitor.documents.schema import MAX_MILESTONES
from monitor.lib.forms import as_field_error
from monitor.lib.topics import Topic
from monitor.models import Expectation, Milestone, Scenario, choices
from monitor.store.announcing import announce
from monitor.store.expectations import changing
from monitor.store.setting_deadlines import CHECKS, SETTINGS, check_zone, checked, task_names

MOST_TICKS = 2000  # looked through for the next that its calendar has


class CheckedForm(forms.ModelForm[Any]):
    def clean(self) -> None:
        super().clean()
        for field in CHECKS.keys() & self.cleaned_data.keys():
            try:
                with as_field_error():
                    self.cleaned_data[field] = checked(field, self.cleaned_data[field])
            except forms.ValidationError as error:
                self.add_error(field, error)


class ExpectationForm(CheckedForm):
    weekdays = forms.MultipleChoiceField(
        choices=choices(WEEKDAYS),
        required=False,
        widget=forms.CheckboxSelectMultiple,
        help_text="With none selected, every day is due.",
    )
    from_now_on = forms.BooleanField(
        required=False, help_text="Otherwise a milestone's first deadline is applied to its past runs too."
    )


class NamesField(forms.CharField):
    widget = forms.Textarea(attrs={"rows": 2, "cols": 34})

    def prepare_value(self, value: Any) -> Any:
        return "\n".join(value) if isinstance(value, list) else value

    def has_changed(self, initial: Any, data: Any) -> bool:
        return super().has_changed(self.prepare_value(initial), data)


class MilestoneForm(CheckedForm):
    tasks = NamesField(required=False, label="Tasks, one a line; none for the whole run")

    class Meta:
        widgets = {
            "name": forms.TextInput({"size": 22}),
            "deadline": forms.TextInput({"size": 10}),
            "timezone": forms.TextInput({"size": 16}),
        }

    def __init__(self, *args: Any, scenario_id: int | None = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.scenario_id = scenario_id

    def clean_tasks(self) -> list[str]:
        with as_field_error():
            return task_names(self.scenario_id or 0, self.cleaned_data["tasks"].splitlines())


class MilestoneFormSet(forms.BaseInlineFormSet[Milestone, Expectation, forms.ModelForm[Milestone]]):
    def get_form_kwargs(self, index: int | None) -> dict[str, Any]:
        return {"scenario_id": self.instance.scenario_id}

    def clean(self) -> None:
        super().clean()
        kept = [it.cleaned_data for it in self.forms if it.is_valid() and not it.cleaned_data.get("DELETE")]
        with as_field_error():
            for it in kept or [{}]:
                check_zone(self.instance, it.get("deadline", ""), it.get("timezone", ""))


class MilestoneInline(admin.TabularInline[Milestone, Expectation]):
    model, form, formset = Milestone, MilestoneForm, MilestoneFormSet
    fields = ("name", "tasks", "deadline", "timezone", "target")
    extra, max_num = 1, MAX_MILESTONES


@admin.register(Expectation)
class ExpectationAdmin(admin.ModelAdmin[Expectation]):
    form, inlines = ExpectationForm, (MilestoneInline,)
    fields = ("scenario", *SETTINGS, "next_starts", "from_now_on")
    list_display = ("scenario", "schedule", "timezone", "its_milestones")
    search_fields = ("scenario__name",)

    def get_queryset(self, request: HttpRequest) -> QuerySet[Expectation]:
        return super().get_queryset(request).select_related("scenario").prefetch_related("milestones")

    def get_readonly_fields(self, request: HttpRequest, obj: Expectation | None = None) -> tuple[str, ...]:
        return ("scenario", "next_starts") if obj else ("next_starts",)

    def formfield_for_foreignkey(self, db_field: Any, request: Any, **kwargs: Any) -> Any:
        free = Scenario.objects.filter(expectation=None).order_by("namespace", "name")
        return super().formfield_for_foreignkey(db_field, request, queryset=free, **kwargs)

    def save_model(self, request: HttpRequest, obj: Expectation, form: Any, change: bool) -> None:
        if not change:  # a change is saved with its milestones
            obj.save()

    def save_related(self, request: HttpRequest, form: Any, formsets: Any, change: bool) -> None:
        with changing(form.instance, history=not form.cleaned_data["from_now_on"]):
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
        zone = ZoneInfo(expectation.timezone or (latest and latest.timezone) or "UTC")
        every = islice(Schedule(expectation.schedule, zone).ticks(timezone.now()), MOST_TICKS)
        ticks = islice((it for it in every if expectation.calendar.has(it.astimezone(zone).date())), 3)
        return ", ".join(f"{tick.astimezone(zone):%a %Y-%m-%d %H:%M}" for tick in ticks) + f" ({zone.key})"

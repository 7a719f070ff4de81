"""The form with which an admin sets a deadline, and tries it first."""

from typing import Any
from urllib.parse import urlencode
from zoneinfo import available_timezones

from django import forms
from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils import timezone

from analytics.deliveries.remarks import erase_record
from analytics.deliveries.terms import Terms
from analytics.milestones.card import DEFAULT_MILESTONE
from analytics.sla.trying import Trial
from monitor.documents.calendars import WEEKDAYS, Calendar
from monitor.lib.forms import as_field_error
from monitor.lib.refusals import Refusal
from monitor.lib.wording import count
from monitor.models import Expectation, Scenario, choices
from monitor.models.expectations import DAYS_OF_MONTH
from monitor.store.lookup import find_scenario
from monitor.store.setting_deadlines import CHECKS, check_zone, checked, set_deadlines, task_names
from monitor.views.teams import team_page

MOST_OFFERED = 2000  # task names
OF_THE_SCENARIO = ("schedule", "weekdays", "holidays", "day_of_month")


class DeadlineForm(forms.Form):
    name = forms.CharField(max_length=250)
    tasks = forms.CharField(required=False)
    deadline = forms.CharField(max_length=30)
    timezone = forms.CharField(max_length=100, required=False)
    target = forms.FloatField(min_value=1, max_value=100, required=False)
    schedule = forms.CharField(max_length=250, required=False)
    weekdays = forms.MultipleChoiceField(
        choices=choices(WEEKDAYS), required=False, widget=forms.CheckboxSelectMultiple
    )
    holidays = forms.CharField(max_length=30, required=False)
    day_of_month = forms.ChoiceField(choices={"": "Every such day", **DAYS_OF_MONTH}, required=False)
    tag = forms.ChoiceField(required=False)
    history = forms.BooleanField(required=False)

    def __init__(self, terms: Terms, data: Any) -> None:
        super().__init__(data, initial=_as_set(terms, ""))
        self.terms, self.scenario = terms, terms.scenario
        tagged = {it: Scenario.objects.filter(tags__contains=[it]).count() for it in self.scenario.tags}
        others = {
            tag: f"All {number:,} scenarios with the tag {tag}"
            for tag, number in tagged.items()
            if number > 1
        }
        self.fields["tag"].choices = {"": f"Only {self.scenario}", **others}  # type: ignore[attr-defined]

    def clean_tasks(self) -> list[str]:
        with as_field_error():
            return task_names(self.scenario.id, self.cleaned_data["tasks"].splitlines())

    def clean(self) -> None:
        data = self.cleaned_data
        for field in (*(CHECKS.keys() & data.keys()), ""):
            try:
                with as_field_error():
                    if field:
                        data[field] = checked(field, data[field])
                    elif not self.errors:
                        check_zone(
                            Expectation(scenario=self.scenario, **self.settings(every=True)),
                            data["deadline"],
                            data["timezone"],
                        )
            except forms.ValidationError as error:
                self.add_error(field or "timezone", error)

    def settings(self, every: bool = False) -> dict[str, Any]:
        """Only those that were changed, so that a tag's other scenarios keep their own."""
        data, stored = self.cleaned_data, self.terms.expectation
        found = {it: data.get(it, "") for it in OF_THE_SCENARIO if every or it in self.changed_data}
        if stored and stored.timezone:
            return found | ({"timezone": stored.timezone} if every else {})
        is_new = data.get("schedule") and not (stored and stored.schedule)
        return found | ({"timezone": data.get("timezone", "")} if is_new else {})

    def trial(self) -> Trial:
        data, settings, stored = self.cleaned_data, self.settings(every=True), self.terms.calendar
        calendar = Calendar(
            settings["weekdays"],
            settings["holidays"],
            stored.days_off,
            stored.extra_days,
            settings["day_of_month"],
        )
        zones = settings.get("timezone", ""), data.get("timezone", "")
        return Trial(self.terms, data.get("tasks", []), settings["schedule"], *zones, calendar)


@team_page
def set_deadline_page(request: HttpRequest) -> HttpResponse:
    if not request.user.is_superuser:
        raise PermissionDenied
    try:
        scenario = find_scenario(request.GET.get("scenario", "").replace("\x00", ""))
    except Refusal:
        scenario = None
    if scenario is None:
        return render(request, "analytics/choose_scenario.html", {"has_scenarios": Scenario.objects.exists()})
    terms, name = Terms(scenario.id, timezone.now()), request.GET.get("milestone", "")
    form = DeadlineForm(terms, request.POST or _first_try(terms, name))
    if request.method == "POST" and "try" not in request.POST and (done := _saved(request, form, name)):
        return done
    form.is_valid()
    trial, deadline = form.trial(), form.cleaned_data.get("deadline")
    outcomes = trial.outcomes(deadline) if deadline and "tasks" not in form.errors else []
    context = {
        "scenario": scenario,
        "form": form,
        "trial": trial,
        "outcomes": outcomes,
        "met": sum(is_met for _, is_met in outcomes),
        "due_times": trial.due_times(deadline) if deadline and not form.errors else [],
        "terms": terms,
        "is_set": any(it["name"] == name and "deadline" in it for it in terms.admins),
        "has_one": any(it["name"] == name and "deadline" in it for it in _every_milestone(terms)),
        "others": [it for it in _every_milestone(terms) if it["name"] != name],
        "task_names": scenario.named_tasks.order_by("name")[:MOST_OFFERED],
        "zones": sorted(available_timezones()),
    }
    is_a_try = "try" in request.POST
    page = "analytics/deadline_trial.html" if is_a_try else "analytics/set_deadline.html"
    return render(request, page, context, status=400 if request.method == "POST" and not is_a_try else 200)


def _saved(request: HttpRequest, form: DeadlineForm, name: str) -> HttpResponse | None:
    scenario, who = form.scenario, request.user.get_username()
    if "remove" in request.POST:
        with transaction.atomic():
            set_deadlines([scenario], {}, [], who, removing=lambda it: it == name)
            if "erase" in request.POST:
                erase_record(scenario, name, who)
        messages.success(request, f"“{name}” has no deadline of yours any more.")
        return redirect("sla")
    if not form.is_valid():
        return None
    data = form.cleaned_data
    scenarios = list(Scenario.objects.filter(tags__contains=[data["tag"]])) if data["tag"] else [scenario]
    try:
        set_deadlines(scenarios, form.settings(), [data], who, data["history"])
    except Refusal as refusal:
        form.add_error(None, f"Nothing was set. {refusal}.")
        return None
    where = count(len(scenarios), "scenario") if data["tag"] else scenario
    messages.success(request, f"“{data['name']}” of {where} is now due at {data['deadline']}.")
    scope = {"tag": data["tag"]} if data["tag"] else {"scenario": scenario.full_name}
    return redirect(f"{reverse('sla')}?{urlencode(scope)}")


def _every_milestone(terms: Terms) -> list[Any]:
    return list({it["name"]: it for it in (*terms.declared_at(terms.now), *terms.admins)}.values())


def _as_set(terms: Terms, name: str) -> dict[str, Any]:
    stored = terms.expectation or Expectation()
    milestone: dict[str, Any] = next((it for it in _every_milestone(terms) if it["name"] == name), {})
    own = stored.milestones.filter(name=name).first() if stored.id else None
    return {it: getattr(stored, it) for it in OF_THE_SCENARIO} | {
        "name": name or DEFAULT_MILESTONE,
        "tasks": "\n".join(milestone.get("tasks", [])),
        "deadline": milestone.get("deadline", ""),
        "timezone": milestone.get("timezone") or stored.timezone,
        "target": own and own.target,
        "history": True,
    }


def _first_try(terms: Terms, name: str) -> dict[str, Any]:
    """What is set, or else what history suggests, so that one click is enough."""
    data = _as_set(terms, name)
    if not data["deadline"]:
        (form := DeadlineForm(terms, data)).is_valid()
        data["deadline"] = form.trial().suggestion
    return data

"""Sets deadlines, schedules and calendars, so that they can live in a repository."""

from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import api_view
from rest_framework.request import Request
from rest_framework.response import Response

from monitor.accounts.api import check_is_admin
from monitor.api.parameters import Parameters
from monitor.api.schemas import REFUSAL
from monitor.documents.calendars import WEEKDAYS
from monitor.documents.schema import MAX_MILESTONES
from monitor.lib.locks import patiently
from monitor.lib.refusals import Refusal, check_names, place, quote
from monitor.models import Expectation, Scenario
from monitor.models.expectations import DAYS_OF_MONTH
from monitor.store.lookup import get_scenario
from monitor.store.setting_deadlines import CHECKS, SETTINGS, as_set, checked, set_deadlines

MOST_DATES = 2000


class Strict(serializers.Serializer[Any]):
    def to_internal_value(self, data: Any) -> Any:
        """A misspelt key would silently lose a deadline."""
        values = super().to_internal_value(data)
        check_names(data, list(self.fields))
        for field in CHECKS.keys() & values.keys():
            with place(field):
                values[field] = checked(field, values[field])
        return values


def text(longest: int, help_text: str) -> serializers.CharField:
    return serializers.CharField(max_length=longest, allow_blank=True, default="", help_text=help_text)


def dates(help_text: str) -> serializers.ListField:
    return serializers.ListField(
        child=serializers.DateField(), max_length=MOST_DATES, default=list, help_text=help_text
    )


class MilestoneSetting(Strict):
    name = serializers.CharField(max_length=250)
    tasks = serializers.ListField(
        child=serializers.CharField(max_length=500),
        max_length=1000,
        default=list,
        help_text="None means the whole run.",
    )
    deadline = text(30, "As in 06:00, 06:00+1d or +90m.")
    timezone = text(100, "Of the deadline.")
    target = serializers.FloatField(
        min_value=1, max_value=100, allow_null=True, default=None, help_text="In percent."
    )


class Deadlines(Strict):
    schedule = text(250, "A cron line. Empty means the source's own schedule.")
    timezone = text(100, "Of that schedule, and of deadlines that name none.")
    weekdays = serializers.ListField(child=serializers.ChoiceField(WEEKDAYS), max_length=7, default=list)
    holidays = text(30, "As in US, DE-BY or NYSE.")
    days_off = dates("On which nothing is due.")
    extra_days = dates("Due, whatever the rest says.")
    day_of_month = serializers.ChoiceField(list(DAYS_OF_MONTH), allow_blank=True, default="")
    milestones = MilestoneSetting(many=True, max_length=MAX_MILESTONES, default=list)  # type: ignore[call-arg]
    history = serializers.BooleanField(
        default=True, write_only=True, help_text="A milestone's first deadline applies to its past runs too."
    )


class DeadlinesOfScenario(Deadlines):
    namespace = serializers.CharField()
    scenario = serializers.CharField()


class DeadlinesList(serializers.Serializer[Any]):
    results = DeadlinesOfScenario(many=True)


class Which(Parameters):
    scenario = serializers.CharField(required=False, help_text="NAME, or NAMESPACE:NAME.")
    tag = serializers.CharField(required=False, help_text="All scenarios that have it now.")


@extend_schema(parameters=[Which], request=Deadlines, responses={200: DeadlinesList, 400: REFUSAL})
@api_view(["GET", "PUT", "PATCH"])
def deadlines(request: Request) -> Response:
    """What admins have set. Their PUT replaces all of it, and their PATCH changes only what it gives."""
    if request.method != "GET":
        check_is_admin(request)
    which = Which.of(request)
    scenarios = _chosen(**which) if which or request.method != "GET" else None
    if scenarios and request.method != "GET":
        is_whole = request.method == "PUT"
        (body := Deadlines(data=request.data, partial=not is_whole)).is_valid(raise_exception=True)
        given, who = body.validated_data, request.user.get_username()
        settings, milestones = {it: given[it] for it in SETTINGS if it in given}, given.get("milestones", [])
        if not all("name" in it for it in milestones):
            raise Refusal("each milestone needs a name")
        patiently(
            lambda: set_deadlines(
                scenarios, settings, milestones, who, given.get("history", True), lambda _: is_whole
            )
        )
    found = Expectation.objects.filter(scenario__in=scenarios) if scenarios else Expectation.objects.all()
    return Response(
        {
            "results": [
                {"namespace": it.scenario.namespace, "scenario": it.scenario.name, **as_set(it)}
                for it in found.select_related("scenario").order_by("scenario__namespace", "scenario__name")
            ]
        }
    )


def _chosen(scenario: str = "", tag: str = "") -> list[Scenario]:
    if bool(scenario) == bool(tag):
        raise Refusal("give ?scenario= or ?tag=, but not both")
    if scenario:
        return [get_scenario(scenario)]
    if not (found := list(Scenario.objects.filter(tags__contains=[tag]))):
        raise Refusal(f"no scenario has the tag {quote(tag)}")
    return found

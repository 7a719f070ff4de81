"""Sets what is expected of scenarios, under the same rules for the form, the admin and the API."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from django.db import transaction
from django.db.models import Q

from monitor.documents.calendars import valid_holidays
from monitor.documents.mapped import task_name
from monitor.documents.schedules import is_by_the_clock
from monitor.documents.schema import MAX_MILESTONES
from monitor.documents.values import valid_deadline, valid_schedule, valid_zone
from monitor.lib.refusals import Refusal, place, quote
from monitor.lib.wording import listing, plain
from monitor.models import Expectation, NamedTask, Scenario, SourceSchedule
from monitor.store import audit_log
from monitor.store.expectations import changing

SETTINGS = ("schedule", "timezone", "weekdays", "holidays", "days_off", "extra_days", "day_of_month")
OF_A_MILESTONE = ("tasks", "deadline", "timezone", "target")
CHECKS: dict[str, Callable[[str], str]] = {
    "schedule": valid_schedule,
    "timezone": valid_zone,
    "holidays": valid_holidays,
    "deadline": valid_deadline,
}
NEEDS_A_ZONE = "its source does not show which time zone it runs in; give one, such as Europe/Prague"


@transaction.atomic
def set_deadlines(
    scenarios: Sequence[Scenario],
    settings: Mapping[str, Any],
    milestones: Sequence[Mapping[str, Any]],
    who: str,
    history: bool = True,
    removing: Callable[[str], bool] = lambda name: False,
) -> None:
    """For all, or for none. What is not given stays, but for the milestones `removing` names."""
    names = [it["name"] for it in milestones]
    if len(set(names)) < len(names):
        raise Refusal("each milestone needs a name of its own")
    for scenario in sorted(scenarios, key=lambda it: it.id):
        with place(str(scenario)):
            expectation, _ = Expectation.objects.get_or_create(scenario=scenario)
            before = as_set(expectation)
            with changing(expectation, history):
                vars(expectation).update(settings)
                for stored in expectation.milestones.exclude(name__in=names):
                    if removing(stored.name):
                        stored.delete()
                for given in milestones:
                    _set_milestone(expectation, given)
                if expectation.milestones.count() > MAX_MILESTONES:
                    raise Refusal(f"a scenario may have at most {MAX_MILESTONES} milestones")
                for it in expectation.milestones.all():
                    check_zone(expectation, it.deadline, it.timezone)
            if as_set(expectation) != before:
                due = [f"“{it.name}” {it.deadline}".strip() for it in expectation.milestones.order_by("id")]
                audit_log.record(
                    who, "deadlines", f"set its deadlines: {plain(listing(due)) or 'none'}", scenario.id
                )


def as_set(expectation: Expectation) -> dict[str, Any]:
    milestones = expectation.milestones.order_by("id").values("name", *OF_A_MILESTONE)
    return {name: getattr(expectation, name) for name in SETTINGS} | {"milestones": list(milestones)}


def checked(field: str, text: str) -> str:
    text = {"deadline": text.lower(), "holidays": text.upper()}.get(field, text).strip()
    try:
        return text and CHECKS[field](text)
    except ValueError as error:
        raise Refusal(f"it {error}") from None


def check_zone(expectation: Expectation, deadline: str, zone: str) -> None:
    needs_one = bool(deadline and is_by_the_clock(deadline) and not zone) or bool(expectation.schedule)
    unknown = SourceSchedule.objects.filter(scenario_id=expectation.scenario_id, timezone_known=False)
    if needs_one and not expectation.timezone and unknown.exists():
        raise Refusal(NEEDS_A_ZONE)


def task_names(scenario_id: int, typed: Sequence[str]) -> list[str]:
    """Takes names and short names, and gives the names. A mapped task goes by its name without an index."""
    typed = list(dict.fromkeys(filter(None, map(str.strip, typed))))
    tasks, meant = NamedTask.objects.filter(scenario_id=scenario_id), defaultdict(list)
    firsts = {task_name(text, 0): text for text in typed}
    for task in tasks.filter(Q(name__in=[*typed, *firsts]) | Q(label__in=typed)).order_by("name"):
        meant[task.label].append(task.name)
        meant[task.name].append(task.name)
        meant[firsts.get(task.name)].append(firsts.get(task.name, ""))
    for text in typed:
        if not meant[text]:
            similar = ", ".join(map(str, tasks.filter(name__icontains=text).order_by("name")[:5]))
            raise Refusal(
                f"this scenario has no task {quote(text)}" + f". Did you mean {similar}?" * bool(similar)
            )
        if text not in meant[text] and len(meant[text]) > 1:
            raise Refusal(f"{quote(text)} could be {' or '.join(meant[text][:5])}")
    return [text if text in meant[text] else meant[text][0] for text in typed]


def _set_milestone(expectation: Expectation, given: Mapping[str, Any]) -> None:
    fields = {name: given[name] for name in OF_A_MILESTONE if name in given}
    if "tasks" in fields:
        fields["tasks"] = task_names(expectation.scenario_id, fields["tasks"])
    expectation.milestones.update_or_create(name=given["name"], defaults=fields)

"""The SLA report, and one delivery."""

from calendar import Calendar
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Any

from django.core.paginator import Paginator
from django.db.models import Q, QuerySet
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.utils import timezone

from analytics.deliveries import reading
from analytics.milestones.delivery_cards import card_of
from analytics.models import Alert, CountedRun, Delivery, Tracking
from analytics.models.deliveries import CAUSES
from analytics.sla.keeper import not_yet_recorded, still_recording
from analytics.sla.margins import margins
from analytics.sla.period import Period, asked_period, month_of
from analytics.sla.report import Counts, MilestoneLine, Report, by_day, counted, report
from analytics.views.csv_export import as_csv
from monitor.filters import scenarios_called
from monitor.lib.composed import composed_once
from monitor.lib.refusals import Refusal
from monitor.live.pages import is_refresh, live_page
from monitor.models import Run, Scenario
from monitor.store.teams import Team
from monitor.views.teams import team_page

LINES, MISSES, LONGEST_STRIP, MOST_MONTHS = 25, 25, 62, 13
ALL_ON_PAPER = 2000
WAITED_SECONDS = 0.5


@dataclass(frozen=True, slots=True)
class CsvRow:
    namespace: str
    scenario: str
    owners: str
    milestone: str
    date: date
    deadline: datetime
    status: str
    reached_at: datetime | None
    margin_seconds: float | None
    run: int | None
    cause_kind: str | None
    cause: str | None
    excused_by: str
    excuse: str
    notes: str


@team_page
@live_page
def sla_page(request: HttpRequest) -> HttpResponse:
    query, problem = {name: it.replace("\x00", "") for name, it in request.GET.dict().items()}, None
    try:
        period = asked_period(query.get("month"), query.get("from"), query.get("to"))
    except Refusal as refusal:
        period, problem = month_of(timezone.localdate()), str(refusal)
    if query.get("scenario") and not scenarios_called(query["scenario"]):
        raise Http404
    left = not_yet_recorded(query, WAITED_SECONDS / 5 if is_refresh(request) else WAITED_SECONDS)
    scope = reading.chosen(query)
    scope = scope.filter(milestone=query["milestone"]) if query.get("milestone") else scope
    if (is_export := query.get("format") == "csv") and not (problem or left):
        return as_csv(f"sla-{period.first}-to-{period.last}", CsvRow, _csv_rows(scope, period))
    found, everything = report(scope, period), query.get("all") == "1"
    lines = Paginator(found.milestones, ALL_ON_PAPER if everything else LINES).get_page(query.get("lines"))
    every_miss = Paginator(found.misses, ALL_ON_PAPER if everything else MISSES)
    every_miss.count = found.total.missed + found.total.excused  # or it would read the period once more
    misses = every_miss.get_page(query.get("misses"))
    notes, charted = reading.notes_on(list(misses)), next(iter(found.milestones), None)
    context = {
        "report": found,
        "problem": problem,
        "unfinished": left and still_recording(left),
        "lines": lines,
        "strips": _strips(found, list(lines)),
        "months": _months(found),
        "causes": [(CAUSES.get(kind, "Not known yet"), number) for kind, number in found.causes],
        "charted": charted,
        "margins": charted and margins(_of(found, [charted]), period),
        "misses": misses,
        "noted": [(it, notes[it.id]) for it in misses],
        "latest": None if found.milestones else scope.exclude(ended_at=None).order_by("-deadline").first(),
        "without_a_zone": lacking_a_zone(Team.of(query)),
    }
    status = 400 if problem else 503 if is_export else 200
    return render(request, "analytics/sla.html", context, status=status)


@live_page
def delivery_page(request: HttpRequest, delivery_id: int) -> HttpResponse:
    delivery = get_object_or_404(Delivery.objects.select_related("scenario"), id=delivery_id)
    counted_runs = CountedRun.objects.filter(expected__deliveries=delivery)
    same = Delivery.objects.filter(scenario=delivery.scenario, milestone=delivery.milestone).defer("card")
    about = Alert.objects.filter(
        subject=delivery.scenario.full_name, raised_at__gte=delivery.planned_at - timedelta(days=1)
    )
    troubles = [f"expected {it}" for it in delivery.expected.values_list("id", flat=True)]
    context = {
        "it": delivery,
        "card": card_of(delivery),
        "runs": Run.objects.filter(id__in=counted_runs.values("run_id"))
        .defer("details")
        .order_by("listed_at"),
        "runs_gone": counted_runs.filter(run_id=None).count(),
        "notes": reading.notes_on([delivery])[delivery.id],
        "alerts": about.filter(Q(troubles__overlap=troubles) | Q(key__endswith=f" {delivery.key}")).order_by(
            "id"
        ),
        "earlier": same.filter(deadline__lt=delivery.deadline).order_by("-deadline").first(),
        "later": same.filter(deadline__gt=delivery.deadline).order_by("deadline").first(),
    }
    return render(request, "analytics/delivery.html", context)


def lacking_a_zone(team: Team) -> list[Scenario]:
    ours = None if team.scenario_ids is None else set(team.scenario_ids)
    return [it.scenario for it in _without_a_zone() if ours is None or it.scenario_id in ours]


@composed_once
def _without_a_zone() -> QuerySet[Tracking]:
    return Tracking.objects.filter(lacks_a_zone=True).select_related("scenario")


def _of(found: Report, lines: list[MilestoneLine]) -> QuerySet[Delivery]:
    return found.deliveries.filter(
        scenario__in={it.scenario for it in lines}, milestone__in={it.milestone for it in lines}
    )


def _strips(
    found: Report, lines: list[MilestoneLine]
) -> list[tuple[MilestoneLine, list[tuple[date, Counts | None]]]]:
    """Each line with its days, if they fit."""
    period = found.period
    days = (
        [period.first + timedelta(days=it) for it in range(period.days)]
        if period.days <= LONGEST_STRIP
        else []
    )
    counts = counted(_of(found, lines), "scenario_id", "milestone", "date") if days else {}
    return [(it, [(day, counts.get((it.scenario.id, it.milestone, day))) for day in days]) for it in lines]


def _months(found: Report) -> list[tuple[date, list[Any]]]:
    """The latest months of the period, each as its weeks' days. A day outside it is None."""
    period, counts, months = found.period, by_day(found.deliveries), list[tuple[date, list[Any]]]()
    month = period.last.replace(day=1)
    while month >= period.first.replace(day=1) and len(months) < MOST_MONTHS:
        days = Calendar().itermonthdates(month.year, month.month)
        inside = [
            (it, counts.get(it)) if it.month == month.month and period.first <= it <= period.last else None
            for it in days
        ]
        weeks = (inside[at : at + 7] for at in range(0, len(inside), 7))
        months.insert(0, (month, [it for week in weeks if any(week) for it in week]))
        month = (month - timedelta(days=1)).replace(day=1)
    return months


def _csv_rows(scope: QuerySet[Delivery], period: Period) -> list[CsvRow]:
    within = scope.filter(date__range=(period.first, period.last))
    notes = reading.notes_on(within.values("id"))
    return [
        CsvRow(
            namespace=it.scenario.namespace,
            scenario=it.scenario.name,
            owners=", ".join(it.scenario.owners),
            milestone=it.milestone,
            date=it.date,
            deadline=it.deadline,
            status=it.status,
            reached_at=it.reached_at,
            margin_seconds=it.margin,
            run=it.run_id,
            cause_kind=it.cause_kind,
            cause=it.cause,
            excused_by=it.excused_by,
            excuse=it.excuse,
            notes="\n".join(f"{note.who}: {note.text}" for note in notes[it.id]),
        )
        for it in within.select_related("scenario").order_by("deadline", "id")
    ]

"""What the list says of each scenario, and the orders in which it can come."""

from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from django.db.models import F, OrderBy, OuterRef, QuerySet, Subquery
from django.db.models.functions import Lower
from django.utils import timezone

from analytics.deliveries.judging import status_of
from analytics.models import Delivery
from analytics.runs.reference import REGULAR
from analytics.sla.period import Period
from analytics.sla.report import Counts, attainment_expression, report
from monitor.documents.states import ACTIVE_RUN_STATES
from monitor.lib.postgres import Ids, fetch
from monitor.models import Run, Scenario
from monitor.models.runs import NEWEST_FIRST

STRIP_RUNS, ATTAINMENT_DAYS, LOWEST_BAR = 14, 30, 20  # the last in percent
LAST_RUNS = f"""
SELECT s.id, r.id, key,
    CASE WHEN state IN {ACTIVE_RUN_STATES} AND stale_at <= now() THEN 'stale' ELSE state END,
    started_at, duration, coalesce((SELECT name FROM monitor_source WHERE id = source_id), source_system, '')
FROM unnest(%s::integer[]) s(id), LATERAL (
    SELECT * FROM monitor_run WHERE scenario_id = s.id
        AND ({REGULAR} OR NOT EXISTS (SELECT FROM monitor_run WHERE scenario_id = s.id AND {REGULAR}))
    ORDER BY listed_at DESC, id DESC LIMIT {STRIP_RUNS}
) r ORDER BY listed_at, r.id
"""
SORTS = "name", "owner", "latest", "usual", "trend", "attainment", "deadline"


class LastRun(NamedTuple):
    scenario_id: int
    id: int
    key: str
    state: str
    started_at: datetime | None
    duration: float | None
    source: str


@dataclass(frozen=True, slots=True)
class Timetable:
    cron: str
    zone: str
    next_start: datetime | None
    is_paused: bool


@dataclass(slots=True)
class ScenarioLine:
    scenario: Scenario
    runs: list[LastRun] = field(default_factory=list)  # the oldest first
    counts: Counts | None = None
    is_below_target: bool = False  # one of its milestones is
    next_delivery: Delivery | None = None

    @property
    def source(self) -> str:
        if hasattr(self.scenario, "applied"):
            return "this console"
        return next((it.source for it in reversed(self.runs) if it.source), "")

    @property
    def usual_seconds(self) -> float | None:
        """A new scenario has no digest until there has been time to work it out."""
        return self.scenario.digest.usual_seconds if hasattr(self.scenario, "digest") else None

    @property
    def bars(self) -> list[tuple[LastRun, int]]:
        """Each with its height, in percent."""
        longest = max((it.duration or 0 for it in self.runs), default=0) or 1
        return [
            (it, 100 if it.duration is None else max(round(100 * it.duration / longest), LOWEST_BAR))
            for it in self.runs
        ]

    @property
    def timetable(self) -> Timetable:
        applied, stated, tracking = (
            getattr(self.scenario, it, None) for it in ("applied", "source_schedule", "tracking")
        )
        if applied:
            return Timetable(
                applied.schedule,
                applied.timezone,
                None if applied.paused else applied.next_tick,
                applied.paused,
            )
        known = tracking if tracking and tracking.cron else stated
        start = stated.next_run_at if stated and stated.scheduled else None
        return Timetable(known.cron if known else "", known.timezone if known else "", start, False)


def recent_period() -> Period:
    return Period(timezone.localdate() - timedelta(days=ATTAINMENT_DAYS - 1), timezone.localdate())


def in_order(scenarios: QuerySet[Scenario], sort: str) -> QuerySet[Scenario]:
    """Those that lack the figure come last, either way."""
    period, own = recent_period(), Delivery.objects.filter(scenario=OuterRef("id"))
    recent = own.filter(date__range=(period.first, period.last)).values("scenario")
    columns: dict[str, Any] = {
        "name": Lower("name"),
        "owner": F("owners__0"),
        "latest": Subquery(
            Run.objects.filter(scenario=OuterRef("id")).order_by(*NEWEST_FIRST).values("listed_at")[:1]
        ),
        "usual": F("digest__usual_seconds"),
        "trend": F("digest__change"),
        "attainment": Subquery(recent.annotate(share=attainment_expression()).values("share")),
        "deadline": Subquery(_ahead(own).values("deadline")[:1]),
    }
    order = OrderBy(columns[sort.removeprefix("-")], sort.startswith("-"), nulls_last=True)
    return scenarios.order_by(order, "name", "namespace")


def lines_of(scenario_ids: Collection[int], unrecorded: Collection[int] = ()) -> list[ScenarioLine]:
    """In the order given. The `unrecorded` get no attainment, since it would be that of a part."""
    ids, now = Ids(scenario_ids), timezone.now()
    scenarios = Scenario.objects.select_related("applied", "source_schedule", "tracking", "digest").in_bulk(
        ids
    )
    lines = {it: ScenarioLine(scenarios[it]) for it in ids if it in scenarios}
    deliveries = Delivery.objects.filter(Ids(lines).of("scenario_id"))
    for run in fetch(LastRun, LAST_RUNS, Ids(lines)):
        lines[run.scenario_id].runs.append(run)
    recorded = deliveries.exclude(scenario_id__in=unrecorded)
    for scenario_id, (counts, is_below) in report(recorded, recent_period()).by_scenario.items():
        lines[scenario_id].counts, lines[scenario_id].is_below_target = counts, is_below
    for delivery in _ahead(deliveries).order_by("scenario_id", "deadline").distinct("scenario_id"):
        delivery.status = status_of(delivery, now)
        lines[delivery.scenario_id].next_delivery = delivery
    return list(lines.values())


def _ahead(deliveries: QuerySet[Delivery]) -> QuerySet[Delivery]:
    """Those that are still owed, late ones too."""
    return deliveries.filter(ended_at=None, reached_at=None).order_by("deadline")

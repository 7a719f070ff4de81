"""Conditions of runs that should have started: absent, still waiting, or skipped by the dispatcher."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta
from urllib.parse import urlencode
from zoneinfo import ZoneInfo

from django.conf import settings
from django.db.models import Count, Max, Min
from django.urls import reverse
from django.utils import timezone

from analytics.alerts.across_runs import with_cause
from analytics.alerts.conditions import QUIET, Condition, clock, zone_of
from analytics.alerts.horizon import LONGEST_OUTAGE, is_recent, news_since
from analytics.models import CountedRun, ExpectedRun, Tracking
from analytics.runs.to_come import run_to_come
from monitor.functions.context import active_run_ids
from monitor.lib.wording import count
from monitor.models import MissedTick, Run, Scenario
from monitor.sources.traits import traits_of
from monitor.store.link_map import link_map, name_of
from monitor.store.read import cached_run

LONGER_THAN_LAST = 1.5


def not_started() -> Iterator[Condition]:
    yield from _absent()
    waiting = Run.objects.filter(
        id__in=active_run_ids(), state="waiting", planned_at__lt=timezone.now() - _grace()
    )
    runs = list(
        waiting.exclude(run_type="backfill")
        .exclude(id__in=queued_runs())
        .select_related("scenario")
        .defer("details")
    )
    troubles = troubles_of(runs)
    for run in runs:
        assert run.planned_at
        cause = (
            f"The run {run.key} was planned for {clock(run.planned_at, zone_of(run))}, and is still waiting."
        )
        title = _title(run)
        page = run.get_absolute_url()
        is_news = is_recent(run.planned_at + _grace()) or has_left_the_queue(run)
        yield Condition(
            "run_not_started",
            f"run {run.id}",
            title,
            cause,
            page,
            run.scenario,
            is_news,
            troubles=troubles[run.id],
        )


def starts_missed() -> Iterator[Condition]:
    """It holds until an operator has started or dismissed them. More that are missed later are news again."""
    missed = MissedTick.objects.exclude(noticed_at=None).values("scenario_id")
    rows = list(
        missed.annotate(ticks=Count("id"), first=Min("tick"), last=Max("tick"), latest=Max("noticed_at"))
    )
    scenarios = Scenario.objects.select_related("applied").in_bulk([it["scenario_id"] for it in rows])
    for it in rows:
        scenario = scenarios[it["scenario_id"]]
        zone = ZoneInfo(scenario.applied.timezone)
        span = " to ".join(dict.fromkeys(clock(it[end], zone) for end in ("first", "last")))
        title = f"{scenario} missed {count(it['ticks'], 'scheduled start')}"
        cause = f"No dispatcher made the {'run of' if it['ticks'] == 1 else 'runs from'} {span}."
        cause += " An operator can start or dismiss what was missed."
        key = f"{scenario.id} {it['latest'].timestamp() // QUIET.total_seconds():.0f}"
        yield Condition(
            "run_starts_missed", key, title, cause, reverse("dispatcher"), scenario, is_recent(it["latest"])
        )


def queued_runs() -> set[int]:
    """Those that wait while another run of their own scenario is running."""
    active = list(Run.objects.filter(id__in=active_run_ids()).values_list("id", "scenario_id", "state"))
    busy = {scenario_id for _, scenario_id, state in active if state == "running"}
    return {run_id for run_id, scenario_id, state in active if state == "waiting" and scenario_id in busy}


def has_left_the_queue(run: Run) -> bool:
    """Its trouble was not told while it queued, so it is news now."""
    if run.planned_at is None or run.finished_at or timezone.now() - run.planned_at > LONGEST_OUTAGE:
        return False
    ahead = Run.objects.filter(scenario_id=run.scenario_id, finished_at__gt=max(run.planned_at, news_since()))
    return (run.started_at is None or is_recent(run.started_at)) and ahead.exists()


def troubles_of(runs: list[Run]) -> dict[int, list[str]]:
    """A run's trouble is also that of the deliveries that it counts for."""
    found = {run.id: [f"run {run.id}"] for run in runs}
    counted = CountedRun.objects.filter(run_id__in=found).exclude(expected=None)
    for run_id, expected_id in counted.values_list("run_id", "expected_id") if runs else ():
        found[run_id or 0].append(f"expected {expected_id}")
    return found


def absence_of(tracking: Tracking) -> str:
    """However many runs are absent in a row, they are one trouble."""
    return f"absent {tracking.pk} after {tracking.latest_run_id}"


def start_overdue_at(planned_at: datetime, latest: Run) -> tuple[datetime, bool]:
    """Also tells whether its runs are sent only as they end, and so look absent until then."""
    unseen = (
        not latest.dispatched
        and not latest.source_id
        and (traits_of(latest).reports_at_end or latest.revision == 1)
    )
    return planned_at + _grace() + timedelta(
        seconds=LONGER_THAN_LAST * (latest.duration or 0) * unseen
    ), unseen


def _absent() -> Iterator[Condition]:
    absent = defaultdict(list)
    for it in (
        ExpectedRun.objects.filter(is_absent=True).select_related("scenario__tracking").order_by("planned_at")
    ):
        absent[it.scenario.tracking.latest_run_id].append(it)
    for latest in (
        Run.objects.filter(id__in=list(filter(None, absent))).select_related("scenario").defer("details")
    ):
        its = absent[latest.id]
        overdue = [at for it in its if (at := start_overdue_at(it.planned_at, latest)[0]) < timezone.now()]
        # A scheduler that is at its limit of active runs makes the next one only when this has ended.
        if overdue and not (latest.source_id and latest.state == "running" and not latest.stale):
            tracking = its[0].scenario.tracking
            zone = ZoneInfo(its[0].scenario.tracking.timezone or zone_of(latest).key)
            expected_at, last = clock(its[0].planned_at, zone), clock(latest.listed_at, zone)
            cause = f"A run was expected at {expected_at}. The last one began at {last}."
            is_news = any(it.is_promised and is_recent(at) for it, at in zip(its, overdue, strict=False))
            page = f"{reverse('monitor')}?{urlencode({'scenario': latest.scenario.full_name})}"
            troubles = [absence_of(tracking), *(f"expected {it.id}" for it in its)]
            found = Condition(
                "run_not_started",
                f"after {latest.id}",
                _title(latest),
                cause,
                page,
                latest.scenario,
                is_news,
                troubles=troubles,
            )
            if is_news and link_map().is_fed(name_of(latest.scenario)):
                found = with_cause(found, run_to_come(cached_run(latest), its[0].planned_at))
            yield found


def _title(run: Run) -> str:
    return f"{run.scenario} has not started"


def _grace() -> timedelta:
    return timedelta(minutes=settings.TASKER_ALERT_START_MINUTES)

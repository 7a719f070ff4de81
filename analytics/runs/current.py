"""The runs that the Dashboard and the cards are about."""

from datetime import timedelta

from django.db.models import DateTimeField, Exists, OuterRef, Q, QuerySet
from django.db.models.expressions import RawSQL
from django.db.models.functions import Coalesce
from django.utils import timezone

from monitor.models import Run

# Neither a run that is queued for tomorrow nor one from a wrong clock must hide how last night's went.
LATEST = """(
    SELECT id FROM monitor_run
    WHERE scenario_id = s.id AND NOT (state = 'waiting' AND coalesce(stale_at > now(), true))
        AND listed_at <= {until}
    ORDER BY listed_at DESC, id DESC LIMIT 1
)"""
CURRENT = f"""
    SELECT id FROM tasker_active_runs
    UNION ALL SELECT coalesce(
        {LATEST.format(until="now() + interval '30 minutes'")}, {LATEST.format(until="'infinity'")}
    ) FROM monitor_scenario s
    WHERE s.id NOT IN (SELECT scenario_id FROM tasker_active_runs WHERE state = 'running')
"""
LATEST_WHOLE = """
    SELECT (
        SELECT id FROM (
            SELECT id, listed_at, state, task_count, max(task_count) OVER () AS most FROM (
                SELECT id, listed_at, state, task_count FROM monitor_run
                WHERE scenario_id = s.id AND listed_at <= now() + interval '30 minutes'
                ORDER BY listed_at DESC, id DESC LIMIT 10
            ) latest
        ) sized WHERE 2 * task_count > most OR state IN ('waiting', 'running')
        ORDER BY listed_at DESC, id DESC LIMIT 1
    ) FROM monitor_scenario s
"""
PREVIOUS_START = """
    SELECT max(listed_at) FROM monitor_run p
    WHERE p.scenario_id = monitor_run.scenario_id AND p.listed_at < monitor_run.listed_at
"""
MOST_FAILURES = 100


def current_runs() -> list[Run]:
    """Each scenario's active runs, and its latest if none is running."""
    return list(_among(CURRENT).defer("details"))


def latest_whole_runs() -> list[Run]:
    """With `previous_start`. A run of a few chosen tasks stands in for no scheduled one."""
    return list(_among(LATEST_WHOLE).annotate(previous_start=RawSQL(PREVIOUS_START, (), DateTimeField())))


def recent_failures(with_those_made_good: bool = False) -> list[Run]:
    """Of the last day. One is `made_good` once a later run of its date has finished."""
    since = timezone.now() - timedelta(days=1)
    later = Run.objects.filter(
        scenario=OuterRef("scenario"),
        state="finished",
        listed_at__gt=OuterRef("listed_at"),
        date=OuterRef("date"),
        iteration=None,
        scenario__applied=None,
    )
    failed = Run.objects.filter(Q(listed_at__gte=since) | Q(finished_at__gte=since), state="error")
    runs = failed.annotate(made_good=Exists(later)).select_related("scenario").defer("details")
    latest_first = runs.order_by(Coalesce("finished_at", "listed_at").desc())
    return list(
        (latest_first if with_those_made_good else latest_first.filter(made_good=False))[:MOST_FAILURES]
    )


def _among(ids: str) -> QuerySet[Run]:
    # As an array, the ids are looked up one by one, however long the history is.
    return Run.objects.filter(id__in=RawSQL(f"SELECT unnest(array({ids}))", ())).select_related("scenario")

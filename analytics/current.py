"""The runs that the Dashboard and the cards are about."""

from django.db.models import QuerySet
from django.db.models.expressions import RawSQL

from monitor.models import Run

LATEST = """
    SELECT (SELECT id FROM monitor_run WHERE scenario_id = s.id {} ORDER BY listed_at DESC, id DESC LIMIT 1)
    FROM monitor_scenario s
"""
# A run that is queued for tomorrow must not hide how last night's went.
CURRENT = f"""
    SELECT id FROM tasker_active_runs
    UNION ALL {LATEST.format("AND NOT (state = 'waiting' AND coalesce(stale_at > now(), true))")}
    WHERE s.id NOT IN (SELECT scenario_id FROM tasker_active_runs WHERE state = 'running')
"""


def current_runs() -> list[Run]:
    """Each scenario's active runs, and its latest if none is running."""
    return list(_among(CURRENT).defer("details"))


def latest_runs() -> QuerySet[Run]:
    return _among(LATEST.format("AND listed_at <= now() + interval '30 minutes'"))


def _among(ids: str) -> QuerySet[Run]:
    # As an array, the ids are looked up one by one, however long the history is.
    return Run.objects.filter(id__in=RawSQL(f"SELECT unnest(array({ids}))", ())).select_related("scenario")

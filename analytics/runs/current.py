"""The runs that the Dashboard lists."""

from django.db.models.expressions import RawSQL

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


def current_runs() -> list[Run]:
    """Each scenario's active runs, and its latest if none is running."""
    # As an array, the ids are looked up one by one, however long the history is.
    runs = Run.objects.filter(id__in=RawSQL(f"SELECT unnest(array({CURRENT}))", ()))
    return list(runs.select_related("scenario").defer("details"))

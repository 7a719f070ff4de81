"""The runs that the Dashboard lists."""

from collections.abc import Collection

from monitor.lib.postgres import Ids, fetch
from monitor.models import Run
from monitor.store.read import run_rows

# Neither a run that is queued for tomorrow nor one from a wrong clock must hide how last night's went.
LATEST = """(
    SELECT id FROM monitor_run
    WHERE scenario_id = s.id AND NOT (state = 'waiting' AND coalesce(stale_at > now(), true))
        AND listed_at <= {until}
    ORDER BY listed_at DESC, id DESC LIMIT 1
)"""
CURRENT = f"""
    WITH active AS (SELECT id, scenario_id, state FROM tasker_active_runs)
    SELECT active.id FROM active JOIN monitor_scenario s ON s.id = scenario_id WHERE {{among}}
    UNION ALL SELECT coalesce(
        {LATEST.format(until="now() + interval '30 minutes'")}, {LATEST.format(until="'infinity'")}
    ) FROM monitor_scenario s
    WHERE {{among}} AND s.id NOT IN (SELECT scenario_id FROM active WHERE state = 'running')
"""


def current_run_ids(scenario_ids: Collection[int] | None = None) -> Ids:
    """Each scenario's active runs, and its latest if none is running."""
    among, ids = ("true", ()) if scenario_ids is None else ("s.id = ANY (%s)", [Ids(scenario_ids)] * 2)
    if scenario_ids is not None and not scenario_ids:
        return Ids(())
    return Ids(fetch(list, f"SELECT array_remove(array({CURRENT.format(among=among)}), NULL)", *ids)[0])


def current_runs(scenario_ids: Collection[int] | None = None) -> list[Run]:
    return run_rows(current_run_ids(scenario_ids))

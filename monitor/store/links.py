"""Writes the links of runs, and the links between scenarios that follow from them."""

from django.db import connection

from monitor.documents.references import FROM_UPSTREAM
from monitor.models import RunLink
from monitor.store import bulk
from monitor.store.link_map import forget_link_map
from monitor.store.rows import LinkRow

KIND = "CASE l.field WHEN 'waits_for' THEN 'wait' WHEN 'inside' THEN 'inside' ELSE 'trigger' END"
# Each row is written only by whoever holds the scenario that states it, so writers never meet.
STATE = f"""
INSERT INTO monitor_scenariolink AS old
    (stated_by_id, kind, upstream_namespace, upstream, namespace, scenario, origin, seen_at, stated_at)
SELECT s.id, {KIND}, ends.*, 'runs', max(l.at), clock_timestamp()
FROM monitor_runlink l JOIN monitor_run r ON r.id = l.run_id JOIN monitor_scenario s ON s.id = r.scenario_id
CROSS JOIN LATERAL (
    SELECT s.namespace, s.name, l.namespace, l.scenario WHERE l.field IN {FROM_UPSTREAM}
    UNION ALL SELECT l.namespace, l.scenario, s.namespace, s.name WHERE l.field NOT IN {FROM_UPSTREAM}
) AS ends(a, b, c, d)
WHERE l.run_id = ANY (%s) GROUP BY 1, 2, 3, 4, 5, 6
ON CONFLICT (stated_by_id, kind, upstream_namespace, upstream, namespace, scenario) WHERE origin = 'runs'
DO UPDATE SET seen_at = greatest(old.seen_at, excluded.seen_at)
"""
UNSTATE = f"""
DELETE FROM monitor_scenariolink old
WHERE origin = 'runs' AND stated_by_id IN (SELECT scenario_id FROM monitor_run WHERE id = ANY (%s))
    AND NOT EXISTS (
        SELECT FROM monitor_runlink l JOIN monitor_run r ON r.id = l.run_id
        WHERE r.scenario_id = old.stated_by_id AND {KIND} = old.kind AND (l.namespace, l.scenario) = (
            CASE WHEN l.field IN {FROM_UPSTREAM} THEN (old.namespace, old.scenario)
            ELSE (old.upstream_namespace, old.upstream) END
        )
    )
"""


def write_links(by_run: dict[int, list[LinkRow]]) -> None:
    """These take the place of all that each run had."""
    if not by_run:
        return
    run_ids = list(by_run)
    had_some, _ = RunLink.objects.filter(run_id__in=run_ids).delete()
    bulk.insert(RunLink, [row for rows in by_run.values() for row in rows])
    with connection.cursor() as cursor:
        cursor.execute(STATE, [run_ids])
        if had_some:
            cursor.execute(UNSTATE, [run_ids])
    forget_link_map()

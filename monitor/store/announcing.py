"""Tells the web processes and the dispatcher what a transaction has changed, as it commits."""

from collections.abc import Iterable

from django.db import connection

from monitor.lib.topics import DISPATCHER, Topic, publish, run_topics, scenario_topics

QUEUE = """
INSERT INTO monitor_pendingchange (scenario_id, run_id) {}
ON CONFLICT (scenario_id, run_id) DO UPDATE SET writes = monitor_pendingchange.writes + 1
"""
OF_RUNS = QUEUE.format("SELECT scenario_id, id FROM monitor_run WHERE id = ANY (%(runs)s)")
OF_SETTINGS = QUEUE.format("SELECT DISTINCT unnest(%(scenarios)s::integer[]), 0 ORDER BY 1")
OF_REMOVAL = """
INSERT INTO monitor_pendingchange (scenario_id, run_id, gone)
SELECT scenario_id, id, %s FROM monitor_run WHERE id = ANY (%s)
ON CONFLICT (scenario_id, run_id) DO UPDATE
SET writes = monitor_pendingchange.writes + 1, gone = excluded.gone
"""
# Whoever holds a scenario stamps it too, so a long import holds up neither the dispatcher nor an operator.
STAMP = """
WITH queued AS ({}) UPDATE monitor_scenario SET changed_at = clock_timestamp() WHERE id = ANY (array(
    SELECT id FROM monitor_scenario WHERE id = ANY (%(scenarios)s) FOR NO KEY UPDATE SKIP LOCKED
))
"""


def announce(run_ids: list[int], scenario_ids: Iterable[int], topics: Iterable[str] = ()) -> None:
    """Without runs, it is the scenarios' settings that have changed."""
    with connection.cursor() as cursor:
        changed = {"runs": run_ids, "scenarios": list(scenario_ids)}
        cursor.execute(STAMP.format(OF_RUNS if run_ids else OF_SETTINGS), changed)
    publish(*run_topics(run_ids), *scenario_topics(changed["scenarios"]), *topics)


def queue_removal(run_ids: list[int], pruned: bool) -> None:
    with connection.cursor() as cursor:
        cursor.execute(OF_REMOVAL, ["pruned" if pruned else "removed", run_ids])


def wake_dispatcher(run_ids: list[int], settings: bool = False) -> None:
    publish(*run_topics(run_ids), *[Topic.SETTINGS] * settings, channel=DISPATCHER)

"""Tells the web processes and the dispatcher what a transaction has changed, as it commits."""

from collections.abc import Iterable

from django.db import connection

from monitor.lib.topics import DISPATCHER, Topic, publish, run_topics

# Whoever holds a scenario stamps it too, so a long import holds up neither the dispatcher nor an operator.
STAMP = """
UPDATE monitor_scenario SET changed_at = clock_timestamp() WHERE id = ANY (array(
    SELECT id FROM monitor_scenario WHERE id = ANY (%s) FOR NO KEY UPDATE SKIP LOCKED
))
"""


def announce(run_ids: list[int], scenario_ids: Iterable[int], topics: Iterable[str] = ()) -> None:
    with connection.cursor() as cursor:
        cursor.execute(STAMP, [list(scenario_ids)])
    publish(*run_topics(run_ids), *topics)


def wake_dispatcher(run_ids: list[int], settings: bool = False) -> None:
    publish(*run_topics(run_ids), *[Topic.SETTINGS] * settings, channel=DISPATCHER)

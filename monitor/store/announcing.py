"""Tells the web processes and the dispatcher what a transaction has changed, as it commits."""

from collections.abc import Iterable

from django.db import connection

CHANNEL, DISPATCH_CHANNEL = "tasker_runs", "tasker_dispatch"
SETTINGS, RESULTS = "settings", "results"  # the dispatcher's topics, beside the ids of runs
IDS_PER_NOTICE = 300  # a payload must stay under 8,000 bytes
# Whoever holds a scenario stamps it too, so a long import holds up neither the dispatcher nor an operator.
STAMP = """
UPDATE monitor_scenario SET changed_at = clock_timestamp() WHERE id = ANY (array(
    SELECT id FROM monitor_scenario WHERE id = ANY (%s) FOR NO KEY UPDATE SKIP LOCKED
))
"""


def announce(run_ids: list[int], scenario_ids: Iterable[int], topics: Iterable[str] = ()) -> None:
    with connection.cursor() as cursor:
        cursor.execute(STAMP, [list(scenario_ids)])
    notify(CHANNEL, [*payloads(run_ids), *topics])


def wake_dispatcher(run_ids: list[int], settings: bool = False) -> None:
    notify(DISPATCH_CHANNEL, payloads(run_ids) + [SETTINGS] * settings)


def payloads(run_ids: list[int]) -> list[str]:
    firsts = range(0, len(run_ids), IDS_PER_NOTICE)
    return [",".join(map(str, run_ids[first : first + IDS_PER_NOTICE])) for first in firsts]


def notify(channel: str, topics: list[str]) -> None:
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_notify(%s, topic) FROM unnest(%s::text[]) AS topic", [channel, topics])

"""Adds each process's counters up in the database, so that any process can give the totals."""

import threading
from collections import defaultdict
from contextlib import AbstractContextManager

from django.db import connection

from analytics.models import StoredCounter
from monitor.duties import on_duty
from monitor.lib import counters

REPORT_SECONDS = 10
ADD = """
INSERT INTO analytics_tally AS t (name, label, value)
SELECT * FROM unnest(%s::text[], %s::text[], %s::float8[]) ORDER BY 1, 2
ON CONFLICT (name, label) DO UPDATE SET value = t.value + excluded.value
"""

Totals = defaultdict[str, dict[str, float]]  # by name, and then by label


def reporting() -> AbstractContextManager[None]:
    def work(stopped: threading.Event) -> None:
        while not stopped.wait(REPORT_SECONDS):
            report()
            connection.close()

    return on_duty("reporter", work)


def report() -> None:
    if taken := counters.take():
        with connection.cursor() as cursor:
            cursor.execute(ADD, [[it[0] for it in taken], [it[1] for it in taken], list(taken.values())])


def totals() -> Totals:
    report()
    found: Totals = defaultdict(dict)
    for counter in StoredCounter.objects.order_by("label"):
        found[counter.name][counter.label] = counter.value
    return found

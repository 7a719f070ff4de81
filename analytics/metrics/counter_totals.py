"""Adds each process's counters up in the database, so that any process can give the totals."""

from collections import defaultdict

from django.db import connection

from analytics.models import StoredCounter
from monitor.lib import counters
from monitor.services.service import Service

REPORT_SECONDS = 10
ADD = """
INSERT INTO analytics_tally AS t (name, label, value)
SELECT * FROM unnest(%s::text[], %s::text[], %s::float8[]) ORDER BY 1, 2
ON CONFLICT (name, label) DO UPDATE SET value = t.value + excluded.value
"""

Totals = defaultdict[str, dict[str, float]]  # by name, and then by label


class CounterWriter(Service):
    name, first_after = "counter writer", REPORT_SECONDS

    def step(self) -> float:
        report()
        return REPORT_SECONDS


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

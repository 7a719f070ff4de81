"""Stores the example history."""

from datetime import datetime, timedelta

from django.db import connection

from analytics.resources.store import remove_example_series, store_samples
from monitor.dispatch import capacities
from monitor.models import Run
from monitor.store.removal import remove_runs
from monitor.store.write import store
from tasker_site.demo.resources import samples_of
from tasker_site.demo.scenarios import billing, churn_scores, log_rollups, partner_export, warehouse
from tasker_site.demo.simulate import simulate

DAYS = 60
SAMPLED_MINUTES = 2 * 24 * 60
# The schedule is set by the present, so that at any hour the latest runs have just ended.
HOURS_AGO = {warehouse: 4.5, billing: 2.5, churn_scores: 5.25, log_rollups: 1.5, partner_export: 0.5}


def remove_examples() -> int:
    remove_example_series()
    with connection.cursor() as cursor:
        cursor.execute("DROP SCHEMA IF EXISTS tasker_example CASCADE")
    removed = remove_runs(Run.objects.filter(scenario__is_example=True))
    capacities.drop_unused()
    return removed


def store_history(now: datetime) -> None:
    """Replaces any earlier examples, so that the history always ends today."""
    documents = []
    quarter = now.replace(minute=now.minute // 15 * 15, second=0, microsecond=0)
    for example, hours in HOURS_AGO.items():
        for days_ago in reversed(range(DAYS)):
            start = quarter - timedelta(days=days_ago, hours=hours)
            if that_day := example(days_ago, start.date()):
                documents.append(simulate(that_day, str(start.date()), start))
    remove_examples()
    store(documents, examples=True)
    moments = (now - timedelta(minutes=ago) for ago in range(SAMPLED_MINUTES))
    store_samples(list(samples_of(documents, moments)), examples=True)

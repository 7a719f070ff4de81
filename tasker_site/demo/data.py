"""Stores the example history."""

from datetime import datetime, timedelta

from django.db import connection

from analytics.deliveries.remarks import add_note, set_excuse
from analytics.models import Delivery
from analytics.resources.store import remove_example_series, store_samples
from analytics.sla.keeper import bring_up_to_date
from monitor.dispatch import capacities
from monitor.models import Run
from monitor.store.removal import remove_runs
from monitor.store.write import store
from tasker_site.demo import estate
from tasker_site.demo.resources import samples_of
from tasker_site.demo.running import WHO
from tasker_site.demo.scenarios import billing, churn_scores, log_rollups, partner_export, warehouse
from tasker_site.demo.simulate import simulate

DAYS = 60
NOTES = {
    "upstream": "The orders feed came late. Its team has been told.",
    "waiting": "Reindexing held both connections. It is being moved to the weekend.",
}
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
    began = now.replace(second=0, microsecond=0) - estate.BEGAN_AGO
    for days_ago in range(DAYS - 1, 0, -1):
        documents += estate.cycle(days_ago, began - timedelta(days=days_ago))
    remove_examples()
    store([*documents, *estate.cycle_so_far(began, now)], examples=True)
    with connection.cursor() as cursor:  # autovacuum would come too late for the first pages
        cursor.execute(
            "ANALYZE monitor_run, monitor_task, monitor_attempt, monitor_namedtask, monitor_runlink"
        )
    bring_up_to_date()
    missed = Delivery.objects.filter(scenario__is_example=True, status="missed").order_by("-deadline")
    for kind, text in NOTES.items():
        for delivery in missed.filter(cause_kind=kind)[:1]:
            add_note(delivery, text, WHO)
    for delivery in missed.filter(has_run=False)[:1]:
        set_excuse(delivery, True, WHO, "The partner's server was down for announced maintenance.")
    moments = (now - timedelta(minutes=ago) for ago in range(SAMPLED_MINUTES))
    store_samples(list(samples_of(documents, moments)), examples=True)

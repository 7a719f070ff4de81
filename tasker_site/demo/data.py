"""Stores the example history, and keeps one run in progress."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta

from django.db import DatabaseError, connection
from django.utils import timezone

from analytics.resources.store import remove_example_series, store_samples
from monitor.documents.defaults import settle
from monitor.documents.rewind import rewound
from monitor.documents.schema import RunDocument
from monitor.models import Run
from monitor.states import ACTIVE_RUN_STATES
from monitor.store.write import remove_runs, store
from tasker_site.demo.resources import samples_of
from tasker_site.demo.scenarios import billing, churn_scores, log_rollups, partner_export, warehouse
from tasker_site.demo.simulate import simulate

DAYS = 60
SAMPLED_MINUTES = 2 * 24 * 60
# The schedule is set by the present, so that at any hour the latest runs have just ended.
HOURS_AGO = {warehouse: 4.5, billing: 2.5, churn_scores: 5.25, log_rollups: 1.5, partner_export: 0.5}
HEAD_START = timedelta(minutes=4)
STEP_SECONDS = 2
SAMPLE_EVERY = timedelta(seconds=10)


def remove_examples() -> int:
    remove_example_series()
    return remove_runs(Run.objects.filter(scenario__is_example=True))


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
    store_samples(list(samples_of([*documents, RunInProgress(now).plan], moments)), examples=True)


class RunInProgress:
    """Reveals a made-up run as the clock reaches it, and then begins the next."""

    def __init__(self, now: datetime) -> None:
        self.plan = self._planned(now - HEAD_START)
        self._sample_due = now

    def advance(self, now: datetime) -> None:
        so_far = rewound(self.plan, now)
        store(
            [{**so_far, "observed_at": now, "tasks": [task.copy() for task in so_far["tasks"]]}],
            examples=True,
        )
        if now >= self._sample_due:
            store_samples(list(samples_of([self.plan], [now])), examples=True)
            self._sample_due = now + SAMPLE_EVERY
        if "finished_at" in so_far:
            self.plan = self._planned(now)

    @staticmethod
    def _planned(start: datetime) -> RunDocument:
        start = start.replace(second=0, microsecond=0)  # its deadline is a whole minute
        plan = simulate(churn_scores(0, start.date()), "in progress", start)
        plan["key"], plan["iteration"] = f"{start:%Y-%m-%d.%H%M}", f"{start:%H%M}"
        settle(plan)
        return plan


@contextmanager
def run_in_progress() -> Iterator[None]:
    run, stopped = RunInProgress(timezone.now()), threading.Event()
    run.advance(timezone.now())

    def keep_advancing() -> None:
        while not stopped.wait(STEP_SECONDS):
            try:
                run.advance(timezone.now())
            except DatabaseError as error:
                logging.getLogger(__name__).warning("The example run did not advance: %s", error)
            finally:
                connection.close()

    thread = threading.Thread(target=keep_advancing, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        thread.join()
        # Nothing will advance it now.
        remove_runs(Run.objects.filter(scenario__is_example=True, state__in=ACTIVE_RUN_STATES))

"""Stores the example history, and keeps one run in progress."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta

from django.db import DatabaseError, connection
from django.utils import timezone

from monitor.documents.defaults import settle
from monitor.documents.rewind import rewound
from monitor.documents.schema import RunDocument
from monitor.models import Run
from monitor.states import ACTIVE_RUN_STATES
from monitor.store.write import remove_runs, store
from tasker_site.demo.scenarios import BILLING, FEATURES, WAREHOUSE
from tasker_site.demo.simulate import simulate

DAYS = 30
HEAD_START = timedelta(minutes=7)
STEP_SECONDS = 2


def remove_examples() -> int:
    return remove_runs(Run.objects.filter(scenario__is_example=True))


def store_history(now: datetime) -> None:
    """Replaces any earlier examples, so that the history always ends today."""
    documents = []
    for example, hour in (WAREHOUSE, 1), (BILLING, 4), (FEATURES, 6):
        # The latest start that leaves a run time to have ended.
        latest = (now - timedelta(hours=hour + 4)).replace(hour=hour, minute=0, second=0, microsecond=0)
        for days_ago in reversed(range(DAYS)):
            start = latest - timedelta(days=days_ago)
            documents.append(
                simulate(example, str(start.date()), start, doomed=example is BILLING and not days_ago)
            )
    remove_examples()
    store(documents, examples=True)


class RunInProgress:
    """Reveals a made-up run as the clock reaches it, and then begins the next."""

    def __init__(self, now: datetime) -> None:
        self._plan = self._planned(now - HEAD_START)

    def advance(self, now: datetime) -> None:
        so_far = rewound(self._plan, now)
        store(
            [{**so_far, "observed_at": now, "tasks": [task.copy() for task in so_far["tasks"]]}],
            examples=True,
        )
        if "finished_at" in so_far:
            self._plan = self._planned(now)

    @staticmethod
    def _planned(start: datetime) -> RunDocument:
        plan = simulate(FEATURES, f"{start:%Y-%m-%d.%H%M}", start)
        plan["iteration"] = f"{start:%H%M}"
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

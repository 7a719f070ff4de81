"""The thread that looks for alerts. Every web process has one, and one of them leads."""

import itertools
import logging
import threading
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from datetime import datetime, timedelta

import psycopg
from django.db import connection
from django.utils import timezone

from analytics.alerts import horizon, ledger, of_installation, of_milestones, of_runs
from analytics.alerts.conditions import Condition
from monitor.dispatch.restored import is_paused
from monitor.duties import PASSING, leading
from monitor.lib.locks import WATCHER_LOCK

OFTEN, SELDOM = timedelta(seconds=5), timedelta(minutes=1)
TICK_SECONDS, TICKS_PER_STEP = 1, 60

logger = logging.getLogger(__name__)


@dataclass(slots=True)
class Check:
    kinds: str  # all that it reports, separated by spaces
    find: Callable[[], Iterable[Condition]]
    every: timedelta = OFTEN
    ran_at: datetime | None = None
    since: dict[str, datetime] = field(default_factory=dict)  # when each key began to hold

    def run(self) -> None:
        self.ran_at = now = timezone.now()
        holding = list(self.find())
        self.since = {it.full_key: self.since.get(it.full_key, now) for it in holding}
        ripe = {it.full_key for it in holding if now - self.since[it.full_key] >= it.patience}
        ledger.record(self.kinds.split(), holding, ripe)


def checks() -> list[Check]:
    return [
        Check(
            "milestone_at_risk milestone_missed milestone_recovered run_not_started", of_milestones.conditions
        ),
        Check("run_blocked", of_runs.blocked),
        Check("run_slower", of_runs.Slowdowns()),
        Check("source_silent dispatcher_silent", of_installation.silences),
        Check("stall", of_installation.stall),
        Check("many_blocked health", of_installation.health, SELDOM),
        Check("slow_function", of_installation.SlowFunctions(), SELDOM),
    ]


def watching() -> AbstractContextManager[None]:
    return leading("watcher", WATCHER_LOCK, _lead)


def _lead(database: psycopg.Connection, stopped: threading.Event) -> None:
    every = checks()
    for tick in itertools.count():
        if stopped.wait(TICK_SECONDS):
            return
        database.execute("SELECT 1")  # fails once the lock is lost
        if is_paused():
            connection.close()
            continue
        for check in every:
            if check.ran_at is None or timezone.now() - check.ran_at >= check.every:
                try:
                    check.run()
                except PASSING:
                    raise
                except Exception:  # one check must not cost the others their alerts
                    logger.exception("The check for %s failed", check.kinds)
        if tick % TICKS_PER_STEP == 0:
            horizon.move_on(timedelta(seconds=TICK_SECONDS * min(tick, TICKS_PER_STEP)))
        connection.close()

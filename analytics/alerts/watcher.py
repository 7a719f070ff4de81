"""The services that run the checks for alerts."""

import itertools
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from django.utils import timezone

from analytics.alerts import horizon, ledger, of_deliveries, of_installation, of_runs, of_starts
from analytics.alerts.conditions import Condition
from monitor.dispatch.restored import is_paused
from monitor.lib.locks import WATCHER_LOCK
from monitor.services.service import OUTAGES, Service

OFTEN, SELDOM = timedelta(seconds=5), timedelta(minutes=1)
TIME_FOR_A_CAUSE = OFTEN + timedelta(seconds=1)  # to get its own alert, which lists its effects
TICK_SECONDS, TICKS_PER_STEP = 0.5, 120


@dataclass(slots=True)
class Check:
    kinds: str  # all that it reports, separated by spaces
    find: Callable[[], Iterable[Condition]]
    every: timedelta = OFTEN
    is_urgent: Callable[[datetime], bool] = lambda ran_at: False
    ran_at: datetime | None = None
    since: dict[str, datetime] = field(default_factory=dict)  # when each key began to hold

    def run(self) -> None:
        now = timezone.now()
        holding = list(self.find())
        self.since = {it.full_key: self.since.get(it.full_key, now) for it in holding}
        untold = ledger.awaiting_their_causes(holding)
        ripe = {
            it.full_key
            for it in holding
            if now - self.since[it.full_key] >= max(it.patience, TIME_FOR_A_CAUSE * (it.full_key in untold))
        }
        ledger.record(self.kinds.split(), holding, ripe)
        self.ran_at = now


def checks() -> list[Check]:
    deadlines = of_deliveries.Deadlines()
    return [
        Check("run_blocked", of_runs.failures),  # first, since its alerts list the effects that follow
        Check(of_deliveries.KINDS, deadlines, is_urgent=deadlines.is_due),
        Check("run_not_started", of_starts.not_started),
        Check("run_starts_missed", of_starts.starts_missed),
        Check("run_slower", of_runs.Slowdowns()),
        Check("source_silent dispatcher_silent", of_installation.silences),
        Check("service_down", of_installation.services),
        Check("stall", of_installation.stall),
        Check("many_blocked health", of_installation.health, SELDOM),
        Check("slow_function", of_installation.SlowFunctions(), SELDOM),
    ]


class Watcher(Service):
    name, lock, first_after = "alert watcher", WATCHER_LOCK, TICK_SECONDS

    def __init__(self) -> None:
        super().__init__()
        self.checks, self._ticks = checks(), itertools.count()

    def step(self) -> float:
        if is_paused():
            return TICK_SECONDS
        fault = None
        for check in self.checks:
            if (
                check.ran_at is None
                or timezone.now() - check.ran_at >= check.every
                or check.is_urgent(check.ran_at)
            ):
                try:
                    check.run()
                except OUTAGES:
                    raise
                except Exception as error:  # one check must not cost the others their alerts
                    fault = error
        if (tick := next(self._ticks)) % TICKS_PER_STEP == 0:
            horizon.move_on(timedelta(seconds=TICK_SECONDS * min(tick, TICKS_PER_STEP)))
        if fault:
            raise fault
        return TICK_SECONDS


class Watchdog(Service):
    """Every process checks the services, since the watcher may be the one that is stuck."""

    name, first_after = "watchdog", OFTEN.total_seconds()

    def __init__(self) -> None:
        super().__init__()
        self.check = Check("service_down", of_installation.services)

    def step(self) -> float:
        if not is_paused():
            self.check.run()
        return OFTEN.total_seconds()

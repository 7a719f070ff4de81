"""The service that keeps the cards current, and backtests the forecast when it has nothing else to do."""

import logging
import time
from concurrent.futures import BrokenExecutor

from django.db import DatabaseError
from django.db.models import Q
from django.utils import timezone

from analytics.forecast.calibration import REMEMBERED_RUNS
from analytics.milestones.backtest import POINTS, SHAPE, TRIALS, runs_to_try, trials_at
from analytics.milestones.simulating import simulate_pooled
from analytics.milestones.stored_outlooks import refresh_outlooks
from analytics.models import StoredOutlook, StoredTrial
from monitor.lib.locks import FORECASTER_LOCK
from monitor.lib.topics import Topic
from monitor.models import Expectation, Run
from monitor.services.service import Service
from monitor.store.read import cached_run

PAUSE_SECONDS, LONGEST_SLEEP = 0.2, 2
REST = 4  # times as long as it computed, which leaves requests most of this process

logger = logging.getLogger(__name__)


class Forecaster(Service):
    name, lock = "forecaster", FORECASTER_LOCK
    topics = Topic.RUNS, Topic.SCENARIOS, Topic.WAITS, Topic.DELIVERIES, Topic.EVERYTHING

    def __init__(self) -> None:
        super().__init__()
        self._backtests = Backtests()

    def step(self) -> float:
        began = time.thread_time()
        busy = refresh_outlooks() or self._backtests.step()
        self.least_rest = max(REST * (time.thread_time() - began), 0 if busy else PAUSE_SECONDS)
        return 0 if busy else LONGEST_SLEEP


class Backtests:
    """Tries the forecast on the latest runs of each scenario that has a card to say it on."""

    def __init__(self) -> None:
        self._complete: dict[int, object] = {}  # by scenario, the state in which nothing was left to try

    def step(self) -> bool:
        """Makes one forecast. Tells whether there was one to make."""
        wanted = StoredOutlook.objects.filter(Q(has_deadline=True) | Q(prediction__isnull=False))
        settings = dict(Expectation.objects.values_list("scenario_id", "changed_at"))
        for scenario_id, changed_at in wanted.order_by("-due_at").values_list(
            "scenario_id", "scenario_changed_at"
        ):
            basis = f"{SHAPE} {settings.get(scenario_id)}"
            if self._complete.get(scenario_id) != (changed_at, basis):
                if _try_one(scenario_id, basis):
                    return True
                self._complete[scenario_id] = changed_at, basis
        return False


def _try_one(scenario_id: int, basis: str) -> bool:
    runs = Run.objects.filter(id__in=[it.id for it in runs_to_try(scenario_id, REMEMBERED_RUNS + 1)])
    by_id, trials = (
        runs.select_related("scenario").in_bulk(),
        StoredTrial.objects.filter(scenario_id=scenario_id),
    )
    made = {(it.run_id, it.at_percent): it for it in trials.defer("trials")}
    outdated = [
        it.id
        for it in made.values()
        if it.run_id not in by_id or it.basis != f"{basis} {by_id[it.run_id].revision}"
    ]
    trials.filter(id__in=outdated).delete()
    left = [
        (run, at)
        for run in sorted(by_id.values(), key=lambda it: it.listed_at, reverse=True)
        for at in POINTS
        if (run.id, at) not in made or made[run.id, at].id in outdated
    ]
    for run, percent in left[:1]:
        try:
            found = trials_at(cached_run(run), percent, simulate_pooled)
        except (DatabaseError, BrokenExecutor):
            raise
        except Exception:
            logger.exception("The forecast could not be tried on run %s", run.id)
            found = []
        StoredTrial.objects.create(
            scenario_id=scenario_id,
            run_id=run.id,
            at_percent=percent,
            basis=f"{basis} {run.revision}",
            finished_at=run.finished_at or run.listed_at,
            trials=TRIALS.dump_python(found, mode="json"),
        )
    if len(left) == 1:
        StoredOutlook.objects.filter(scenario_id=scenario_id).update(due_at=timezone.now())
    return bool(left)

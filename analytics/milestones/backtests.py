"""Tries the forecast on past runs, one at a time, and stores how it did."""

import logging
from collections.abc import Collection
from concurrent.futures import BrokenExecutor

from django.db import DatabaseError
from django.db.models import Q
from django.utils import timezone

from analytics.forecast.calibration import REMEMBERED_RUNS
from analytics.milestones.backtest import POINTS, SHAPE, TRIALS, runs_to_try, trials_at
from analytics.milestones.simulating import simulate_pooled
from analytics.models import StoredOutlook, StoredTrial
from monitor.lib.topics import SERVICES, publish, scenario_topics
from monitor.models import Expectation, Run
from monitor.services.pool import in_pool_if_busy
from monitor.store.read import cached_run

logger = logging.getLogger(__name__)


class Backtests:
    """For the latest runs of each scenario that has a card to say it on."""

    def __init__(self) -> None:
        self._wanted: dict[int, None] | None = None  # by scenario; the last goes first

    def add(self, scenario_ids: Collection[int]) -> None:
        """Their cards have changed, so their history may have."""
        if self._wanted is not None:
            self._wanted = dict.fromkeys(it for it in scenario_ids if it not in self._wanted) | self._wanted

    def step(self) -> int | None:
        """Makes one forecast, or finds that a scenario needs none. Gives that scenario, if any was left."""
        with_cards = StoredOutlook.objects.filter(Q(has_deadline=True) | Q(prediction__isnull=False))
        if self._wanted is None:
            self._wanted = dict.fromkeys(with_cards.order_by("due_at").values_list("scenario_id", flat=True))
        if (scenario_id := next(reversed(self._wanted), None)) is None:
            return None
        settings = Expectation.objects.filter(scenario_id=scenario_id).values_list("changed_at", flat=True)
        is_wanted = with_cards.filter(scenario_id=scenario_id).exists()
        if not (is_wanted and in_pool_if_busy(_try_one, scenario_id, f"{SHAPE} {settings.first()}")):
            del self._wanted[scenario_id]
        return scenario_id


def _try_one(scenario_id: int, basis: str) -> bool:
    """Tells whether more are left."""
    runs = Run.objects.filter(id__in=[it.id for it in runs_to_try(scenario_id, REMEMBERED_RUNS + 1)])
    by_id = runs.select_related("scenario").in_bulk()
    trials = StoredTrial.objects.filter(scenario_id=scenario_id)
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
        publish(*scenario_topics([scenario_id]), channel=SERVICES)
    return len(left) > 1

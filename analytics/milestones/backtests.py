"""Tries the forecast on past runs, a few at a time, and stores how it did."""

import logging
import time
from collections.abc import Collection
from concurrent.futures import BrokenExecutor

from django.db import DatabaseError
from django.db.models import Q
from django.utils import timezone

from analytics.forecast.calibration import REMEMBERED_RUNS
from analytics.milestones.backtest import POINTS, SHAPE, TRIALS, runs_to_try, trials_at
from analytics.milestones.simulating import simulate_pooled
from analytics.models import StoredOutlook, StoredTrial
from monitor.lib.cache import one_round
from monitor.lib.topics import SERVICES, publish, scenario_topics
from monitor.models import Expectation, Run
from monitor.services.pool import in_pool_if_busy
from monitor.store.read import cached_run, run_rows

STEP_SECONDS = 0.1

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
        """Makes a few forecasts of a scenario, if it needs any. Gives that scenario, if any was left."""
        with_cards = StoredOutlook.objects.filter(Q(has_deadline=True) | Q(prediction__isnull=False))
        if self._wanted is None:
            self._wanted = dict.fromkeys(with_cards.order_by("due_at").values_list("scenario_id", flat=True))
        if (scenario_id := next(reversed(self._wanted), None)) is None:
            return None
        settings = Expectation.objects.filter(scenario_id=scenario_id).values_list("changed_at", flat=True)
        is_wanted = with_cards.filter(scenario_id=scenario_id).exists()
        if not (is_wanted and in_pool_if_busy(_try_some, scenario_id, f"{SHAPE} {settings.first()}")):
            del self._wanted[scenario_id]
        return scenario_id


def _try_some(scenario_id: int, basis: str) -> bool:
    """Tells whether more are left."""
    by_id = {it.id: it for it in run_rows([it.id for it in runs_to_try(scenario_id, REMEMBERED_RUNS + 1)])}
    trials = StoredTrial.objects.filter(scenario_id=scenario_id)
    made, outdated = set[tuple[int, int]](), []
    for trial_id, run_id, percent, its_basis in trials.values_list("id", "run_id", "at_percent", "basis"):
        if run_id in by_id and its_basis == f"{basis} {by_id[run_id].revision}":
            made.add((run_id, percent))
        else:
            outdated.append(trial_id)
    if outdated:
        trials.filter(id__in=outdated).delete()
    left = [
        (run, at)
        for run in sorted(by_id.values(), key=lambda it: it.listed_at, reverse=True)
        for at in POINTS
        if (run.id, at) not in made
    ]
    until, new = time.monotonic() + STEP_SECONDS, list[StoredTrial]()
    with one_round():  # the points of one run mostly have the same history
        while left and not (new and time.monotonic() > until):
            new.append(_tried(*left.pop(0), basis))
    StoredTrial.objects.bulk_create(new)
    if new and not left:
        StoredOutlook.objects.filter(scenario_id=scenario_id).update(due_at=timezone.now())
        publish(*scenario_topics([scenario_id]), channel=SERVICES)
    return bool(left)


def _tried(run: Run, percent: int, basis: str) -> StoredTrial:
    try:
        found = trials_at(cached_run(run), percent, simulate_pooled)
    except (DatabaseError, BrokenExecutor):
        raise
    except Exception:
        logger.exception("The forecast could not be tried on run %s", run.id)
        found = []
    return StoredTrial(
        scenario_id=run.scenario_id,
        run_id=run.id,
        at_percent=percent,
        basis=f"{basis} {run.revision}",
        finished_at=run.finished_at or run.listed_at,
        trials=TRIALS.dump_python(found, mode="json"),
    )

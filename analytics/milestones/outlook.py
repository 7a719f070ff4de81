"""A run's cards and predicted tasks: worked out, shared, and read back from the forecaster."""

from collections.abc import Hashable
from dataclasses import dataclass
from datetime import datetime
from math import inf

from django.conf import settings
from django.db.models import Max, QuerySet, TextField
from django.db.models.functions import Cast
from pydantic import TypeAdapter

from analytics.forecast.estimate import Simulator
from analytics.milestones.backtest import RUNS_ON_A_CARD, backtest_line, track_record
from analytics.milestones.card import Card
from analytics.milestones.card_builder import CardBuilder
from analytics.milestones.delivery_cards import give_outcomes
from analytics.milestones.loading import load_situation
from analytics.milestones.simulating import simulate_pooled
from analytics.milestones.upstream import forecast_of
from analytics.models import ExpectedRun, StoredOutlook, StoredTrial
from monitor.analysis.prediction import Prediction
from monitor.documents.states import ACTIVE_RUN_STATES
from monitor.lib.cache import cached
from monitor.lib.composed import composed_once
from monitor.models import Run
from monitor.store.read import StoredRun, cached_run
from monitor.store.versions import Version, cached_result, last_result

CARDS = TypeAdapter(list[Card])
PREDICTION: TypeAdapter[Prediction | None] = TypeAdapter(Prediction | None)
CACHED_WHILE_ACTIVE = 2  # seconds


@dataclass(frozen=True)
class Outlook:
    as_of: datetime
    cards: list[Card]
    prediction: Prediction | None
    is_going: bool = False
    is_fed: bool = False  # a run that it depends on has begun


def outlook(
    stored: StoredRun,
    at: datetime | None = None,
    simulator: Simulator = simulate_pooled,
    absent: ExpectedRun | None = None,
) -> Outlook:
    it = load_situation(stored, at, absent)
    found, upstream = forecast_of(it, simulator)
    record = track_record(stored.row, it.now)
    builder = CardBuilder(it, found, upstream, record.calibration, settings.TASKER_ALERT_RISK)
    cards, scores = builder.cards(), record.scores(RUNS_ON_A_CARD)
    for card in cards:
        card.backtest, card.expected_at = backtest_line(scores, card), absent.planned_at if absent else None
    if at is None:
        give_outcomes(cards, None if absent else stored.row, it.run.active)
    is_fed = any(one.name and one.has_started for one in it.chain.members.values()) if it.chain else False
    return Outlook(it.now, cards, builder.prediction(), it.run.active and not it.stale, is_fed)


def cached_outlook(row: Run, at: datetime | None = None) -> Outlook:
    """Waits for it."""
    seconds = inf if at else CACHED_WHILE_ACTIVE
    return cached_result(row, _key(row, at), lambda: outlook(cached_run(row), at), 1, seconds)


def outlook_at_hand(row: Run, at: datetime | None = None) -> Outlook | None:
    """Never waits. For a run that is running, it may be a moment behind the run."""
    last = last_result(row, _key(row, at))
    if last and last.is_fresh(row, inf if at else CACHED_WHILE_ACTIVE):
        return last.value  # type: ignore[no-any-return]
    kept = None if at else next(iter(_versions_stored(row.id)), None)
    if kept is None or not (row.state in ACTIVE_RUN_STATES or kept.version.has_run(row)):
        return None
    return cached(("stored outlook", row.id, kept.as_of), lambda: _read(row.id), 30, lambda _: row.task_count)


@composed_once
def _versions_stored(run_id: int) -> QuerySet[StoredOutlook]:
    return StoredOutlook.objects.filter(run_id=run_id).only("as_of", *Version._fields)


def prediction_of(run: Run) -> Prediction | None:
    found = outlook_at_hand(run) if run.state in ACTIVE_RUN_STATES and not run.stale else None
    return found.prediction if found else None


def _key(row: Run, at: datetime | None) -> Hashable:
    """A past moment's is kept for longer, and each new backtest may correct it."""
    last = at and StoredTrial.objects.filter(scenario_id=row.scenario_id).aggregate(last=Max("id"))["last"]
    return "outlook", at, last


def _read(run_id: int) -> Outlook | None:
    texts = Cast("cards", TextField()), Cast("prediction", TextField())
    for as_of, cards, prediction in StoredOutlook.objects.filter(run_id=run_id).values_list("as_of", *texts):
        return Outlook(as_of, CARDS.validate_json(cards), PREDICTION.validate_json(prediction or "null"))
    return None

"""A run's cards and predicted tasks: worked out, shared, and read back from the forecaster."""

from dataclasses import dataclass
from datetime import datetime

from django.db.models import TextField
from django.db.models.functions import Cast
from pydantic import TypeAdapter

from analytics.forecast.estimate import Simulator, forecast
from analytics.milestones.backtest import track_records
from analytics.milestones.card import Card
from analytics.milestones.card_builder import CardBuilder
from analytics.milestones.loading import load_situation
from analytics.milestones.worker import simulate_aside
from analytics.models import StoredOutlook
from monitor.analysis.prediction import Prediction
from monitor.documents.states import ACTIVE_RUN_STATES
from monitor.lib.cache import peek, shared
from monitor.models import Run
from monitor.store.read import StoredRun, shared_run

CARDS = TypeAdapter(list[Card])
PREDICTION: TypeAdapter[Prediction | None] = TypeAdapter(Prediction | None)
SHARED_WHILE_ACTIVE, SHARED_OTHERWISE = 2, 60  # seconds


@dataclass(frozen=True)
class Outlook:
    as_of: datetime
    cards: list[Card]
    prediction: Prediction | None


def outlook(stored: StoredRun, at: datetime | None = None, simulator: Simulator = simulate_aside) -> Outlook:
    it = load_situation(stored, at)
    found = (
        forecast(it.scheduling, it.past, it.dispatched, simulator) if it.run.active and not it.stale else None
    )
    cards = CardBuilder(it, found).cards()
    records = track_records(stored.row, it.now, cards)
    for card in cards:
        card.backtest = records.get(card.name)
    return Outlook(it.now, cards, found.prediction if found else None)


def shared_outlook(row: Run, at: datetime | None = None) -> Outlook:
    """Waits for it."""
    seconds = SHARED_WHILE_ACTIVE if row.state in ACTIVE_RUN_STATES and not at else SHARED_OTHERWISE
    return shared(_key(row, at), lambda: outlook(shared_run(row), at), seconds, size=lambda _: row.task_count)


def outlook_at_hand(row: Run, at: datetime | None = None) -> Outlook | None:
    """Never waits. For a run that is going, it may be a moment behind the run."""
    found: Outlook | None = peek(_key(row, at))
    if at or found:
        return found
    kept = StoredOutlook.objects.filter(run_id=row.id)
    if row.state not in ACTIVE_RUN_STATES:
        kept = kept.filter(revision=row.revision)
    if (as_of := kept.values_list("as_of", flat=True).first()) is None:
        return None
    return shared(("stored outlook", row.id, as_of), lambda: _read(row.id), 30, size=lambda _: row.task_count)


def prediction_of(run: Run) -> Prediction | None:
    found = outlook_at_hand(run) if run.state in ACTIVE_RUN_STATES and not run.stale else None
    return found.prediction if found else None


def _read(run_id: int) -> Outlook | None:
    texts = Cast("cards", TextField()), Cast("prediction", TextField())
    for as_of, cards, prediction in StoredOutlook.objects.filter(run_id=run_id).values_list("as_of", *texts):
        return Outlook(as_of, CARDS.validate_json(cards), PREDICTION.validate_json(prediction or "null"))
    return None


def _key(row: Run, at: datetime | None) -> tuple[object, ...]:
    return "outlook", row.id, row.revision, row.scenario.changed_at, at

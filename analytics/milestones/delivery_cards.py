"""Joins cards and deliveries. The record has the outcome, and the forecast all that is still open."""

from collections import defaultdict

from django.db.models import Q
from django.utils import timezone
from pydantic import TypeAdapter

from analytics.deliveries.judging import status_of
from analytics.deliveries.record import turn_of
from analytics.milestones.card import Card, margin_text
from analytics.models import CountedRun, Delivery, StoredOutlook
from monitor.lib.topics import Topic, publish, scenario_topics
from monitor.models import Run

CARD = TypeAdapter(Card)
OPEN_OR_CURRENT = Q(is_current=True) | Q(ended_at=None)
WARNINGS = ("at_risk", "late", "blocked")
WITHOUT_A_FORECAST = {
    "late": "Past its deadline",
    "blocked": "Its run ended without it",
    "missed": "Its run ended without it",
}


def card_of(delivery: Delivery) -> Card:
    """It agrees with the record, however far behind the forecaster is."""
    card = CARD.validate_python(delivery.card) if delivery.card else Card(delivery.milestone)
    status = status_of(delivery, timezone.now())
    card.delivery_id, card.deadline = delivery.id, delivery.deadline
    card.expected_at = card.expected_at or (None if delivery.has_run else delivery.planned_at)
    if delivery.ended_at or status == "excused":
        _give_outcome(card, delivery)
    elif status != card.status or not card.text or (delivery.is_stopped and card.is_under_way):
        without = "No estimate yet" if delivery.has_run else "Not started yet"
        card.status, card.text = status, WITHOUT_A_FORECAST.get(status, without)
        if delivery.is_stopped and card.is_under_way:
            card.keep_only_a_failed_blocker()
        if not (status == "late" and card.is_late and not delivery.is_stopped):
            card.withdraw_estimate()
        card.miss_probability = 1.0 if status == "late" else None
    return card


def give_outcomes(cards: list[Card], run: Run | None, is_going: bool) -> None:
    """For the cards of one run, or of an absent one. Another run may have decided them."""
    deliveries = Delivery.objects.defer("card").in_bulk([it.delivery_id for it in cards if it.delivery_id])
    for card in cards:
        if (delivery := deliveries.get(card.delivery_id or 0)) is None:
            continue
        is_anothers = run is not None and delivery.run_id != run.id
        if delivery.ended_at or delivery.excused_by:
            _give_outcome(card, delivery)
            card.text += ", in another run" * bool(
                is_anothers and delivery.reached_at and not delivery.excused_by
            )
        elif not (is_going or delivery.is_stopped):
            card.status = delivery.status  # type: ignore[assignment]
            card.text = (
                "Another run is working on it" if delivery.has_run else "Its scheduled run has not started"
            )
            card.withdraw_estimate()


def post_cards(scenario_id: int) -> None:
    """Gives each current delivery the card of the run that is most likely to make it."""
    with turn_of(scenario_id):
        if not (deliveries := list(Delivery.objects.filter(OPEN_OR_CURRENT, scenario_id=scenario_id))):
            return
        now, offered = timezone.now(), defaultdict[int | None, dict[int, Card]](dict)
        for run_id, cards in StoredOutlook.objects.filter(scenario_id=scenario_id).values_list(
            "run_id", "cards"
        ):
            for card in map(CARD.validate_python, cards):
                offered[card.delivery_id][run_id] = card
        counted = CountedRun.objects.filter(run_id__in={it for its in offered.values() for it in its})
        active = set(counted.filter(going_until__gt=now).values_list("run_id", flat=True))
        for delivery in deliveries:
            before = delivery.status, delivery.run_id, delivery.card
            its = {key: it for key, it in offered[delivery.id].items() if it.deadline == delivery.deadline}
            # One whose run is not due yet shows as soon as a run above it puts it in danger.
            if not (delivery.is_current or any(it.status in WARNINGS for it in its.values())):
                continue
            delivery.is_current = True
            _choose(delivery, its, active)
            delivery.status = status_of(delivery, now)
            if before != (delivery.status, delivery.run_id, delivery.card):
                delivery.save(update_fields=["status", "run_id", "card", "is_current"])
            if before[0] != delivery.status:
                publish(Topic.DELIVERIES, *scenario_topics([scenario_id], Topic.CARDS_OF))


def _choose(delivery: Delivery, cards: dict[int, Card], active: set[int | None]) -> None:
    def outlook(run_id: int) -> tuple[bool, float, int]:
        chance = cards[run_id].miss_probability
        return cards[run_id].status == "blocked", 0.5 if chance is None else chance, -run_id

    is_open_to_runs = delivery.has_run and not delivery.reached_at
    if is_open_to_runs and (best := min(active & cards.keys(), key=outlook, default=None)):  # type: ignore[arg-type]
        delivery.run_id = best
    is_awaited = not (
        delivery.has_run and (delivery.is_stopped or delivery.ended_at or delivery.run_id in active)
    )
    chosen = min((it for it in cards if it < 0), default=0) if is_awaited else delivery.run_id or 0
    delivery.card = CARD.dump_python(cards[chosen], mode="json") if chosen in cards else None


def _give_outcome(card: Card, delivery: Delivery) -> None:
    if delivery.reached_at and delivery.margin is not None:
        card.notes = card.notes if card.reached else []  # they were about what lay ahead
        card.estimated_finish = card.earliest = card.latest = delivery.reached_at
        card.reached, card.text, card.actual_progress = True, margin_text(delivery.margin), 1.0
        card.blocker = card.latest_start = None
    elif not delivery.has_run and delivery.ended_at:
        card.text = "No run came"
        card.withdraw_estimate()
    elif card.status == "met" or not card.text or (delivery.is_stopped and card.is_under_way):
        card.text = "Its run ended without it"
        card.keep_only_a_failed_blocker()
        card.withdraw_estimate()
    card.status = delivery.status  # type: ignore[assignment]
    card.miss_probability = float(delivery.missed) if delivery.ended_at else card.miss_probability
    if delivery.status == "excused":
        card.text = f"Excused by {delivery.excused_by}: {delivery.excuse}"
    if delivery.corrected_at and (note := "Data that came late has corrected this.") not in card.notes:
        card.notes.insert(0, note)

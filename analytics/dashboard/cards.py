"""The cards of the Dashboard: the current deliveries, and the milestones that have no deadline."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple, get_args

from django.db.models import Q
from django.utils import timezone

from analytics.milestones.card import Card
from analytics.milestones.delivery_cards import card_of
from analytics.milestones.outlook import CARDS
from analytics.models import Delivery, StoredOutlook
from monitor.documents.states import MilestoneStatus
from monitor.models import Run

URGENCY: tuple[MilestoneStatus, ...] = get_args(MilestoneStatus)
FIRST_CARDS, MOST_CARDS = 9, 200
ONE_ROW, SETTLED = 3, ("met", "excused")
OLD = timedelta(days=2)
OUT_OF_DATE = timedelta(minutes=2)
ALARMS = {
    "late": "late",
    "blocked": "blocked",
    "at_risk": "at risk",
    "missed": "missed",
    "waiting": "waiting for a run",
}


class _Entry(NamedTuple):
    folded: bool
    old: bool
    urgency: int
    deadline: str
    id: int
    position: int  # among the cards of a stored outlook, or else -1 for a delivery
    run: Run
    absent: bool


@dataclass(frozen=True, slots=True)
class ShownCard:
    card: Card
    run: Run  # for an absent run, the scenario's latest
    expected_at: datetime | None = None
    out_of_date_since: datetime | None = None


@dataclass(frozen=True, slots=True)
class Board:
    full: list[ShownCard]
    brief: list[ShownCard]  # met, and so out of the way of those that are not
    more_with_a_deadline: int
    more_without: int
    alarms: list[tuple[str, int, str]]  # a status, how many milestones have it, and its words
    run_urgency: dict[int, MilestoneStatus]


def board(runs: list[Run], with_others: bool, everything: bool) -> Board:
    entries = _entries(runs, with_others)
    wanted = [it for it in entries if not it.folded]
    # With room to spare, a run that is going shows its estimate even without a deadline.
    spare = [it for it in entries if it.folded and it.run.finished_at is None][
        : max(ONE_ROW - len(wanted), 0)
    ]
    chosen = entries[:MOST_CARDS] if everything or len(runs) == 1 else [*_first(wanted), *spare]
    shown = _loaded(chosen)
    unmet = [it for it in shown if it.card.status not in SETTLED]
    crowded = len(unmet) >= ONE_ROW and not everything
    counts = Counter(
        URGENCY[it.urgency] for it in wanted if not it.old and (it.absent or URGENCY[it.urgency] != "waiting")
    )
    dated = sum(not it.folded for it in chosen)
    return Board(
        full=unmet if crowded else shown,
        brief=[it for it in shown if it.card.status in SETTLED] if crowded else [],
        more_with_a_deadline=len(wanted) - dated,
        more_without=len(entries) - len(wanted) - (len(chosen) - dated),
        alarms=[
            (status, counts[status], ALARMS[status])
            for status in URGENCY
            if status in ALARMS and counts[status]
        ],
        run_urgency={it.run.id: URGENCY[it.urgency] for it in reversed(wanted) if not it.absent},
    )


def _first(wanted: list[_Entry]) -> list[_Entry]:
    """Many cards of one status must not push those of the next out of sight."""
    seen: Counter[int] = Counter()
    ranks = []
    for position, entry in enumerate(wanted):
        seen[entry.urgency] += 1
        alarming = URGENCY[entry.urgency] in ALARMS and not entry.old
        ranks.append((not alarming or seen[entry.urgency] > ONE_ROW, position))
    return [wanted[position] for position in sorted(position for _, position in sorted(ranks)[:FIRST_CARDS])]


def every_card(runs: list[Run]) -> list[ShownCard]:
    return _loaded(_entries(runs, with_others=True))


def _entries(runs: list[Run], with_others: bool) -> list[_Entry]:
    """Of these runs alone; or `with_others`, of all that their scenarios owe."""
    by_id, by_scenario = {run.id: run for run in runs}, {run.scenario_id: run for run in runs}
    scope = Q(scenario_id__in=by_scenario) if with_others else Q(run_id__in=by_id)
    outlooks = (
        StoredOutlook.objects.filter(scope).exclude(expected_at__gt=timezone.now()).order_by("expected_at")
    )
    found = list(outlooks.values_list("id", "scenario_id", "run_id", "statuses"))
    awaited = {scenario_id: run_id for _, scenario_id, run_id, _ in found if run_id < 0}
    long_ago, entries = (timezone.now() - OLD).isoformat(), []

    def add(status: str, deadline: str, id: int, position: int, run: Run, absent: bool) -> None:
        folded, old = not (absent or deadline), bool(deadline and deadline < long_ago and status != "late")
        entries.append(_Entry(folded, old, URGENCY.index(status), deadline, id, position, run, absent))

    for outlook_id, scenario_id, run_id, statuses in found:
        if run_id in by_id or run_id == awaited.get(scenario_id):
            for position, (status, deadline) in enumerate(statuses):
                was_last_time = status == "met" and scenario_id in awaited
                if not (was_last_time or (deadline and with_others)):
                    add(
                        status,
                        deadline,
                        outlook_id,
                        position,
                        by_id.get(run_id) or by_scenario[scenario_id],
                        run_id < 0,
                    )
    if with_others:
        owed = Delivery.objects.filter(scope, is_current=True)
        rows = list(owed.values_list("id", "scenario_id", "run_id", "status", "deadline", "has_run"))
        others = Run.objects.select_related("scenario").defer("details")
        known = by_id | others.in_bulk({row[2] for row in rows if row[2] and row[2] not in by_id})
        for id, scenario_id, its_run, status, due, has_run in rows:
            add(
                status,
                due.isoformat(),
                id,
                -1,
                known.get(its_run or 0) or by_scenario[scenario_id],
                not has_run,
            )
    return sorted(entries, key=lambda it: it[:6])


def _loaded(entries: list[_Entry]) -> list[ShownCard]:
    deliveries = Delivery.objects.in_bulk({it.id for it in entries if it.position < 0})
    rows = StoredOutlook.objects.defer("prediction").in_bulk({it.id for it in entries if it.position >= 0})
    cards = {row.id: CARDS.validate_python(row.cards) for row in rows.values()}
    overdue = StoredOutlook.objects.filter(due_at__lt=timezone.now() - OUT_OF_DATE)
    behind = dict(overdue.filter(run_id__in={it.run.id for it in entries}).values_list("run_id", "as_of"))
    shown = []
    for it in entries:
        if it.position < 0 and it.id in deliveries:
            card = card_of(deliveries[it.id])
        elif 0 <= it.position < len(cards.get(it.id, ())):
            card = cards[it.id][it.position]
        else:
            continue
        shown.append(
            ShownCard(card, it.run, card.expected_at, None if card.reached else behind.get(it.run.id))
        )
    return shown

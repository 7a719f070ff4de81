"""The milestone cards of the Dashboard, as the forecaster has stored them."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple, get_args

from django.db.models import Q
from django.utils import timezone

from analytics.milestones.card import Card, Status
from analytics.milestones.outlook import CARDS
from analytics.models import StoredOutlook
from monitor.models import Run

URGENCY: tuple[Status, ...] = get_args(Status)
FIRST_CARDS, MOST_CARDS = 9, 200
ONE_ROW = 3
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
    outlook_id: int
    position: int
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
    run_urgency: dict[int, Status]


def board(runs: list[Run], with_others: bool, everything: bool) -> Board:
    entries = _entries(runs, with_others)
    wanted = [it for it in entries if not it.folded]
    # With room to spare, a run that is going shows its estimate even without a deadline.
    spare = [it for it in entries if it.folded and it.run.finished_at is None][
        : max(ONE_ROW - len(wanted), 0)
    ]
    chosen = entries[:MOST_CARDS] if everything or len(runs) == 1 else [*_first(wanted), *spare]
    shown = _loaded(chosen)
    unmet = [it for it in shown if it.card.status != "met"]
    crowded = len(unmet) >= ONE_ROW and not everything
    counts = Counter(
        URGENCY[it.urgency] for it in wanted if not it.old and (it.absent or URGENCY[it.urgency] != "waiting")
    )
    dated = sum(not it.folded for it in chosen)
    return Board(
        full=unmet if crowded else shown,
        brief=[it for it in shown if it.card.status == "met"] if crowded else [],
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
    by_id, by_scenario = {run.id: run for run in runs}, {run.scenario_id: run for run in runs}
    scope = Q(scenario_id__in=by_scenario) if with_others else Q(run_id__in=by_id)
    found = list(StoredOutlook.objects.filter(scope).values_list("id", "scenario_id", "run_id", "statuses"))
    awaited = {scenario_id for _, scenario_id, run_id, _ in found if not run_id}
    earlier = {
        run_id
        for _, _, run_id, statuses in found
        if run_id and run_id not in by_id and any(it for _, it in statuses)
    }
    others = Run.objects.select_related("scenario").defer("details").in_bulk(earlier)
    long_ago, entries = (timezone.now() - OLD).isoformat(), []
    for outlook_id, scenario_id, run_id, statuses in found:
        run = by_id.get(run_id) or others.get(run_id) or by_scenario[scenario_id]
        for position, (status, deadline) in enumerate(statuses):
            if status == "met" and scenario_id in awaited:
                continue  # that was last time
            if (
                run_id
                and run_id not in by_id
                and not (deadline and run_id in others and (status == "blocked" or run.state != "error"))
            ):
                continue  # of an earlier failure, only what can still be saved
            folded, old = bool(run_id and not deadline), bool(run_id and deadline and deadline < long_ago)
            entries.append(
                _Entry(folded, old, URGENCY.index(status), deadline, outlook_id, position, run, not run_id)
            )
    return sorted(entries, key=lambda it: it[:6])


def _loaded(entries: list[_Entry]) -> list[ShownCard]:
    rows = StoredOutlook.objects.defer("prediction").in_bulk({it.outlook_id for it in entries})
    cards = {row.id: CARDS.validate_python(row.cards) for row in rows.values()}
    shown = []
    for entry in entries:
        if (row := rows.get(entry.outlook_id)) and entry.position < len(cards[row.id]):
            behind = row.due_at is not None and timezone.now() - row.due_at > OUT_OF_DATE
            shown.append(
                ShownCard(
                    cards[row.id][entry.position], entry.run, row.expected_at, row.as_of if behind else None
                )
            )
    return shown

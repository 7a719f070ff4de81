"""The cards of the Dashboard: the current deliveries, and the milestones that have no deadline."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple, get_args

from django.db.models import QuerySet
from django.utils import timezone

from analytics.milestones.card import Card
from analytics.milestones.delivery_cards import card_of
from analytics.milestones.outlook import CARDS
from analytics.models import Delivery, StoredOutlook
from monitor.documents.states import MilestoneStatus
from monitor.lib.composed import composed_once
from monitor.lib.postgres import Ids, fetch
from monitor.models import Run
from monitor.store.read import run_rows

URGENCY: tuple[MilestoneStatus, ...] = get_args(MilestoneStatus)
FIRST_CARDS, MOST_CARDS = 9, 200
ONE_ROW, SETTLED = 3, ("met", "excused")
IN_DANGER = "late", "at_risk", "blocked"
OLD = timedelta(days=2)
OUT_OF_DATE = timedelta(minutes=2)
ALARMS = {
    "late": "late",
    "blocked": "blocked",
    "at_risk": "at risk",
    "missed": "missed",
    "waiting": "waiting for a run",
}


# Each row stands for its kind, of which only the first few are listed. Those in danger all are.
ENTRIES = f"""
WITH given AS (SELECT %s AS with_others, %s::timestamptz AS now, %s::integer AS most),
shown AS MATERIALIZED (
    SELECT id, scenario_id, finished_at IS NULL AS is_going FROM monitor_run WHERE id = ANY (%s::bigint[])
), latest AS MATERIALIZED (
    SELECT DISTINCT ON (scenario_id) * FROM shown ORDER BY scenario_id, id DESC
), awaited AS MATERIALIZED (
    SELECT DISTINCT ON (scenario_id) o.id, scenario_id, statuses, latest.id AS run_id, is_going
    FROM analytics_storedoutlook o JOIN latest USING (scenario_id), given
    WHERE with_others AND o.run_id < 0 AND expected_at <= now ORDER BY scenario_id, expected_at DESC
), outlooks AS (
    SELECT *, true AS absent FROM awaited
    UNION ALL SELECT o.id, o.scenario_id, statuses, run_id, is_going, false
    FROM analytics_storedoutlook o JOIN shown ON shown.id = o.run_id
), cards AS (
    SELECT card ->> 0 AS status, nullif(card ->> 1, '')::timestamptz AS deadline, id, place - 1 AS place,
        run_id, absent, is_going
    FROM outlooks, given, jsonb_array_elements(statuses) WITH ORDINALITY AS its(card, place)
    WHERE NOT (with_others AND card ->> 1 <> '')
        AND NOT (card ->> 0 = 'met' AND scenario_id IN (SELECT scenario_id FROM awaited))
    UNION ALL SELECT status, deadline, d.id, -1,
        coalesce((SELECT id FROM monitor_run WHERE id = d.run_id), latest.id), NOT has_run, false
    FROM analytics_delivery d JOIN latest USING (scenario_id), given WHERE with_others AND is_current
), kinds AS (
    SELECT deadline IS NULL AND NOT absent AS folded,
        coalesce(deadline < now - interval '{OLD.days} days' AND status <> 'late', false) AS old,
        array_position(ARRAY{list(URGENCY)}, status) - 1 AS urgency, cards.*
    FROM cards, given
), ranked AS (
    SELECT *, count(*) OVER kind AS alike,
        row_number() OVER (kind ORDER BY deadline NULLS FIRST, id, place) AS turn
    FROM kinds WINDOW kind AS (PARTITION BY folded, old, urgency, absent, is_going)
)
SELECT folded, old, urgency, id, place, run_id, absent, is_going, CASE WHEN turn = 1 THEN alike ELSE 0 END
FROM ranked, given WHERE turn <= most OR most IS NULL OR status IN {IN_DANGER}
ORDER BY folded, old, urgency, deadline NULLS FIRST, id, place
"""


class _Entry(NamedTuple):
    folded: bool  # it has no deadline
    old: bool
    urgency: int
    id: int
    position: int  # among the cards of a stored outlook, or else -1 for a delivery
    run_id: int
    absent: bool
    is_going: bool
    stands_for: int  # the first of a kind counts all of that kind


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
    in_danger: set[int]  # the runs with a milestone that is late, at risk or blocked


def board(run_ids: Ids, with_others: bool, everything: bool) -> Board:
    """Of these runs alone; or `with_others`, of all that their scenarios owe."""
    everything_fits = everything or len(run_ids) == 1
    entries = _entries(run_ids, with_others, MOST_CARDS if everything_fits else FIRST_CARDS)
    wanted = [it for it in entries if not it.folded]
    # With room to spare, a run that is running shows its estimate even without a deadline.
    spare = [it for it in entries if it.folded and it.is_going][: max(ONE_ROW - len(wanted), 0)]
    chosen = entries[:MOST_CARDS] if everything_fits else [*_first(wanted), *spare]
    shown = _loaded(chosen)
    unmet = [it for it in shown if it.card.status not in SETTLED]
    crowded = len(unmet) >= ONE_ROW and not everything
    counts, left = Counter[str](), Counter[bool]()
    for it in entries:
        left[it.folded] += it.stands_for
        if not (it.folded or it.old) and (it.absent or URGENCY[it.urgency] != "waiting"):
            counts[URGENCY[it.urgency]] += it.stands_for
    left.subtract(it.folded for it in chosen)
    return Board(
        full=unmet if crowded else shown,
        brief=[it for it in shown if it.card.status in SETTLED] if crowded else [],
        more_with_a_deadline=left[False],
        more_without=left[True],
        alarms=[
            (status, counts[status], ALARMS[status])
            for status in URGENCY
            if status in ALARMS and counts[status]
        ],
        in_danger={it.run_id for it in wanted if not it.absent and URGENCY[it.urgency] in IN_DANGER},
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


def every_card(run_ids: Ids) -> list[ShownCard]:
    return _loaded(_entries(run_ids, with_others=True, most=None))


def _entries(run_ids: Ids, with_others: bool, most: int | None) -> list[_Entry]:
    return fetch(_Entry, ENTRIES, with_others, timezone.now(), most, run_ids)


def _loaded(entries: list[_Entry]) -> list[ShownCard]:
    if not entries:
        return []
    owed = Ids({it.id for it in entries if it.position < 0})
    outlooks = Ids({it.id for it in entries if it.position >= 0})
    deliveries = {it.id: it for it in _deliveries(owed)} if owed else {}
    stored = _stored_cards(outlooks) if outlooks else []
    cards = {outlook_id: CARDS.validate_python(its) for outlook_id, its in stored}
    runs = {it.id: it for it in run_rows({it.run_id for it in entries})}
    behind = dict(_overdue(Ids(runs), timezone.now() - OUT_OF_DATE))
    shown = []
    for it in (it for it in entries if it.run_id in runs):
        if it.position < 0 and it.id in deliveries:
            card = card_of(deliveries[it.id])
        elif 0 <= it.position < len(cards.get(it.id, ())):
            card = cards[it.id][it.position]
        else:
            continue
        shown.append(
            ShownCard(
                card, runs[it.run_id], card.expected_at, None if card.reached else behind.get(it.run_id)
            )
        )
    return shown


@composed_once
def _deliveries(ids: Ids) -> QuerySet[Delivery]:
    return Delivery.objects.filter(ids.of("id"))


@composed_once
def _stored_cards(outlook_ids: Ids) -> QuerySet[StoredOutlook, tuple[int, object]]:
    return StoredOutlook.objects.filter(outlook_ids.of("id")).values_list("id", "cards")


@composed_once
def _overdue(run_ids: Ids, due_by: datetime) -> QuerySet[StoredOutlook, tuple[int, datetime]]:
    return StoredOutlook.objects.filter(run_ids.of("run_id"), due_at__lt=due_by).values_list(
        "run_id", "as_of"
    )

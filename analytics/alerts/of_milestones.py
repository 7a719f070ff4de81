"""Conditions from the cards that the forecaster keeps: deadlines, and runs that have not come."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from django.conf import settings
from django.db.models import Q
from django.urls import reverse
from django.utils import timezone

from analytics.alerts.conditions import Condition
from analytics.alerts.horizon import is_recent
from analytics.milestones.card import Card, chance_text
from analytics.milestones.outlook import CARDS
from analytics.models import Alert, StoredOutlook
from monitor.functions.context import active_run_ids
from monitor.lib.wording import duration
from monitor.models import Run
from monitor.sources.registry import traits_of

SAFE_AGAIN, SAFE_FOR = 0.25, timedelta(minutes=5)  # a share of the chance that raises it
LONGER_THAN_LAST = 1.5


def conditions() -> Iterator[Condition]:
    rows = list(StoredOutlook.objects.filter(Q(has_deadline=True) | Q(run_id=0)).defer("prediction"))
    runs = Run.objects.select_related("scenario").defer("details")
    by_id = runs.in_bulk([row.run_id for row in rows])
    for row in rows:
        if row.expected_at:
            latest = runs.filter(scenario_id=row.scenario_id).order_by("-listed_at").first()
            yield from _of_absent(row, row.expected_at, latest) if latest else ()
        elif run := by_id.get(row.run_id):
            for card in CARDS.validate_python(row.cards):
                yield from _of_card(card, row, run, run.get_absolute_url())
    for run in runs.filter(
        id__in=active_run_ids(), state="waiting", planned_at__lt=timezone.now() - _grace()
    ):
        assert run.planned_at
        cause = f"The run {run.key} was planned for {_clock(run.planned_at, run)}, and is still waiting."
        news = is_recent(run.planned_at + _grace())
        yield _not_started(run, f"run {run.id}", cause, run.get_absolute_url(), news)


def _of_absent(row: StoredOutlook, tick: datetime, latest: Run) -> Iterator[Condition]:
    """A schedule that came with old runs, after the tick, promised us nothing."""
    was_known = latest.scenario.changed_at < tick or is_recent(latest.finished_at) or latest.dispatched
    was_known = was_known or (latest.finished_at is None and latest.revision > 1)
    # Some runs are sent only as they end, and look absent until then.
    unseen = not latest.dispatched and (traits_of(latest).reports_at_end or latest.revision == 1)
    due = tick + _grace() + timedelta(seconds=LONGER_THAN_LAST * (latest.duration or 0) * unseen)
    page, now = reverse("home"), timezone.now()
    if now > due:
        last = _clock(latest.listed_at, latest)
        cause = f"A run was expected at {_clock(tick, latest)}. The last one began at {last}."
        yield _not_started(latest, f"after {latest.id}", cause, page, was_known)
    for card in CARDS.validate_python(row.cards):
        if not unseen or now > min(due, card.deadline or due):
            yield from (
                replace(it, is_news=it.is_news and was_known) for it in _of_card(card, row, latest, page)
            )


def _not_started(run: Run, key: str, cause: str, page: str, is_news: bool) -> Condition:
    return Condition(
        "run_not_started", key, f"{run.scenario} has not started", cause, page, run.scenario, is_news
    )


def _of_card(card: Card, row: StoredOutlook, run: Run, page: str) -> Iterator[Condition]:
    absent = row.expected_at is not None
    if card.deadline is None or (run.state == "cancelled" and not absent):
        return
    key, name = (
        f"{run.scenario_id} {card.deadline.timestamp():.0f} {card.name}",
        f"{run.scenario}: “{card.name}”",
    )
    deadline = _clock(card.deadline, run)
    ended_at = None if absent else card.estimated_finish if card.reached else run.finished_at
    is_news = is_recent(card.deadline) or is_recent(ended_at) or (run.dispatched and not run.finished_at)
    overdue = card.deadline < row.as_of  # not by the clock: the card may be a moment behind its run
    about = Condition("", key, "", _cause(card, run, overdue), page, run.scenario, is_news)
    if card.status == "missed" or (card.status == "late" and overdue):
        title = f"{name} missed its deadline of {deadline}"
        yield replace(about, kind="milestone_missed", title=title, is_over=card.reached)
        return
    threshold, chance = settings.TASKER_ALERT_RISK, card.miss_probability or 0
    episode, warned = _episode(key)
    about = replace(about, key=f"{episode} {key}")
    risky = card.status in ("late", "blocked") or chance >= threshold
    if (risky or warned) and not card.reached:
        yield replace(about, kind="milestone_at_risk", title=f"{name} may miss its deadline of {deadline}")
    if warned and (card.reached or (card.status == "on_track" and chance < SAFE_AGAIN * threshold)):
        title = f"{name} {'met' if card.reached else 'is on track again for'} its deadline of {deadline}"
        patience = timedelta() if card.reached else SAFE_FOR
        yield replace(about, kind="milestone_recovered", title=title, is_over=True, patience=patience)


def _episode(key: str) -> tuple[int, bool]:
    """How often it has recovered, and whether it has been at risk since."""
    episode = 0
    while True:
        keys = [f"{kind} {episode} {key}" for kind in ("milestone_at_risk", "milestone_recovered")]
        if (raised := Alert.objects.filter(key__in=keys).count()) < len(keys):
            return episode, bool(raised)
        episode += 1


def _cause(card: Card, run: Run, overdue: bool) -> str:
    said = [f"{card.text}."]
    if card.estimated_finish and not card.reached:
        chance = f"; the chance of a miss is {chance_text(card.miss_probability or 0)}" * (not overdue)
        said = [f"It is expected at {_clock(card.estimated_finish, run)}{chance}."]
        said += [f"It now waits for {card.blocker.label}."] if card.blocker else []
        said += ["Its run has not started."] if card.latest_start else []
    if card.status != "met" and card.started_late:
        said.append(f"The run started {duration(card.started_late)} late.")
    if card.status != "met" and card.fell_behind_during:
        said.append(f"It fell behind during {card.fell_behind_during.label}.")
    return " ".join(said + card.notes[:1])


def _grace() -> timedelta:
    return timedelta(minutes=settings.TASKER_ALERT_START_MINUTES)


def _clock(moment: datetime, run: Run) -> str:
    zone = ZoneInfo(run.timezone or settings.TIME_ZONE)
    today = moment.astimezone(zone).date() == timezone.now().astimezone(zone).date()
    return moment.astimezone(zone).strftime("%H:%M %Z" if today else "%Y-%m-%d %H:%M %Z")

"""Keeps the stored cards current, one small step at a time."""

import logging
import time
from collections import defaultdict
from collections.abc import Collection
from concurrent.futures import BrokenExecutor
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import IntEnum
from typing import NamedTuple

from django.db import DatabaseError
from django.utils import timezone

from analytics.milestones.delivery_cards import OPEN_OR_CURRENT, post_cards
from analytics.milestones.outlook import CARDS, PREDICTION, Outlook, outlook
from analytics.milestones.subjects import Key, Subject, subjects_of
from analytics.models import Delivery, StoredOutlook, StoredTrial
from analytics.runs.to_come import run_to_come
from monitor.documents.states import ACTIVE_RUN_STATES
from monitor.lib.topics import Topic, publish, scenario_topics
from monitor.lib.wording import duration
from monitor.models import Run
from monitor.store.read import cached_run
from monitor.store.versions import version_of

CLOCK_STEP, SHORTEST_STEP = timedelta(seconds=15), timedelta(seconds=2)
AFTER_A_FAULT = timedelta(minutes=5)
CLOCK_FIRST = timedelta(minutes=1)  # the head start of a running run over other routine work

logger = logging.getLogger(__name__)


class Rank(IntEnum):
    CHANGED = 1  # and it is running, or a delivery of it is open
    CHANGED_ABOVE = 2  # its run is not due yet
    ROUTINE = 3  # the clock or its history has moved on, or it ended long ago


class Job(NamedTuple):
    rank: Rank
    since: datetime
    key: Key
    subject: Subject


@dataclass(slots=True)
class Survey:
    jobs: list[Job] = field(default_factory=list)  # the most urgent first
    # By scenario, when the clock alone will give it a job; and when a run of it will go stale.
    due_at: dict[int, datetime] = field(default_factory=dict)
    stale_at: dict[int, datetime] = field(default_factory=dict)


def survey(scenario_ids: Collection[int]) -> Survey:
    """What is to be done for these scenarios. It also drops the cards that they no longer need."""
    subjects, found = {it.key: it for it in subjects_of(scenario_ids)}, Survey()
    stored = StoredOutlook.objects.filter(scenario_id__in=scenario_ids).defer(
        "cards", "prediction", "statuses"
    )
    kept, now = {(it.scenario_id, it.run_id): it for it in stored}, timezone.now()
    if gone := [it for key, it in kept.items() if key not in subjects]:
        StoredOutlook.objects.filter(id__in=[it.id for it in gone]).delete()
        emptied = {it.scenario_id for it in gone} - {scenario_id for scenario_id, _ in subjects}
        StoredTrial.objects.filter(scenario_id__in=emptied).delete()
        publish(Topic.CARDS)
    for key, subject in subjects.items():
        rank, since, due_at = _urgency(subject, kept.get(key), now)
        if due_at and due_at <= now:
            found.jobs.append(Job(rank, since, key, subject))
        else:
            _note(found.due_at, key[0], due_at)
        _note(found.stale_at, key[0], None if subject.run.stale else subject.run.stale_at)
    found.jobs.sort()
    return found


def work_on(found: Survey, seconds: float, ranks: Collection[Rank]) -> dict[int, float]:
    """Takes jobs off the survey for about so long. Gives the seconds that each scenario took."""
    until, costs, done = time.monotonic() + seconds, defaultdict[int, float](float), list[int]()
    for job in [it for it in found.jobs if it.rank in ranks]:
        if done and time.monotonic() > until:
            break
        began = time.monotonic()
        found.jobs.remove(job)
        _note(found.due_at, job.key[0], _refresh(job.subject))
        costs[job.key[0]] += time.monotonic() - began
        done.append(job.key[1])
    if done:
        with_deliveries = Delivery.objects.filter(OPEN_OR_CURRENT, scenario_id__in=costs)
        for scenario_id in set(with_deliveries.values_list("scenario_id", flat=True)):
            post_cards(scenario_id)
        of_runs = (f"{Topic.CARDS}-{run_id}" for run_id in done if run_id > 0)
        publish(Topic.CARDS, *scenario_topics(costs, Topic.CARDS_OF), *of_runs)
    return costs


def _note(earliest: dict[int, datetime], scenario_id: int, moment: datetime | None) -> None:
    if moment:
        earliest[scenario_id] = min(moment, earliest.get(scenario_id, moment))


def _urgency(
    subject: Subject, kept: StoredOutlook | None, now: datetime
) -> tuple[Rank, datetime, datetime | None]:
    """Its rank, its place within that, and from when on it needs work."""
    run, is_early = subject.run, bool(subject.absent and subject.absent.planned_at > now)
    if kept and kept.version.has_run(run) and kept.basis == subject.basis:
        history_due_at = None if kept.version.is_fresh(run) else kept.as_of + SHORTEST_STEP
        if kept.due_at and (kept.due_at <= now or not history_due_at):
            return Rank.ROUTINE, kept.due_at - CLOCK_FIRST, kept.due_at
        return Rank.ROUTINE, now, history_due_at and min(history_due_at, kept.due_at or history_due_at)
    # The last card of a run that has just ended is as urgent as those before it.
    if not (subject.is_owed or run.state in ACTIVE_RUN_STATES or (kept and kept.due_at)):
        return Rank.ROUTINE, run.scenario.changed_at, now
    since = kept.as_of - (4 * CLOCK_STEP if kept.has_deadline else timedelta()) if kept else run.listed_at
    return Rank.CHANGED_ABOVE if is_early else Rank.CHANGED, since, now


def _refresh(subject: Subject) -> datetime | None:
    """Gives when the clock alone will have changed its cards."""
    run = subject.run
    try:
        stored = cached_run(run)
        absent = subject.absent
        found = outlook(run_to_come(stored, absent.planned_at) if absent else stored, absent=absent)
        is_early = bool(absent and absent.planned_at > found.as_of)
        if is_early and not found.is_fed:  # what runs above it is for another of its runs
            found = Outlook(found.as_of, [], None)
        for card in found.cards if absent and not is_early else ():
            card.notes.append(
                f"The last run began {duration((found.as_of - run.listed_at).total_seconds())} ago."
            )
        due_at = _next_change(found, awaits_a_retry=not absent and "error" in run.task_states)
        due_at = min(due_at or absent.planned_at, absent.planned_at) if absent and is_early else due_at
    except Run.DoesNotExist:
        return None
    except (DatabaseError, BrokenExecutor):
        raise
    except Exception:  # one run must not cost all the others their cards
        logger.exception("The cards of run %s could not be worked out", run.id)
        found, due_at = Outlook(timezone.now(), [], None), timezone.now() + AFTER_A_FAULT
    values = {
        "expected_at": subject.absent and subject.absent.planned_at,
        **version_of(run)._asdict(),
        "basis": subject.basis,
        "as_of": found.as_of,
        "due_at": due_at,
        "has_deadline": any(card.deadline for card in found.cards),
        "statuses": [(it.status, it.deadline.isoformat() if it.deadline else "") for it in found.cards],
        "cards": CARDS.dump_python(found.cards, mode="json"),
        "prediction": PREDICTION.dump_python(found.prediction, mode="json"),
    }
    row = StoredOutlook(scenario_id=run.scenario_id, run_id=subject.key[1], **values)
    StoredOutlook.objects.bulk_create(
        [row], update_conflicts=True, update_fields=list(values), unique_fields=["run_id", "scenario_id"]
    )
    return due_at


def _next_change(found: Outlook, awaits_a_retry: bool) -> datetime | None:
    """When the clock alone will have changed a card."""
    ahead = [card for card in found.cards if not card.reached]
    moments = [card.deadline for card in ahead if card.deadline and card.deadline >= found.as_of]
    if found.is_going and (awaits_a_retry or any(card.reference_runs for card in found.cards)):
        moments.append(found.as_of + CLOCK_STEP)
        moments += [
            max(card.estimated_finish, found.as_of + SHORTEST_STEP) for card in ahead if card.estimated_finish
        ]
    return min(moments, default=None)

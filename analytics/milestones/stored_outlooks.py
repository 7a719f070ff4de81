"""Keeps the stored cards current, one small step at a time."""

import json
import logging
import time
from collections.abc import Collection
from concurrent.futures import BrokenExecutor
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import IntEnum
from typing import NamedTuple

from django.db import DatabaseError
from django.db.models import QuerySet
from django.utils import timezone

from analytics.deliveries.record import catch_up
from analytics.milestones.delivery_cards import OPEN_OR_CURRENT, post_cards
from analytics.milestones.outlook import CARDS, PREDICTION, Outlook, outlook
from analytics.milestones.subjects import Key, Subject, subjects_of
from analytics.models import Delivery, StoredOutlook, StoredTrial
from analytics.runs.to_come import run_to_come
from monitor.documents.states import ACTIVE_RUN_STATES
from monitor.lib.cache import one_round
from monitor.lib.composed import composed_once
from monitor.lib.postgres import Ids
from monitor.lib.topics import Topic, publish, scenario_topics
from monitor.lib.wording import duration
from monitor.models import Run
from monitor.store.bulk import upsert
from monitor.store.read import cached_run
from monitor.store.versions import version_of

CLOCK_STEP, SHORTEST_STEP = timedelta(seconds=15), timedelta(seconds=2)
AFTER_A_FAULT = timedelta(minutes=5)
HEAD_START = timedelta(minutes=1)  # of cards with a deadline, within their rank
CLOCK_FIRST = timedelta(minutes=1)  # the head start of a running run over other routine work

logger = logging.getLogger(__name__)


class Rank(IntEnum):
    FAILURE = 1  # a task of it, or above it, has failed or been put right
    ENDED = 2  # and its cards still look ahead
    CHANGED = 3  # and it is running, or a delivery of it is open
    CHANGED_ABOVE = 4  # its run is not due yet
    ROUTINE = 5  # the clock or its history has moved on, or it ended long ago


class Job(NamedTuple):
    rank: Rank
    since: datetime
    key: Key
    subject: Subject
    statuses: object  # of its cards so far


@dataclass(slots=True)
class Round:
    """What was done for some scenarios and what is left, by scenario."""

    seconds: dict[int, float] = field(default_factory=dict)  # spent on new cards
    left: dict[int, tuple[Rank, datetime]] = field(default_factory=dict)  # of its most urgent job
    due_at: dict[int, datetime] = field(default_factory=dict)  # when the clock alone will give it a job
    stale_at: dict[int, datetime] = field(default_factory=dict)  # when a run of it will go stale


def refresh(scenario_ids: Collection[int], ranks: Collection[Rank], seconds: float) -> Round:
    """Does their jobs of these ranks, the most urgent first, for about so long."""
    if ranks:
        catch_up(seconds, scenario_ids)
    done, until = Round(), time.monotonic() + seconds
    with_news: list[Key] = []
    jobs = _jobs(scenario_ids, done)
    with one_round():  # runs below the same one need the same histories
        for job in jobs:
            began, scenario_id = time.monotonic(), job.key[0]
            if job.rank not in ranks or (done.seconds and began > until):
                done.left.setdefault(scenario_id, (job.rank, job.since))
                continue
            due_at, statuses = _refresh(job.subject)
            _note(done.due_at, scenario_id, due_at)
            done.seconds[scenario_id] = done.seconds.get(scenario_id, 0) + time.monotonic() - began
            with_news += [] if _is_quiet(job, statuses) else [job.key]
    if done.seconds:
        for (scenario_id,) in _with_deliveries(Ids(done.seconds)):
            post_cards(scenario_id)
    _announce(with_news)
    return done


@composed_once
def _with_deliveries(scenario_ids: Ids) -> QuerySet[Delivery, tuple[int]]:
    theirs = Delivery.objects.filter(OPEN_OR_CURRENT, scenario_ids.of("scenario_id"))
    return theirs.values_list("scenario_id").distinct()


@composed_once
def _stored(scenario_ids: Ids) -> QuerySet[StoredOutlook]:
    return StoredOutlook.objects.filter(scenario_ids.of("scenario_id")).defer("cards", "prediction")


def _is_quiet(job: Job, statuses: object) -> bool:
    """Pages follow the clock by themselves, and a run that is not due shows only by its deliveries."""
    is_by_the_clock = job.rank == Rank.ROUTINE and not job.subject.run.finished_at
    return statuses == job.statuses and (is_by_the_clock or job.subject.is_early(timezone.now()))


def _announce(keys: list[Key]) -> None:
    if keys:
        of_runs = (f"{Topic.CARDS}-{run_id}" for _, run_id in keys if run_id > 0)
        publish(Topic.CARDS, *scenario_topics({it for it, _ in keys}, Topic.CARDS_OF), *of_runs)


def _jobs(scenario_ids: Collection[int], done: Round) -> list[Job]:
    """It also drops the cards that are no longer needed, and notes what the clock will bring."""
    subjects, jobs = {it.key: it for it in subjects_of(scenario_ids)}, []
    kept, now = {(it.scenario_id, it.run_id): it for it in _stored(Ids(scenario_ids))}, timezone.now()
    if gone := kept.keys() - subjects.keys():
        StoredOutlook.objects.filter(id__in=[kept[it].id for it in gone]).delete()
        StoredTrial.objects.filter(
            scenario_id__in={it for it, _ in gone} - {it for it, _ in subjects}
        ).delete()
        _announce(list(gone))
    for key, subject in subjects.items():
        rank, since, due_at = _urgency(subject, its := kept.get(key), now)
        if due_at and due_at <= now:
            jobs.append(Job(rank, since, key, subject, its and its.statuses))
        else:
            _note(done.due_at, key[0], due_at)
        _note(done.stale_at, key[0], None if subject.run.stale else subject.run.stale_at)
    return sorted(jobs)


def _note(earliest: dict[int, datetime], scenario_id: int, moment: datetime | None) -> None:
    if moment:
        earliest[scenario_id] = min(moment, earliest.get(scenario_id, moment))


def _urgency(
    subject: Subject, kept: StoredOutlook | None, now: datetime
) -> tuple[Rank, datetime, datetime | None]:
    """Its rank, its place within that, and from when on it needs work."""
    run, is_early = subject.run, subject.is_early(now)
    if kept and kept.version.has_run(run) and kept.basis == subject.basis:
        history_due_at = None if kept.version.is_fresh(run) else kept.as_of + SHORTEST_STEP
        if kept.due_at and (kept.due_at <= now or not history_due_at):
            return Rank.ROUTINE, kept.due_at - CLOCK_FIRST, kept.due_at
        return Rank.ROUTINE, now, history_due_at and min(history_due_at, kept.due_at or history_due_at)
    if not (subject.is_owed or run.state in ACTIVE_RUN_STATES or (kept and kept.due_at)):
        return Rank.ROUTINE, run.scenario.changed_at, now
    # A run without cards may have a deadline too.
    since = (kept.as_of if kept else min(run.listed_at, now)) - HEAD_START * (not kept or kept.has_deadline)
    if subject.has_failures_other_than(kept.basis if kept else None):
        return Rank.FAILURE, since, now
    if kept and kept.due_at and run.finished_at and not (subject.absent or kept.version.has_run(run)):
        return Rank.ENDED, since, now
    return Rank.CHANGED_ABOVE if is_early else Rank.CHANGED, since, now


def _refresh(subject: Subject) -> tuple[datetime | None, object]:
    """Gives when the clock alone will have changed its cards, and their statuses."""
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
        return None, None
    except (DatabaseError, BrokenExecutor):
        raise
    except Exception:  # one run must not cost all the others their cards
        logger.exception("The cards of run %s could not be worked out", run.id)
        found, due_at = Outlook(timezone.now(), [], None), timezone.now() + AFTER_A_FAULT
    statuses = [[it.status, it.deadline.isoformat() if it.deadline else ""] for it in found.cards]
    values = {
        "scenario_id": run.scenario_id,
        "run_id": subject.key[1],
        "expected_at": subject.absent and subject.absent.planned_at,
        **version_of(run)._asdict(),
        "basis": subject.basis,
        "as_of": found.as_of,
        "due_at": due_at,
        "has_deadline": any(card.deadline for card in found.cards),
        "statuses": json.dumps(statuses),
        "cards": CARDS.dump_json(found.cards).decode(),
        "prediction": found.prediction and PREDICTION.dump_json(found.prediction).decode(),
    }
    upsert(StoredOutlook, values, matching=("run_id", "scenario_id"))
    return due_at, statuses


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

"""Keeps the stored cards current, one small step at a time."""

import logging
import time
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db import DatabaseError
from django.utils import timezone

from analytics.milestones.loading import expected_run
from analytics.milestones.outlook import CARDS, PREDICTION, Outlook, outlook
from analytics.models import StoredOutlook, StoredTrial
from analytics.runs.current import current_runs, latest_whole_runs, recent_failures
from monitor.dispatch.schedules import run_for
from monitor.documents.states import ACTIVE_RUN_STATES
from monitor.lib.topics import Topic, publish
from monitor.lib.wording import duration
from monitor.models import AppliedScenario, Expectation, QueueWait, Run
from monitor.store.expectations import schedule_of
from monitor.store.read import cached_run
from monitor.store.versions import version_of

CLOCK_STEP, SHORTEST_STEP = timedelta(seconds=15), timedelta(seconds=2)
AFTER_A_FAULT = timedelta(minutes=5)
BATCH_SECONDS = 0.5

logger = logging.getLogger(__name__)

Key = tuple[int, int]  # a scenario and a run; the run is 0 where it is expected but absent


@dataclass(frozen=True, slots=True)
class Subject:
    run: Run  # for an absent one, the scenario's latest
    expected_at: datetime | None
    settings: str

    @property
    def key(self) -> Key:
        return self.run.scenario_id, 0 if self.expected_at else self.run.id

    @property
    def basis(self) -> str:
        return f"{self.settings} {self.expected_at} {self.run.stale}"


def refresh_outlooks() -> bool:
    """Works out the most urgent ones, for half a second or so. Tells whether more are waiting."""
    subjects = {subject.key: subject for subject in _subjects()}
    kept = {(it.scenario_id, it.run_id): it for it in StoredOutlook.objects.defer("cards", "prediction")}
    if gone := [it for key, it in kept.items() if key not in subjects]:
        StoredOutlook.objects.filter(id__in=[it.id for it in gone]).delete()
        StoredTrial.objects.exclude(scenario_id__in={scenario for scenario, _ in subjects}).delete()
    now, until = timezone.now(), time.monotonic() + BATCH_SECONDS
    ranked = [(rank, key) for key, it in subjects.items() if (rank := _urgency(it, kept.get(key), now))]
    done: list[int] = []
    for _, key in sorted(ranked):
        if done and time.monotonic() > until:
            break
        _refresh(subjects[key])
        done.append(key[1])
    if done or gone:
        publish(Topic.CARDS, *(f"{Topic.CARDS}-{run_id}" for run_id in done))
    return len(done) < len(ranked)


def _subjects() -> Iterator[Subject]:
    expectations = {it.scenario_id: it for it in Expectation.objects.all()}
    # These waits begin and end with no write to the run that waits.
    waits = hash(frozenset(QueueWait.objects.exclude(reason="limit").values_list("lane", "subject")))

    def subject(run: Run, expected_at: datetime | None = None) -> Subject:
        expectation, waiting = expectations.get(run.scenario_id), run.dispatched and not run.finished_at
        return Subject(run, expected_at, f"{expectation and expectation.changed_at} {waiting and waits}")

    current, whole = current_runs(), latest_whole_runs()
    going = {run.scenario_id for run in current if run.state == "running" and not run.stale}
    # The deadlines of a failed run may still lie ahead, though later runs have begun.
    yield from map(
        subject, [*recent_failures(), *(run for run in whole if run.scenario_id not in going), *current]
    )
    applied_by_id = AppliedScenario.objects.in_bulk()
    for run in whole:
        applied, expectation = applied_by_id.get(run.scenario_id), expectations.get(run.scenario_id)
        retired = run.dispatched and not applied
        if not retired and (schedule := schedule_of(run, expectation, applied)):
            served = (
                run.planned_at
                or schedule.tick_of(run.listed_at, vars(run)["previous_start"])
                or run.listed_at
            )
            tick = schedule.missed(served, timezone.now())
            if tick and not (applied and run.scenario.runs.filter(key=run_for(schedule, tick).key).exists()):
                yield subject(run, tick)


def _urgency(subject: Subject, kept: StoredOutlook | None, now: datetime) -> tuple[int, datetime] | None:
    """None if it is current. Those with a deadline go first, and then those that have waited longest."""
    if kept is None:
        return 1, subject.run.listed_at
    changed = not kept.version.has_run(subject.run) or kept.basis != subject.basis
    history_changed = not kept.version.is_fresh(subject.run) and now - kept.as_of > SHORTEST_STEP
    if changed or (kept.due_at and kept.due_at <= now):
        return 1, kept.as_of - (4 * CLOCK_STEP if kept.has_deadline else timedelta())
    return (2, kept.as_of) if history_changed else None


def _refresh(subject: Subject) -> None:
    run = subject.run
    try:
        stored = cached_run(run)
        found = outlook(expected_run(stored, subject.expected_at) if subject.expected_at else stored)
        for card in found.cards if subject.expected_at else ():
            card.notes.append(
                f"The last run began {duration((found.as_of - run.listed_at).total_seconds())} ago."
            )
        due_at = _next_change(
            found, going=bool(subject.expected_at) or (run.state in ACTIVE_RUN_STATES and not run.stale)
        )
    except Run.DoesNotExist:
        return
    except (DatabaseError, BrokenExecutor):
        raise
    except Exception:  # one run must not cost all the others their cards
        logger.exception("The cards of run %s could not be worked out", run.id)
        found, due_at = Outlook(timezone.now(), [], None), timezone.now() + AFTER_A_FAULT
    values = {
        "expected_at": subject.expected_at,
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


def _next_change(found: Outlook, going: bool) -> datetime | None:
    """When the clock alone will have changed a card."""
    ahead = [card for card in found.cards if not card.reached]
    moments = [card.deadline for card in ahead if card.deadline and card.deadline >= found.as_of]
    if going and any(card.reference_runs for card in found.cards):
        moments.append(found.as_of + CLOCK_STEP)
        moments += [
            max(card.estimated_finish, found.as_of + SHORTEST_STEP) for card in ahead if card.estimated_finish
        ]
    return min(moments, default=None)

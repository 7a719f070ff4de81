"""Keeps the stored cards current, one small step at a time."""

import logging
import time
from collections.abc import Collection, Iterator
from concurrent.futures import BrokenExecutor
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import groupby, islice

from django.db import DatabaseError
from django.db.models import Q, QuerySet
from django.utils import timezone

from analytics.deliveries.record import catch_up
from analytics.milestones.delivery_cards import OPEN_OR_CURRENT, post_cards
from analytics.milestones.outlook import CARDS, PREDICTION, Outlook, outlook
from analytics.models import Delivery, ExpectedRun, StoredOutlook, StoredTrial, Tracking
from analytics.runs.current import current_runs
from analytics.runs.to_come import run_to_come
from monitor.documents.states import ACTIVE_RUN_STATES
from monitor.lib.topics import Topic, publish
from monitor.lib.wording import duration
from monitor.models import Expectation, QueueWait, Run
from monitor.store.link_map import changed_at, link_map, name_of, read_changes
from monitor.store.read import cached_run
from monitor.store.versions import version_of

CLOCK_STEP, SHORTEST_STEP = timedelta(seconds=15), timedelta(seconds=2)
AFTER_A_FAULT = timedelta(minutes=5)
BATCH_SECONDS, MOST_ABSENT = 0.5, 5

logger = logging.getLogger(__name__)

Key = tuple[int, int]  # a scenario and a run, as in `StoredOutlook`


@dataclass(frozen=True, slots=True)
class Subject:
    run: Run  # for an absent one, the scenario's latest
    absent: ExpectedRun | None
    settings: str
    is_owed: bool  # a delivery of it is open

    @property
    def key(self) -> Key:
        return self.run.scenario_id, -self.absent.id if self.absent else self.run.id

    @property
    def basis(self) -> str:
        return f"{self.settings} {self.run.stale}"


def refresh_outlooks() -> bool:
    """Works out the most urgent ones, for half a second or so. Tells whether more are waiting."""
    catch_up(BATCH_SECONDS)
    subjects = {subject.key: subject for subject in _subjects()}
    kept = {(it.scenario_id, it.run_id): it for it in StoredOutlook.objects.defer("cards", "prediction")}
    if gone := [it for key, it in kept.items() if key not in subjects]:
        StoredOutlook.objects.filter(id__in=[it.id for it in gone]).delete()
        StoredTrial.objects.exclude(scenario_id__in={scenario for scenario, _ in subjects}).delete()
    now, until = timezone.now(), time.monotonic() + BATCH_SECONDS
    ranked = [(rank, key) for key, it in subjects.items() if (rank := _urgency(it, kept.get(key), now))]
    done: list[Key] = []
    for _, key in sorted(ranked):
        if done and time.monotonic() > until:
            break
        _refresh(subjects[key])
        done.append(key)
    with_deliveries = Delivery.objects.filter(OPEN_OR_CURRENT, scenario_id__in={it for it, _ in done})
    for scenario_id in set(with_deliveries.values_list("scenario_id", flat=True)) if done else ():
        post_cards(scenario_id)
    if done or gone:
        publish(Topic.CARDS, *(f"{Topic.CARDS}-{run_id}" for _, run_id in done if run_id > 0))
    return len(done) < len(ranked)


def _subjects() -> Iterator[Subject]:
    settings = dict(Expectation.objects.values_list("scenario_id", "changed_at"))
    tracked = {pk: rest for pk, *rest in Tracking.objects.values_list("pk", "changed_at", "latest_run_id")}
    # These waits begin and end with no write to the run that waits.
    waits = hash(frozenset(QueueWait.objects.exclude(reason="limit").values_list("lane", "subject")))
    current = Delivery.objects.filter(is_current=True)
    of_deliveries = list(current.exclude(run_id=None).values_list("run_id", "ended_at"))
    owed = {run_id for run_id, ended_at in of_deliveries if ended_at is None}

    def subject(run: Run, absent: ExpectedRun | None = None) -> Subject:
        waiting, of = run.dispatched and not run.finished_at, run.scenario_id
        basis = f"{settings.get(of)} {tracked.get(of, [None])[0]} {waiting and waits}"
        is_owed = bool(absent) or run.id in owed
        if (is_owed or not run.finished_at) and link_map().is_fed(name_of(run.scenario)):
            basis += f" {changed_at(run.scenario)}"  # a change above it is as urgent as one of its own
        return Subject(run, absent, basis, is_owed)

    runs = {it.id: it for it in current_runs()}
    absent = list({*_absent(current), *_upcoming(runs.values())})
    models = {it: tracked[it.scenario_id][1] for it in absent if it.scenario_id in tracked}
    more = {*models.values(), *(run_id for run_id, _ in of_deliveries)} - runs.keys()
    known = runs | Run.objects.select_related("scenario").defer("details").in_bulk(more - {None})
    read_changes(it.scenario for it in known.values())
    yield from (subject(known[it]) for it in {*runs, *(run_id for run_id, _ in of_deliveries)} if it in known)
    yield from (subject(known[model], it) for it, model in models.items() if model in known)


def _absent(current: QuerySet[Delivery]) -> list[ExpectedRun]:
    """Each scenario's latest absent run, and the first few that its deliveries still wait for."""
    latest = (
        ExpectedRun.objects.filter(is_absent=True).order_by("scenario", "-planned_at").distinct("scenario")
    )
    awaited = ExpectedRun.objects.filter(
        deliveries__in=current.filter(has_run=False, ended_at=None), planned_at__lte=timezone.now()
    )
    by_scenario = groupby(awaited.distinct().order_by("scenario", "planned_at"), lambda it: it.scenario_id)
    return list({*latest, *(it for _, its in by_scenario for it in islice(its, MOST_ABSENT))})


def _upcoming(runs: Collection[Run]) -> list[ExpectedRun]:
    """The next run with a deadline, of each scenario below one that is running or has failed."""
    links = link_map()
    if not links.edges:
        return []
    below = {it for run in runs if run.state != "finished" for it in links.below(name_of(run.scenario))}
    fed = {run.scenario_id for run in runs if name_of(run.scenario) in below}
    owed = Delivery.objects.filter(Q(scenario_id__in=fed) | Q(is_current=True), has_run=False, ended_at=None)
    ahead = ExpectedRun.objects.filter(deliveries__in=owed, planned_at__gt=timezone.now())
    return list(ahead.order_by("scenario", "planned_at").distinct("scenario"))


def _urgency(subject: Subject, kept: StoredOutlook | None, now: datetime) -> tuple[int, datetime] | None:
    """None if it is current. What is still running or owed goes first, and then what has waited longest."""
    is_early = bool(subject.absent and subject.absent.planned_at > now)
    rank = 1 if (subject.is_owed or subject.run.state in ACTIVE_RUN_STATES) and not is_early else 2
    if kept is None:
        return rank, subject.run.listed_at
    changed = not kept.version.has_run(subject.run) or kept.basis != subject.basis
    history_changed = not kept.version.is_fresh(subject.run) and now - kept.as_of > SHORTEST_STEP
    if changed or (kept.due_at and kept.due_at <= now):
        # The last card of a run that has just ended is as urgent as those before it.
        since = kept.as_of - (4 * CLOCK_STEP if kept.has_deadline else timedelta())
        return 1 if kept.due_at and not is_early else rank, since
    return (3, kept.as_of) if history_changed else None


def _refresh(subject: Subject) -> None:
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
        return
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

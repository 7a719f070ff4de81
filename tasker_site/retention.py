"""Removes what is older than an admin wants to keep, in transactions that are too short to hold anyone up."""

import time
from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import accumulate
from typing import Any

from django.conf import settings
from django.contrib.sessions.models import Session
from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet, Subquery
from django.utils import timezone

from analytics.deliveries.record import catch_up, faults
from analytics.models import Alert, Sample, Series, Silence
from analytics.sla.keeper import bring_up_to_date
from monitor.dispatch.restored import is_paused
from monitor.documents.states import ACTIVE_RUN_STATES
from monitor.lib.locks import PRUNING_LOCK, take_turn
from monitor.lib.refusals import Refusal
from monitor.models import Import, LineageFact, Run, Scenario
from monitor.models.runs import NEWEST_FIRST
from monitor.services.service import Service
from monitor.store.removal import remove_runs

NOUNS = {"runs": "run", "samples": "sample", "alerts": "alert", "events": "event"}
FEWEST_DAYS, MOST_DAYS = 1, 36_500
RUNS_AT_ONCE, ROWS_AT_ONCE = 200, 5000
FIRST_AFTER, EVERY, RECORDING_SECONDS = 60, 3600, 5  # seconds


def cutoff(days: float) -> datetime:
    if not FEWEST_DAYS <= days <= MOST_DAYS:
        raise Refusal(f"the days to keep should be from {FEWEST_DAYS} to {MOST_DAYS:,}, not {days:g}")
    return timezone.now() - timedelta(days=days)


def check_setting() -> None:
    """At the start, so that a wrong one is refused before the pruner meets it."""
    if settings.TASKER_KEEP_DAYS:
        cutoff(settings.TASKER_KEEP_DAYS)


def due(before: datetime) -> dict[str, int]:
    found = dict.fromkeys(NOUNS, 0) | {"runs": _old_runs(before).count()}
    for kind, rows in _old_rows(before):
        found[kind] += rows.count()
    return found


def prune(before: datetime) -> Iterator[tuple[str, int]]:
    """Gives the kind and the size of each batch, once that is gone."""
    # A delivery takes from its runs all that it keeps, so it must have done that first.
    while not bring_up_to_date(RECORDING_SECONDS):
        if faults:
            raise Refusal("nothing is pruned while the record of deliveries cannot be brought up to date")
        yield "runs", 0
    while removed := _remove_some_runs(before):
        catch_up(RECORDING_SECONDS)
        yield "runs", removed
    for kind, rows in _old_rows(before):
        while batch := list(rows.values_list("at" if kind == "samples" else "pk", flat=True)[:ROWS_AT_ONCE]):
            (rows.filter(at__in=batch) if kind == "samples" else rows.filter(pk__in=batch)).delete()
            yield kind, len(batch)
    Silence.objects.filter(until__lt=before).delete()
    Import.objects.filter(at__lt=before).delete()


class Pruner(Service):
    name, first_after = "pruner", FIRST_AFTER

    def step(self) -> float:
        Session.objects.filter(expire_date__lt=timezone.now()).delete()
        if settings.TASKER_KEEP_DAYS and not is_paused():
            began = time.monotonic()
            for _ in prune(cutoff(settings.TASKER_KEEP_DAYS)):
                self.pause(time.monotonic() - began)  # it rests as long as it worked
                began = time.monotonic()
        return EVERY


def _old_runs(before: datetime) -> QuerySet[Run]:
    """A scenario's latest run stays, and so does a failed one that a later one may be waiting for."""
    latest = Run.objects.filter(scenario=OuterRef("id")).order_by(*NEWEST_FIRST).values("id")[:1]
    kept = (
        Scenario.objects.annotate(latest=Subquery(latest))
        .exclude(latest=None)
        .values_list("latest", flat=True)
    )
    active = Run.objects.filter(dispatched=True, state__in=ACTIVE_RUN_STATES).values("scenario_id")
    ended = ~Q(state__in=ACTIVE_RUN_STATES) & (Q(finished_at=None) | Q(finished_at__lt=before))
    return (
        Run.objects.filter(ended | Q(stale_at__lt=timezone.now(), heard_at__lt=before), listed_at__lt=before)
        .exclude(id__in=list(kept))
        .exclude(dispatched=True, state="error", scenario_id__in=active)
    )


def _old_rows(before: datetime) -> Iterator[tuple[str, QuerySet[Any]]]:
    for series in Series.objects.all():
        yield "samples", Sample.objects.filter(series=series, at__lt=before).order_by("at")
    yield "alerts", Alert.objects.filter(ended_at__lt=before)
    # Those of a run go with it. These never made one.
    its_run = Run.objects.filter(
        key=OuterRef("key"), scenario__name=OuterRef("scenario"), scenario__namespace=OuterRef("namespace")
    )
    yield "events", LineageFact.objects.filter(~Exists(its_run), last_at__lt=before)


@transaction.atomic
def _remove_some_runs(before: datetime) -> int:
    take_turn(PRUNING_LOCK)
    old = _old_runs(before)
    oldest = list(old.order_by("listed_at", "id").values_list("id", "task_count")[:RUNS_AT_ONCE])
    sizes = accumulate((tasks for _, tasks in oldest), initial=0)
    batch = [run_id for (run_id, _), ahead in zip(oldest, sizes, strict=False) if ahead < ROWS_AT_ONCE]
    return remove_runs(old.filter(id__in=batch), pruned=True) if batch else 0

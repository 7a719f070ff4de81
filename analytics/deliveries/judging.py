"""Gives a delivery its outcome."""

from collections.abc import Collection
from copy import copy
from datetime import datetime, timedelta
from typing import Any

from analytics.deliveries.evidence import Evidence
from analytics.models import CountedRun, Delivery, ExpectedRun, Note, Tracking
from monitor.documents.schedules import EARLY
from monitor.documents.states import MilestoneStatus

FORECAST_STATUSES = ("waiting", "on_track", "at_risk", "blocked", "late")
CAUGHT_UP = timedelta(days=1)  # a run that ends this long after its deadline makes no news of it
JUST_AFTER, HEARD_IN_TIME = timedelta(milliseconds=1), timedelta(seconds=2.5)


def status_of(delivery: Delivery, now: datetime) -> MilestoneStatus:
    if delivery.reached_at and not delivery.missed:
        return "met"
    if delivery.excused_by:
        return "excused"
    if delivery.ended_at:
        return "missed"
    if now > delivery.deadline:
        return "late"
    if delivery.is_stopped:
        return "blocked"
    forecast: Any = delivery.card and delivery.card["status"]
    return forecast if forecast in FORECAST_STATUSES else "waiting"


def serves(counted: CountedRun, expected: ExpectedRun) -> bool:
    """A run of a few tasks is not the expected one, unless it came on time and no whole run has."""
    if not (counted.is_small and expected.is_scheduled):
        return True
    is_on_time = counted.run_type != "triggered" and abs(counted.at - expected.planned_at) <= EARLY
    return is_on_time and counted.going_until is None and all(it.is_small for it in expected.runs.all())


def discard(deliveries: Collection[Delivery]) -> None:
    """Their notes stay with their runs."""
    for it in deliveries:
        if it.run_id:
            Note.objects.filter(delivery=it).update(delivery=None, run_id=it.run_id)
        it.delete()


class Standing:
    """How the runs of one delivery stand."""

    def __init__(self, expected: list[ExpectedRun], now: datetime) -> None:
        pairs = sorted(
            ((run, it) for it in expected for run in it.runs.all()), key=lambda it: (it[0].at, it[0].id)
        )
        self.expected, self.runs = expected, [run for run, _ in pairs]
        self.serving = [run for run, it in pairs if serves(run, it)]
        self.active = [run for run in self.serving if run.is_going(now)]
        served = {run.expected_id for run in self.serving}
        absent = (it for it in expected if it.is_scheduled and it.id not in served)
        self.awaited = [it for it in absent if it.next_at is None or it.next_at > now]

    def nearest(self, chosen: int | None) -> CountedRun | None:
        """The run that speaks for a delivery that is not reached. The forecaster's choice stands."""
        ranked = [*self.serving, *(it for it in self.serving if not it.is_backfill), *self.active]
        ranked += [it for it in self.active if it.run_id == chosen]
        return ranked[-1] if ranked else None


class Judge:
    def __init__(self, tracking: Tracking, now: datetime) -> None:
        self.tracking, self.now, self._evidence = tracking, now, Evidence(now)
        self.judged: set[int] = set()
        self.has_changed = False

    def judge(self, delivery: Delivery, lost_a_run: bool = False) -> None:
        self.judged.add(delivery.id)
        if not (expected := list(delivery.expected.prefetch_related("runs").order_by("planned_at"))):
            self.has_changed = True
            discard([delivery])
            return
        before, standing = copy(delivery), Standing(expected, self.now)
        self._decide(delivery, standing)
        is_overturned = before.ended_at is not None and (
            not delivery.ended_at or before.missed != delivery.missed
        )
        is_met_after_all = (
            delivery.status == "met" != before.status and self.now > delivery.deadline + HEARD_IN_TIME
        )
        if (is_overturned or (is_met_after_all and before.missed)) and (
            lost_a_run or self._has_data_changed(before, standing)
        ):
            delivery.corrected_at = self.now
        has_moved = any(
            getattr(before, it) != getattr(delivery, it) for it in ("reached_at", "run_id", "ended_at")
        )
        # A rerun that succeeds at last does not change that a failure was the cause.
        if is_overturned or (has_moved and delivery.cause_kind != "failure"):
            delivery.cause = delivery.cause_kind = None
        if _fields(delivery) != _fields(before):
            delivery.save()
        self.has_changed |= has_moved or delivery.status != before.status

    def _decide(self, delivery: Delivery, it: Standing) -> None:
        now, was_missed = self.now, bool(delivery.ended_at and delivery.missed)
        delivery.reached_at, by = self._evidence.reached(
            delivery.tasks, it.runs if delivery.tasks else it.serving
        )
        nearest = by or it.nearest(delivery.run_id)
        delivery.run_id = nearest.run_id if nearest else None
        delivery.planned_at, delivery.has_run = it.expected[0].planned_at, bool(it.serving or by)
        delivery.is_stopped = (
            bool(it.serving) and not it.active and all(one.planned_at > now for one in it.awaited)
        )
        delivery.missed = (delivery.reached_at or now) > delivery.deadline
        is_given_up = delivery.missed and (was_missed or not (it.active or it.awaited))
        delivery.ended_at = (delivery.ended_at or now) if delivery.reached_at or is_given_up else None
        delivery.status, delivery.news_at = status_of(delivery, now), self._news_at(delivery, it)
        moments = [delivery.deadline + JUST_AFTER, *(run.going_until for run in it.active)]
        moments += [at for one in it.awaited for at in (one.planned_at, one.next_at)]
        ahead = [at for at in moments if at and at > now and not delivery.ended_at]
        delivery.judge_at = min(ahead, default=None)

    def _has_data_changed(self, before: Delivery, it: Standing) -> bool:
        """While a history is being taken in, an outcome may change though no data has."""
        ended_at = before.ended_at or before.deadline
        is_up_to_date = ended_at < self.now and not self.tracking.is_behind
        return is_up_to_date or any(run.heard_at > ended_at for run in it.runs)

    def _news_at(self, delivery: Delivery, it: Standing) -> datetime | None:
        own, since = [run for run in it.serving if not run.is_backfill], self.tracking.watched_since
        if not (own or any(one.is_promised for one in it.expected) or (since and delivery.deadline > since)):
            return None
        ends = [run.ended_at for run in own if run.ended_at and run.ended_at - delivery.deadline < CAUGHT_UP]
        return max([delivery.deadline, *ends[:1]])


def _fields(delivery: Delivery) -> list[Any]:
    return [getattr(delivery, it.attname) for it in Delivery._meta.concrete_fields]

"""Gives an expected run its deliveries, and a delivery its outcome."""

from collections.abc import Collection
from datetime import datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from analytics.deliveries.successes import WHOLE_RUN, Successes
from analytics.deliveries.terms import Term, Terms
from analytics.deliveries.usual_tasks import is_mostly_missing, lacks_usual_tasks
from analytics.models import CountedRun, Delivery, ExpectedRun, Note, Tracking
from monitor.documents.schedules import EARLY
from monitor.documents.states import ACTIVE_RUN_STATES, MilestoneStatus
from monitor.models import Run
from monitor.sources.registry import traits_of
from monitor.store.read import StoredRun, load_run

FORECAST_STATUSES = ("waiting", "on_track", "at_risk", "blocked", "late")
CAUGHT_UP = timedelta(days=1)  # a run that starts this long after its deadline makes no news of it
JUST_AFTER = timedelta(milliseconds=1)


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
    """A run of a few tasks is not the one that was expected, unless it came on time and has ended."""
    if not (counted.is_small and expected.is_scheduled):
        return True
    return counted.going_until is None and abs(counted.at - expected.planned_at) <= EARLY


def discard(deliveries: Collection[Delivery]) -> None:
    """Their notes stay with their runs."""
    for it in deliveries:
        if it.run_id:
            Note.objects.filter(delivery=it).update(delivery=None, run_id=it.run_id)
        it.delete()


class Judge:
    def __init__(self, terms: Terms, tracking: Tracking) -> None:
        self.terms, self.tracking, self.now = terms, tracking, terms.now
        self.deliveries = Delivery.objects.filter(scenario=terms.scenario)
        self.has_changed = False
        self._judged: set[int] = set()
        self._loaded: tuple[StoredRun, Successes] | None = None

    def review(self, expected: ExpectedRun) -> set[int]:
        """Gives the ids of the deliveries that have yet to be judged, those that it has lost included."""
        linked = list(expected.deliveries.all())
        edited_at = self.terms.expectation.changed_at if self.terms.expectation else self.now
        for it in linked:  # one that ended before a setting changed must keep the old one
            if it.id not in self._judged and (it.deadline <= edited_at or expected.runs.exists()):
                self.judge(it)
        still_open = {it.milestone: it for it in linked if it.ended_at is None}
        ended = {it.milestone for it in linked if it.ended_at}
        if (still_open or not linked) and (expected.is_due or expected.planned_at > self.now):
            expected.is_due = self.terms.calendar.has(expected.date)
        owed = self._owed(expected, still_open) if expected.is_due else {}
        changed = {it.id for it in linked} - self._judged
        for name, term in owed.items():
            before = still_open.pop(name, None)
            if name not in ended and not (before and _term_of(before) == term):
                changed |= self._set(expected, name, term, before)
        if still_open:
            expected.deliveries.remove(*still_open.values())
        expected.is_outdated = False
        expected.save(update_fields=["is_due", "is_outdated"])
        return changed | {it.id for it in still_open.values()}

    def judge(self, delivery: Delivery, lost_a_run: bool = False) -> None:
        before, now = _state(delivery), self.now
        self._judged.add(delivery.id)
        expected = list(delivery.expected.prefetch_related("runs").order_by("planned_at"))
        if not expected:
            self.has_changed = True
            return discard([delivery])
        runs = sorted(
            ((run, it) for it in expected for run in it.runs.all()), key=lambda it: (it[0].at, it[0].id)
        )
        serving = [run for run, it in runs if serves(run, it)]
        going = [run for run in serving if run.is_going(now)]
        served = {run.expected_id for run in serving}
        awaited = [
            it
            for it in expected
            if it.is_scheduled and it.id not in served and (it.next_at is None or it.next_at > now)
        ]
        was, was_reached_at = (delivery.ended_at and delivery.missed, delivery.ended_at), delivery.reached_at
        delivery.reached_at, by = self._reached(delivery, runs)
        # The forecaster's choice among the running ones stands.
        candidates = [*serving, *(it for it in serving if not it.is_backfill), *going]
        candidates += [it for it in going if it.run_id == delivery.run_id]
        nearest = by or (candidates[-1] if candidates else None)
        delivery.planned_at, delivery.has_run = expected[0].planned_at, bool(serving)
        delivery.run_id = nearest.run_id if nearest else None
        delivery.is_stopped = bool(serving) and not going and not any(it.planned_at <= now for it in awaited)
        delivery.missed = (delivery.reached_at or now) > delivery.deadline
        has_ended = bool(delivery.reached_at) or (delivery.missed and bool(was[0] or not (going or awaited)))
        delivery.ended_at = (delivery.ended_at or now) if has_ended else None
        is_corrected = was[1] is not None and (was[0], True) != (delivery.missed, has_ended)
        # While a history is being taken in, an outcome may change though no data has.
        is_news = lost_a_run or (was[1] != now and not self.tracking.is_behind)
        if is_corrected and (is_news or any(it.heard_at > was[1] for it, _ in runs if was[1])):
            delivery.corrected_at = now
        delivery.status, delivery.news_at = (
            status_of(delivery, now),
            self._news_at(delivery, expected, serving),
        )
        moments = [delivery.deadline + JUST_AFTER, *(it.going_until for it in going)]
        moments += [at for it in awaited for at in (it.planned_at, it.next_at)]
        delivery.judge_at = (
            None if has_ended else min((it for it in moments if it and it > now), default=None)
        )
        if (after := _state(delivery)) != before:
            progress = (delivery.reached_at, delivery.run_id, delivery.ended_at) != (
                was_reached_at,
                before["run_id"],
                was[1],
            )
            if is_corrected or not delivery.missed or (progress and delivery.cause_kind != "failure"):
                delivery.cause = delivery.cause_kind = None
            delivery.save()
            self.has_changed |= any(
                after[it] != before[it] for it in ("status", "reached_at", "run_id", "ended_at")
            )
        return None

    def _owed(self, expected: ExpectedRun, still_open: Collection[str]) -> dict[str, Term]:
        counted = expected.runs.exclude(run_type="backfill").exclude(run_id=None).values("run_id")
        runs = list(
            Run.objects.filter(id__in=counted).order_by("listed_at", "id").only("details", "timezone")
        )
        declared = next(
            (it.details["milestones"] for it in runs if it.details and "milestones" in it.details), None
        )
        if declared is None:
            declared = self.terms.declared_at(expected.planned_at) if expected.is_scheduled else []
        zone = next((ZoneInfo(it.timezone) for it in runs if it.timezone), self.terms.zone)
        return self.terms.owed(expected, declared, zone, still_open)

    def _set(self, expected: ExpectedRun, name: str, term: Term, before: Delivery | None) -> set[int]:
        """A delivery that moves keeps its id, and so its page and its notes."""
        delivery = self.deliveries.filter(milestone=name, deadline=term.deadline).first()
        if delivery is None and before and before.expected.count() == 1:
            delivery = before
        delivery = delivery or Delivery(
            scenario=self.terms.scenario, milestone=name, planned_at=expected.planned_at
        )
        if delivery.ended_at is None:
            delivery.tasks, delivery.deadline, delivery.timezone = term.tasks, term.deadline, term.zone.key
            delivery.date, delivery.card = term.deadline.astimezone(term.zone).date(), None
            delivery.save()
        if before and before != delivery:
            expected.deliveries.remove(before)
        expected.deliveries.add(delivery)
        self.has_changed = True
        return {delivery.id, (before or delivery).id}

    def _reached(
        self, delivery: Delivery, runs: list[tuple[CountedRun, ExpectedRun]]
    ) -> tuple[datetime | None, CountedRun | None]:
        """Each target may have succeeded in another run."""
        targets, firsts = delivery.tasks or [WHOLE_RUN], dict[str, tuple[datetime, CountedRun]]()
        for counted, expected in runs:
            if delivery.tasks or serves(counted, expected):
                for target, at in self._successes(counted, targets).items():
                    if target not in firsts or at < firsts[target][0]:
                        firsts[target] = at, counted
        return (
            max(firsts.values(), key=lambda it: it[0]) if len(firsts) == len(set(targets)) else (None, None)
        )

    def _successes(self, counted: CountedRun, targets: list[str]) -> dict[str, datetime]:
        """They are kept with the run, which is then not loaded again, and may be pruned."""
        if counted.run_id and (unknown := [it for it in targets if it not in counted.successes]):
            try:
                counted.successes |= self._look_up(counted, counted.run_id, unknown)
            except Run.DoesNotExist:  # its removal is next in the queue
                return {}
            counted.save(update_fields=["successes"])
        return {it: datetime.fromisoformat(at) for it in targets if (at := counted.successes.get(it))}

    def _look_up(self, counted: CountedRun, run_id: int, targets: list[str]) -> dict[str, str | None]:
        if self._loaded is None or self._loaded[0].row.id != run_id:
            stored = load_run(run_id)
            self._loaded = stored, Successes(stored.snapshot())
        (stored, successes), found = self._loaded, {}
        row, origin = stored.row, stored.row.started_at or stored.row.listed_at
        for target in targets:
            seconds = successes.of([target] if target else [])
            if not target and seconds is not None and not successes.is_a_rerun:
                if row.state in ACTIVE_RUN_STATES:
                    seconds = None if traits_of(row).lists_indexes_late or lacks_usual_tasks(row) else seconds
                elif counted.is_going(self.now):
                    continue  # it is asked again once the run has gone stale
                elif row.end_inferred and is_mostly_missing(row):
                    seconds = None
            found[target] = None if seconds is None else (origin + timedelta(seconds=seconds)).isoformat()
        return found

    def _news_at(
        self, delivery: Delivery, expected: list[ExpectedRun], serving: list[CountedRun]
    ) -> datetime | None:
        own, since = [it for it in serving if not it.is_backfill], self.tracking.watched_since
        if not (own or any(it.is_promised for it in expected) or (since and delivery.deadline > since)):
            return None
        ends = [it.ended_at for it in own if it.ended_at and it.ended_at - delivery.deadline < CAUGHT_UP]
        return max([delivery.deadline, *ends[:1]])


def _term_of(delivery: Delivery) -> Term:
    return Term(delivery.tasks, delivery.deadline, delivery.zone)


def _state(delivery: Delivery) -> dict[str, Any]:
    return {it.attname: getattr(delivery, it.attname) for it in Delivery._meta.concrete_fields}

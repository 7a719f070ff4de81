"""Gives an expected run the deliveries that it owes."""

from collections.abc import Collection
from zoneinfo import ZoneInfo

from analytics.deliveries.judging import Judge
from analytics.deliveries.terms import Term, Terms
from analytics.models import Delivery, ExpectedRun
from monitor.models import Run


class Owing:
    def __init__(self, terms: Terms, judge: Judge) -> None:
        self.terms, self.judge, self.now = terms, judge, terms.now
        self.deliveries = Delivery.objects.filter(scenario=terms.scenario)
        self.has_changed = False

    def review(self, expected: ExpectedRun) -> set[int]:
        """Gives the ids of the deliveries that have yet to be judged, those that it has lost included."""
        linked = list(expected.deliveries.all())
        edited_at = self.terms.expectation.changed_at if self.terms.expectation else self.now
        for it in linked:  # one that ended before a setting changed must keep the old one
            if it.id not in self.judge.judged and (it.deadline <= edited_at or expected.runs.exists()):
                self.judge.judge(it)
        still_open = {it.milestone: it for it in linked if it.ended_at is None}
        ended = {it.milestone for it in linked if it.ended_at}
        if (still_open or not linked) and (expected.is_due or expected.planned_at > self.now):
            expected.is_due = self.terms.calendar.has(expected.date)
        owed = (
            self._owed(expected, still_open)
            if expected.is_due and self._can_be_judged(expected, linked)
            else {}
        )
        changed = {it.id for it in linked} - self.judge.judged
        for name, term in owed.items():
            before = still_open.pop(name, None)
            if name not in ended and not (before and _term_of(before) == term):
                changed |= self._set(expected, name, term, before)
        if still_open:
            expected.deliveries.remove(*still_open.values())
        expected.is_outdated = False
        expected.save(update_fields=["is_due", "is_outdated"])
        return changed | {it.id for it in still_open.values()}

    def _can_be_judged(self, expected: ExpectedRun, linked: list[Delivery]) -> bool:
        """A new milestone says nothing of the days whose runs have been pruned."""
        pruned_until = self.judge.tracking.pruned_until
        if (
            pruned_until is None
            or expected.planned_at > pruned_until
            or any(not it.ended_at for it in linked)
        ):
            return True
        return expected.runs.exclude(run_id=None).exists()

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


def _term_of(delivery: Delivery) -> Term:
    return Term(delivery.tasks, delivery.deadline, delivery.zone)

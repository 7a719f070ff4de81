"""What people do to the record: add notes, excuse a miss, and erase a mistake."""

from django.db import transaction
from django.db.models import Func, Value
from django.utils import timezone

from analytics.deliveries.judging import discard, status_of
from analytics.deliveries.record import turn_of
from analytics.models import Delivery, Note, Tracking
from monitor.lib.refusals import Refusal
from monitor.lib.topics import Topic, publish
from monitor.models import Expectation, Run, Scenario
from monitor.store import audit_log
from monitor.store.announcing import announce


@transaction.atomic
def add_note(subject: Delivery | Run, text: str, who: str) -> Note:
    if isinstance(subject, Run):
        publish(str(subject.id), Topic.DELIVERIES)
        return Note.objects.create(run_id=subject.id, text=text, who=who)
    publish(Topic.DELIVERIES)
    return Note.objects.create(delivery=subject, text=text, who=who)


def set_excuse(delivery: Delivery, excused: bool, who: str, reason: str) -> None:
    """One that is still ahead can be excused too, as for planned work."""
    with turn_of(delivery.scenario_id):
        delivery.refresh_from_db()
        if excused and delivery.status == "met":
            raise Refusal("this deadline was met, so there is nothing to excuse")
        if not excused and not delivery.excused_by:
            raise Refusal("this delivery is not excused")
        delivery.excused_by, delivery.excuse = (who, reason) if excused else ("", "")
        delivery.status = status_of(delivery, now := timezone.now())
        delivery.save()
        Tracking.objects.filter(pk=delivery.scenario_id).update(changed_at=now)
        what = "excused" if excused else "took back the excuse of"
        text = f"{what} “{delivery.milestone}” of {delivery.date}"
        audit_log.record(who, "excuse", text, delivery.scenario_id, reason=reason)
    announce([], [delivery.scenario_id], [Topic.DELIVERIES])


def erase_record(scenario: Scenario, milestone: str, who: str) -> None:
    """For a deadline that was set by mistake. Setting it again counts as its first setting."""
    with turn_of(scenario.id):
        discard(list(Delivery.objects.filter(scenario=scenario, milestone=milestone)))
        Tracking.objects.filter(pk=scenario.id).update(
            deadlines=Func("deadlines", Value(milestone), function="array_remove"), changed_at=timezone.now()
        )
        for expectation in Expectation.objects.filter(scenario=scenario):
            for version in expectation.earlier_milestones:
                version["milestones"] = [it for it in version["milestones"] if it["name"] != milestone]
            expectation.save()
        audit_log.record(who, "erase", f"erased the record of “{milestone}”", scenario.id)

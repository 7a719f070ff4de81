"""Why a delivery missed its deadline: the first sentence of the diagnosis, and the main kind of cause."""

import logging

import numpy as np
from django.db.models import Q, QuerySet

from analytics.deliveries.successes import Successes
from analytics.explaining.explanation import Explanation, explain
from analytics.models import Delivery
from analytics.models.deliveries import LACKS_A_CAUSE
from analytics.runs.reference import day_of, load_reference
from monitor.analysis.blockers import undelivered
from monitor.analysis.critical import CriticalPath, critical_path
from monitor.analysis.summary import column_medians
from monitor.lib.composed import composed_once
from monitor.lib.topics import Topic, publish
from monitor.lib.wording import duration, plain
from monitor.models import Run
from monitor.services.service import OUTAGES
from monitor.store.read import load_run

UPSTREAM_WAITS = ("sensor", "earlier_date")

logger = logging.getLogger(__name__)


def _lacking() -> QuerySet[Delivery]:
    return Delivery.objects.filter(LACKS_A_CAUSE, ended_at__isnull=False)


@composed_once
def _one_lacking() -> QuerySet[Delivery, tuple[int]]:
    return _lacking().order_by("-deadline").values_list("id")[:1]


def add_causes(most: int = 20, *only: Q) -> bool:
    """The latest first. Tells whether there were any to add."""
    if not _one_lacking():
        return False
    lacking = _lacking().filter(*only)
    found = list(lacking.defer("card").order_by("-deadline")[:most])
    for it in found:
        try:
            cause, kind = cause_of(it)
        except OUTAGES:
            raise
        except Exception:  # or it would be first in line for ever
            logger.exception("The cause of delivery %s could not be worked out", it.id)
            cause, kind = "The cause could not be worked out; the server's log says why.", None
        lacking.filter(id=it.id, reached_at=it.reached_at, run_id=it.run_id).update(
            cause=cause, cause_kind=kind
        )
    if found:
        publish(Topic.DELIVERIES)
    return bool(found)


def cause_of(delivery: Delivery) -> tuple[str, str | None]:
    if not delivery.has_run and not delivery.run_id:
        blocked = (
            delivery.card and delivery.card.get("cause") and delivery.card["status"] in ("blocked", "late")
        )
        if blocked and delivery.card and delivery.card["cause"].startswith("absent"):
            return f"No run started: {delivery.card['text'].partition(': ')[2]}.", "upstream"
        if blocked and delivery.card and delivery.card["blocker"]:
            return f"No run started. It was waiting for {delivery.card['blocker']['label']}.", "upstream"
        return "No run started.", "late_start"
    try:
        explanation = explain(load_run(delivery.run_id or 0), missed=delivery)
    except Run.DoesNotExist:
        return "Its run is no longer stored.", None
    run, row = explanation.run, explanation.stored.row
    late = (row.started_at - delivery.planned_at).total_seconds() if row.started_at else 0
    sentence = plain(explanation.diagnosis[0])
    failed = Run.objects.filter(
        id__in=delivery.expected.values("runs__run_id"),
        state__in=("error", "cancelled"),
        listed_at__lt=delivery.deadline,
    )
    if delivery.reached_at and (first := failed.exclude(id=row.id).order_by("listed_at").first()):
        return plain(explain(load_run(first.id)).diagnosis[0]), "failure"
    if explanation.across and (blocker := explanation.across.blocker) and blocker.outermost.member.name:
        return sentence, "upstream"
    if delivery.reached_at is None and (not run.active or undelivered(run)):
        lacking = [it for it in delivery.tasks if not Successes(run).tasks_of([it])]
        return f"Its run lacks {lacking[0]}. {sentence}" if lacking else sentence, "failure"
    if (excess := explanation.across and explanation.across.excess) and excess.member.name:
        is_inside = (
            tie := explanation.chain and explanation.chain.container_of(excess.member)
        ) and not tie.below
        return sentence, ("failure" if excess.is_a_failure else "slower_work") if is_inside else "upstream"
    lost = _lost_to(explanation, delivery) | {"late_start": late}
    kind = max(lost, key=lost.__getitem__)
    if kind == "late_start" and (row.planned_at != delivery.planned_at or not sentence.startswith("Started")):
        sentence = f"Its run started {duration(late)} after the expected time. {sentence}"
    return sentence, kind


def _lost_to(explanation: Explanation, delivery: Delivery) -> dict[str, float]:
    """The seconds that each kind of cause took beyond the usual, on the way to the target that came last."""
    run, stored = explanation.run, explanation.stored
    successes = Successes(run)
    last = max(successes.tasks_of(delivery.tasks), key=lambda it: successes.of([it]) or 0, default=None)
    path = critical_path(explanation.scheduling, last)
    reference = load_reference(stored.row, day_of(stored, run))
    if not isinstance(path, CriticalPath):
        usual = float(np.median([it.duration for it in reference.runs] or [0]))
        return {"slower_work": run.duration - usual}
    usual_work, usual_wait = (
        dict(zip(run.tasks, np.nan_to_num(column_medians(it)).tolist(), strict=True))
        for it in (reference.timings["work"], reference.timings["start"] - reference.timings["ready"])
    )
    lost = dict.fromkeys(("slower_work", "waiting", "upstream", "failure"), 0.0)
    for link in path.links:
        step, name = link.step, link.step.task.name
        upstream = sum(it.seconds for it in link.reasons if it.kind in UPSTREAM_WAITS)
        lost["upstream" if 2 * upstream > step.wait else "waiting"] += step.wait - usual_wait[name]
        lost["upstream" if step.task.details.get("sensor") else "slower_work"] += step.work - usual_work[name]
        lost["failure"] += step.retry
    return lost

"""Keeps advice for all viewers of all processes. A page never waits for it: it asks, and is told."""

import logging
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from django.db import transaction
from django.utils import timezone

from analytics.advice.advise import Progress, advise
from analytics.advice.report import REPORT, Report
from analytics.advice.search import Try, finishes
from analytics.milestones.simulating import pooled_if_large
from analytics.models import StoredAdvice
from analytics.whatif.changes import Change
from analytics.whatif.model import Model
from analytics.whatif.parsing import Goal, goal_of
from monitor.documents.states import ACTIVE_RUN_STATES
from monitor.lib.cache import lock_for
from monitor.lib.refusals import Refusal
from monitor.lib.topics import SERVICES, Topic, publish
from monitor.models import Run
from monitor.services.service import OUTAGES, Service
from monitor.store.read import cached_run
from monitor.store.versions import version_of

GOOD_FOR, ABANDONED, KEPT_FOR = timedelta(seconds=30), timedelta(seconds=60), timedelta(days=7)
PAGE_FIRST = timedelta(seconds=0.5)  # for the page that asked in passing to get done
IDLE_SECONDS = 10

logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class AtHand:
    report: Report | None
    progress: float = 0


def advice_for(
    row: Run,
    goal: Goal,
    attempt: Try | None = None,
    progress: Progress = lambda _: None,
    lenient: bool = False,
) -> Report:
    """Waits for it. If `lenient`, it may be half a minute behind, as on a page."""
    with lock_for(("advice", row.id, goal.query)):
        kept = StoredAdvice.objects.filter(run_id=row.id, goal=goal.query).first()
        if kept and _fits(kept, row) and (_is_current(kept, row) or (lenient and _is_recent(kept))):
            return REPORT.validate_python(kept.report)
        report = advise(row, goal, attempt or _finishes_pooled, progress)
        _keep(row, goal, report)
        return report


def advice_at_hand(wanted: Sequence[tuple[Run, Goal]], urgent: bool = False) -> list[AtHand]:
    """Asks for what is missing or old. A goal here needs only its kind and name."""
    stored = StoredAdvice.objects.filter(run_id__in={row.id for row, _ in wanted}) if wanted else ()
    kept, found = {(it.run_id, it.goal): it for it in stored}, []
    for row, goal in wanted:
        it = kept.get((row.id, goal.query))
        report = REPORT.validate_python(it.report) if it and _fits(it, row) else None
        if _should_ask(it, row, urgent):
            _ask(row.id, goal, urgent)
        found.append(AtHand(report, it.progress if it else 0))
    return found


class Adviser(Service):
    """Every process has one. They take the requests from one queue, the urgent and the latest first."""

    name, topics = "adviser", (Topic.ADVICE_WANTED,)

    def step(self) -> float:
        with transaction.atomic():
            queue = StoredAdvice.objects.exclude(asked_at=None).order_by("-urgent", "-asked_at")
            if (asked := queue.select_for_update(skip_locked=True).first()) is None:
                return IDLE_SECONDS
            if not asked.urgent and timezone.now() - asked.asked_at < PAGE_FIRST:  # type: ignore[operator]
                return PAGE_FIRST.total_seconds()
            queue.filter(id=asked.id).update(asked_at=None, urgent=False, claimed_at=timezone.now())
        with suppress(Run.DoesNotExist):
            _work_out(asked.run_id, Goal.of_query(asked.goal), self.pause)
        return 0


def _should_ask(kept: StoredAdvice | None, row: Run, urgent: bool) -> bool:
    if kept is None:
        return True
    if kept.asked_at:
        return urgent and not kept.urgent
    if kept.claimed_at and timezone.now() - kept.claimed_at < ABANDONED:
        return False
    return not (_fits(kept, row) and (_is_current(kept, row) or _is_recent(kept)))


def _ask(run_id: int, goal: Goal, urgent: bool) -> None:
    now = timezone.now()
    _save(run_id, goal, {"asked_at": now, "urgent": urgent}, as_of=now)
    publish(Topic.ADVICE_WANTED, channel=SERVICES)


def _work_out(run_id: int, asked: Goal, alive: Callable[[], None]) -> None:
    row = Run.objects.select_related("scenario").get(id=run_id)

    def progress(share: float) -> None:
        StoredAdvice.objects.filter(run_id=run_id, goal=asked.query).update(
            progress=share, claimed_at=timezone.now()
        )
        publish(f"{Topic.ADVICE_PROGRESS}-{run_id}")
        alive()

    try:
        goal = goal_of(row, cached_run(row).snapshot(), **({asked.kind: asked.name} if asked.kind else {}))
        report = advise(row, goal, _finishes_pooled, progress)
    except Refusal as refusal:
        report = Report(refusal=str(refusal))
    except (*OUTAGES, Run.DoesNotExist):
        raise
    except Exception:  # or every look at the page would ask again
        logger.exception("The advice for run %s could not be worked out", run_id)
        report = Report(refusal="the advice could not be worked out; the server's log says why")
    _keep(row, asked, report)
    StoredAdvice.objects.filter(as_of__lt=timezone.now() - KEPT_FOR).delete()


def _keep(row: Run, goal: Goal, report: Report) -> None:
    values = {
        **version_of(row)._asdict(),
        "going": row.state in ACTIVE_RUN_STATES,
        "as_of": timezone.now(),
        "asked_at": None,
        "claimed_at": None,
        "progress": 0,
        "report": REPORT.dump_python(report, mode="json"),
    }
    _save(row.id, goal, values)
    publish(Topic.ADVICE, f"{Topic.ADVICE}-{row.id}")


def _save(run_id: int, goal: Goal, values: dict[str, Any], **if_new: Any) -> None:
    StoredAdvice.objects.bulk_create(
        [StoredAdvice(run_id=run_id, goal=goal.query, **values, **if_new)],
        update_conflicts=True,
        update_fields=list(values),
        unique_fields=["run_id", "goal"],
    )


def _fits(kept: StoredAdvice, row: Run) -> bool:
    return kept.report is not None and (kept.version.has_run(row) or (kept.going and not row.finished_at))


def _is_current(kept: StoredAdvice, row: Run) -> bool:
    return not kept.going and kept.version.is_fresh(row)


def _is_recent(kept: StoredAdvice) -> bool:
    return timezone.now() - kept.as_of < GOOD_FOR


def _finishes_pooled(model: Model, changes: Sequence[Change], goal: Collection[str]) -> list[float]:
    return pooled_if_large(model.size * len(changes), finishes, model, changes, goal)

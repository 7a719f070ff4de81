"""Keeps advice for all viewers of all processes. A page never waits for it: it asks, and is told."""

import itertools
import logging
import threading
from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from datetime import timedelta
from queue import Empty, PriorityQueue

from django.db import connection
from django.db.models import Q
from django.utils import timezone

from analytics.advice.advise import Progress, advise
from analytics.advice.report import REPORT, Report
from analytics.advice.search import Try, finishes
from analytics.milestones.worker import aside
from analytics.models import StoredAdvice
from analytics.whatif.changes import Change
from analytics.whatif.model import Model
from analytics.whatif.parsing import Goal, goal_of
from monitor.documents.states import ACTIVE_RUN_STATES
from monitor.duties import PASSING, on_duty
from monitor.lib.cache import lock_for
from monitor.lib.refusals import Refusal
from monitor.lib.topics import Topic, publish
from monitor.models import Run
from monitor.store.read import cached_run
from monitor.store.versions import version_of

GOOD_FOR, ABANDONED, KEPT_FOR = timedelta(seconds=30), timedelta(seconds=60), timedelta(days=7)
PAGE_FIRST = 0.5  # seconds, for the page that asked in passing to get done

logger = logging.getLogger(__name__)
_asked: PriorityQueue[tuple[bool, int, int, str, str]] = PriorityQueue()
_queued: set[tuple[bool, int, str, str]] = set()
_order = itertools.count()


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
        report = advise(row, goal, attempt or _finishes_aside, progress)
        _keep(row, goal, report)
        return report


def advice_at_hand(wanted: Sequence[tuple[Run, Goal]], urgent: bool = False) -> list[AtHand]:
    """Asks for what is missing or old. A goal here needs only its kind and name."""
    stored = StoredAdvice.objects.filter(run_id__in={row.id for row, _ in wanted}) if wanted else ()
    kept, found = {(it.run_id, it.goal): it for it in stored}, []
    for row, goal in wanted:
        it = kept.get((row.id, goal.query))
        report = REPORT.validate_python(it.report) if it and _fits(it, row) else None
        if not (it and report and (_is_current(it, row) or _is_recent(it))):
            _ask(row.id, goal, urgent)
        found.append(AtHand(report, it.progress if it else 0))
    return found


def advising() -> AbstractContextManager[None]:
    return on_duty("adviser", _serve)


def _ask(run_id: int, goal: Goal, urgent: bool) -> None:
    if (key := (not urgent, run_id, goal.kind, goal.name)) not in _queued:
        _queued.add(key)
        _asked.put((not urgent, -next(_order), *key[1:]))


def _serve(stopped: threading.Event) -> None:
    while not stopped.is_set():
        with suppress(Empty):
            later, _, run_id, kind, name = _asked.get(timeout=0.5)
            stopped.wait(PAGE_FIRST if later else 0)
            try:
                _work_out(run_id, Goal(kind, name))
            finally:
                _queued.discard((later, run_id, kind, name))
                connection.close()


def _work_out(run_id: int, asked: Goal) -> None:
    row = Run.objects.select_related("scenario").filter(id=run_id).first()
    if row is None or not _claim(row, asked):
        return

    def progress(share: float) -> None:
        StoredAdvice.objects.filter(run_id=run_id, goal=asked.query).update(
            progress=share, claimed_at=timezone.now()
        )
        publish(f"{Topic.ADVICE_PROGRESS}-{run_id}")

    try:
        goal = goal_of(row, cached_run(row).snapshot(), **({asked.kind: asked.name} if asked.kind else {}))
        report = advise(row, goal, _finishes_aside, progress)
    except Refusal as refusal:
        report = Report(refusal=str(refusal))
    except (*PASSING, Run.DoesNotExist):
        raise
    except Exception:  # or every look at the page would ask again
        logger.exception("The advice for run %s could not be worked out", run_id)
        report = Report(refusal="the advice could not be worked out; the server's log says why")
    _keep(row, asked, report)
    StoredAdvice.objects.filter(as_of__lt=timezone.now() - KEPT_FOR).delete()


def _claim(row: Run, goal: Goal) -> bool:
    """So that only one process works on it, and none on what has just been worked out."""
    now = timezone.now()
    blank = StoredAdvice(run_id=row.id, goal=goal.query, as_of=now - GOOD_FOR)
    StoredAdvice.objects.bulk_create([blank], ignore_conflicts=True)
    free = Q(claimed_at=None) | Q(claimed_at__lt=now - ABANDONED)
    old = Q(as_of__lte=now - GOOD_FOR) | (
        ~Q(revision=row.revision) & (Q() if row.finished_at else Q(going=False))
    )
    return bool(StoredAdvice.objects.filter(free, old, run_id=row.id, goal=goal.query).update(claimed_at=now))


def _keep(row: Run, goal: Goal, report: Report) -> None:
    values = {
        **version_of(row)._asdict(),
        "going": row.state in ACTIVE_RUN_STATES,
        "as_of": timezone.now(),
        "claimed_at": None,
        "progress": 0,
        "report": REPORT.dump_python(report, mode="json"),
    }
    StoredAdvice.objects.bulk_create(
        [StoredAdvice(run_id=row.id, goal=goal.query, **values)],
        update_conflicts=True,
        update_fields=list(values),
        unique_fields=["run_id", "goal"],
    )
    publish(Topic.ADVICE, f"{Topic.ADVICE}-{row.id}")


def _fits(kept: StoredAdvice, row: Run) -> bool:
    return kept.report is not None and (kept.version.has_run(row) or (kept.going and not row.finished_at))


def _is_current(kept: StoredAdvice, row: Run) -> bool:
    return not kept.going and kept.version.is_fresh(row)


def _is_recent(kept: StoredAdvice) -> bool:
    return timezone.now() - kept.as_of < GOOD_FOR


def _finishes_aside(model: Model, changes: Sequence[Change], goal: Collection[str]) -> list[float]:
    return aside(len(model.pieces) * len(changes), finishes, model, changes, goal)

"""Recent errors, grouped."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from django.core.exceptions import EmptyResultSet
from django.db.models import Q, QuerySet
from django.utils import timezone

from analytics.history.errors import Failure, RecurringError, recurring
from monitor.documents.mapped import with_map_label
from monitor.documents.states import FAILURES
from monitor.lib.cache import cached
from monitor.lib.composed import composed_once
from monitor.lib.postgres import Ids, as_tuple, fetch
from monitor.lib.urls import path_of
from monitor.lib.wording import without_colours
from monitor.models import Run, Task
from monitor.models.runs import MAY_HAVE_FAILURES, NEWEST_FIRST

DAYS, NONE = 7, Ids()
MOST_FAILURES = 5000
CACHED_SECONDS = 10
# The ids stay text, as only PostgreSQL reads them.
SUSPECTS = """
    SELECT array_agg(id) FILTER (WHERE going)::text, array_agg(id) FILTER (WHERE NOT going)::text,
        sum(revision) FILTER (WHERE NOT going)
    FROM (SELECT *, state IN ('waiting', 'running') AS going FROM ({runs}) listed) runs
"""
FAILED = f"""
    SELECT r.id, t.id, t.named_task_id, coalesce(a.number, 0), t.state = 'error',
        coalesce(a.finished_at, a.started_at), r.listed_at, date_part('epoch', a.finished_at - a.started_at),
        coalesce(a.outcome, 'error'), coalesce(a.message, '')
    FROM (SELECT id, listed_at FROM monitor_run WHERE id = ANY (%s::bigint[]) ORDER BY 2 DESC, 1 DESC) r
    -- OFFSET keeps the planner to one run and one task at a time.
    CROSS JOIN LATERAL (SELECT * FROM monitor_task WHERE run_id = r.id AND failed OFFSET 0) t
    LEFT JOIN LATERAL (SELECT * FROM monitor_attempt WHERE task_id = t.id OFFSET 0) a ON a.outcome = ANY (%s)
    ORDER BY r.listed_at DESC, r.id DESC, t.id LIMIT {MOST_FAILURES}
"""


@dataclass(frozen=True, slots=True)
class RecentError:
    """Run, task and message are those of the latest failure."""

    namespace: str
    scenario: str
    run_id: int
    run_key: str
    task_id: int
    task: str
    short_name: str
    outcome: str
    message: str
    last_attempt_at: datetime | None
    still_failed: bool
    count: int
    run_ids: list[int]
    seconds_lost: float

    @property
    def gist(self) -> str:
        """A Python traceback says what went wrong last."""
        lines = self.message.strip().splitlines()
        return lines[-1] if lines and lines[0].startswith("Traceback") else self.message

    @property
    def task_address(self) -> str:
        return f"{path_of('monitor')}?run={self.run_id}&task={self.task_id}"


@dataclass(frozen=True, slots=True)
class RecentErrors:
    results: list[RecentError]
    total: int
    complete: bool  # if not, only the latest failures were counted


def errors_of_late(runs: QuerySet[Run], days: int, most: int, also: Ids = NONE) -> RecentErrors:
    """Of the runs that started in the last days, and of the runs in `also`, however old."""
    recent = Q(listed_at__gte=timezone.now() - timedelta(days=days))
    groups = _errors_in(runs.filter(recent | also.of("id")))
    return _described(groups, most, groups)


def errors_of_run(run: Run, days: int, most: int) -> RecentErrors:
    """Its own errors, counted over the days before it too."""
    before = Run.objects.filter(
        scenario_id=run.scenario_id,
        listed_at__gte=run.listed_at - timedelta(days=days),
        listed_at__lt=run.listed_at,
    )
    groups = _errors_in(before | Run.objects.filter(id=run.id))
    return _described([it for it in groups if run.id in it.run_ids], most, groups)


def _errors_in(runs: QuerySet[Run]) -> list[RecurringError]:
    """Of the latest failures. Most are of ended runs, and are read again only when one of those changes."""
    newest = runs.filter(MAY_HAVE_FAILURES).order_by(*NEWEST_FIRST)[:MOST_FAILURES]
    try:
        statement, arguments = newest.values("id", "revision", "state").query.sql_with_params()
    except EmptyResultSet:
        return []
    ((going, ended, revisions),) = fetch(as_tuple, SUSPECTS.format(runs=statement), *arguments)
    settled, groups = cached(
        ("failures", ended, revisions),
        lambda: (found := _failures_in(ended), recurring(found)),
        CACHED_SECONDS,
        size=lambda it: len(it[0]),
    )
    if len(settled) + len(new := _failures_in(going)) <= MOST_FAILURES:
        return list(recurring(new, besides=groups).values())
    latest_first = sorted([*settled, *new], key=lambda it: (it.listed_at, it.run_id), reverse=True)
    return list(recurring(latest_first[:MOST_FAILURES]).values())


def _failures_in(run_ids: str | None) -> list[Failure]:
    return fetch(Failure, FAILED, run_ids, list(FAILURES)) if run_ids else []


def _described(groups: list[RecurringError], most: int, counted: list[RecurringError]) -> RecentErrors:
    shown = groups[:most]
    rows = _names_of(Ids(it.latest.task_id for it in shown))
    names: dict[int, list[Any]] = {task_id: rest for task_id, *rest in rows}
    results = [
        _error(group, *names[group.latest.task_id]) for group in shown if group.latest.task_id in names
    ]
    return RecentErrors(results, len(groups), complete=sum(it.count for it in counted) < MOST_FAILURES)


@composed_once
def _names_of(task_ids: Ids) -> QuerySet[Task, Any]:
    of_run = "run__scenario__namespace", "run__scenario__name", "run__key"
    own = "named_task__name", "named_task__label", "details__map_label"
    return Task.objects.filter(task_ids.of("id")).values_list("id", *of_run, *own)


def _error(group: RecurringError, *names: str) -> RecentError:
    latest, (namespace, scenario, key, name, label, map_label) = group.latest, names
    return RecentError(
        namespace=namespace,
        scenario=scenario,
        run_id=latest.run_id,
        run_key=key,
        task_id=latest.task_id,
        task=name,
        short_name=with_map_label(label or name, map_label),
        outcome=latest.outcome,
        message=without_colours(latest.message),
        last_attempt_at=latest.at,
        still_failed=latest.still_failed,
        count=group.count,
        run_ids=sorted(group.run_ids),
        seconds_lost=round(group.seconds, 6),
    )

"""The dispatcher's writes. Each costs what changed, not the size of its run."""

import datetime as dt
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pydantic_core import to_json

from monitor.documents.schema import WaitDocument
from monitor.documents.states import COMPLETED, End, TaskState
from monitor.lib.postgres import fetch_prepared
from monitor.lib.topics import PAGES, Topic
from monitor.store.announcing import QUEUE


@dataclass(slots=True)
class Start:
    run_id: int
    task_id: int
    token: str
    job: object
    backoff_seconds: int | None
    retry_limit: int  # as its file has it
    waits: list[WaitDocument] | None


class Ended(NamedTuple):
    token: str
    run_id: int
    task_id: int
    state: TaskState
    seconds: float


@dataclass(slots=True)
class _RunChange:
    id: int
    states: Counter[str] = field(default_factory=Counter)
    tries: int = 0
    successes: int = 0
    seconds: float = 0
    retried: bool = False
    started_at: dt.datetime | None = None


END = """
WITH given AS (
    SELECT * FROM jsonb_to_recordset(%s::jsonb) AS e(
        token text, outcome text, finished_at timestamptz, started_at timestamptz, message text, output text,
        backoff_seconds integer, final boolean
    )
), flown AS (
    DELETE FROM monitor_execution x USING given e WHERE x.token = e.token
    RETURNING x.token, x.attempt_id, x.task_id, x.run_id, e.finished_at, e.started_at, e.message, e.output,
        e.backoff_seconds, e.final,
        CASE WHEN x.cancelled AND e.outcome NOT IN ('finished', 'warning') THEN 'cancelled' ELSE e.outcome END
            AS outcome
), attempt AS (
    -- Clocks differ between machines, and step back on one.
    UPDATE monitor_attempt a SET outcome = f.outcome, message = f.message,
        started_at = greatest(a.started_at, f.started_at),
        finished_at = greatest(a.started_at, f.started_at, f.finished_at)
    FROM flown f WHERE a.id = f.attempt_id
    RETURNING f.token, f.run_id, a.task_id, a.number, a.started_at, a.finished_at, a.outcome,
        f.backoff_seconds, f.final, a.outcome IN ('error', 'timeout', 'lost') AS failed
), output AS (
    INSERT INTO monitor_output (attempt_id, run_id, text)
    SELECT attempt_id, run_id, output FROM flown WHERE output <> ''
    ON CONFLICT (attempt_id) DO UPDATE SET text = excluded.text
)
UPDATE monitor_task t SET state = CASE WHEN a.failed THEN 'error' ELSE a.outcome END,
    started_at = CASE WHEN a.number = 1 THEN a.started_at ELSE t.started_at END,
    finished_at = a.finished_at, last_attempted_at = a.finished_at,
    last_duration = date_part('epoch', a.finished_at - a.started_at),
    last_failure_at = CASE WHEN a.failed THEN a.finished_at ELSE t.last_failure_at END,
    failed = t.failed OR a.failed, timed_out = t.timed_out OR a.outcome = 'timeout',
    backoff_seconds = coalesce(a.backoff_seconds, t.backoff_seconds), retryable = t.retryable AND NOT a.final
FROM attempt a WHERE t.id = a.task_id
RETURNING a.token, t.run_id, t.id, t.state, t.last_duration
"""

START = """
WITH ready AS (
    -- An operator may have stepped in since these were found ready.
    SELECT s.*, r.current_state FROM jsonb_to_recordset(%(starts)s::jsonb)
        AS s(
            run_id bigint, task_id bigint, token text, job jsonb, backoff_seconds integer,
            retry_limit integer, waits jsonb
        )
    -- OFFSET keeps the planner from starting at all the waiting tasks, which it may take to be few.
    CROSS JOIN LATERAL (
        SELECT current_state, ready_for_execution FROM tasker_readiness
        WHERE workflow_step_id = s.task_id OFFSET 0
    ) r
    WHERE r.ready_for_execution
), task AS (
    UPDATE monitor_task t
    SET state = 'running', try_count = t.try_count + 1,
        -- An operator's retry has raised the limit by a fresh set of tries, whose pauses begin anew.
        backoff_seconds = coalesce(s.backoff_seconds, CASE WHEN t.retry_limit > s.retry_limit THEN
            least(1 << least(t.try_count + 1 - (t.retry_limit - s.retry_limit), 5), 30) END),
        started_at = coalesce(t.started_at, %(at)s), last_attempted_at = %(at)s, finished_at = NULL,
        last_duration = NULL
    FROM ready s WHERE t.id = s.task_id RETURNING s.*, t.try_count
), attempt AS (
    INSERT INTO monitor_attempt (task_id, number, queued_at, started_at, waits)
    SELECT task_id, try_count, CASE WHEN %(by_worker)s THEN %(at)s END, %(at)s, waits FROM task
    RETURNING id, task_id
), execution AS (
    INSERT INTO monitor_execution (token, attempt_id, task_id, run_id, job, by_worker, host, spool, heard_at)
    SELECT token, a.id, task_id, run_id, job, %(by_worker)s, %(host)s, %(spool)s, now()
    FROM task JOIN attempt a USING (task_id)
)
SELECT run_id, task_id, try_count, current_state FROM task
"""

RELEASE = """
WITH counted AS (
    UPDATE monitor_task t SET completed_parents = t.completed_parents + c.parents
    FROM unnest(%s::bigint[], %s::integer[], %s::integer[]) AS c(run_id, named_task_id, parents)
    WHERE t.run_id = c.run_id AND t.named_task_id = c.named_task_id
    RETURNING t.run_id, t.id, t.completed_parents = t.total_parents AS released
)
SELECT run_id, id FROM counted WHERE released
"""

BLOCK = """
UPDATE monitor_task SET blocked = true
WHERE run_id = %s AND named_task_id = ANY (%s::integer[]) AND state = 'waiting' AND NOT blocked
    AND (SELECT stuck FROM tasker_readiness WHERE workflow_step_id = %s)
RETURNING 1
"""

FINISH = f"""
WITH changed AS (
    UPDATE monitor_run r SET revision = r.revision + 1, heard_at = now(), state = 'running',
        started_at = coalesce(r.started_at, c.started_at), try_count = r.try_count + c.tries,
        completed_count = r.completed_count + c.successes, success_count = r.success_count + c.successes,
        success_seconds = r.success_seconds + c.seconds, retried = r.retried OR c.retried,
        task_states = (
            SELECT jsonb_object_agg(key, number) FROM (
                SELECT key, sum(value::integer) AS number
                FROM (
                    SELECT * FROM jsonb_each_text(r.task_states)
                    UNION ALL SELECT * FROM jsonb_each_text(c.states)
                ) parts
                GROUP BY key
            ) sums WHERE number <> 0
        )
    FROM jsonb_to_recordset(%s::jsonb) AS c(
        id bigint, states jsonb, tries integer, successes integer, seconds float8, retried boolean,
        started_at timestamptz
    )
    WHERE r.id = c.id RETURNING r.scenario_id, r.id
), queued AS ({QUEUE.format("SELECT scenario_id, id FROM changed")}
), stamped AS (
    -- Whoever holds a scenario stamps it too, so a long import holds up no task.
    UPDATE monitor_scenario SET changed_at = clock_timestamp() WHERE id = ANY (array(
        SELECT id FROM monitor_scenario WHERE id = ANY (array(SELECT scenario_id FROM changed))
        FOR NO KEY UPDATE SKIP LOCKED
    ))
)
SELECT pg_notify('{PAGES}', id || ',{Topic.SCENARIO}-' || scenario_id) FROM changed
"""


class Progress:
    """One round's changes. Use it within a transaction, and `finish` it."""

    def __init__(self) -> None:
        self._locked: set[int] = set()
        self._runs: dict[int, _RunChange] = {}

    def end(self, ends: list[End], run_ids: Iterable[int]) -> list[Ended]:
        self._lock(run_ids)
        ended = [Ended(*row) for row in fetch_prepared(END, [_json(ends)])]
        for it in ended:
            run = self._moved(it.run_id, "running", it.state)
            if it.state in COMPLETED:
                run.successes, run.seconds = run.successes + 1, run.seconds + it.seconds
        return ended

    def release(self, children: Counter[tuple[int, int]]) -> list[tuple[int, int]]:
        """Takes how many more parents are complete, by run and named task. Gives the tasks that have all."""
        columns = [[run for run, _ in children], [named for _, named in children], list(children.values())]
        return fetch_prepared(RELEASE, columns) if children else []

    def block(self, run_id: int, task_id: int, descendants: list[int]) -> None:
        """If the task is stuck, marks those of these named tasks that wait."""
        self._lock([run_id])
        if fetch_prepared(BLOCK, [run_id, descendants, task_id]):
            self._runs.setdefault(run_id, _RunChange(run_id))

    def start(self, starts: list[Start], at: dt.datetime, by_worker: bool, host: str, spool: str) -> set[int]:
        """Gives the ids of the tasks that were still ready."""
        self._lock(start.run_id for start in starts)
        rows = fetch_prepared(
            START, {"starts": _json(starts), "at": at, "by_worker": by_worker, "host": host, "spool": spool}
        )
        began = {it.task_id: it.waits[0]["started_at"] if it.waits else at for it in starts}
        for run_id, task_id, number, status in rows:
            run = self._moved(run_id, "error" if status == "error" else "waiting", "running")
            run.tries, run.retried = run.tries + 1, run.retried or number > 1
            run.started_at = min(run.started_at or at, began[task_id])  # its first wait is part of a run
        return {task_id for _, task_id, _, _ in rows}

    def finish(self) -> None:
        if self._runs:
            fetch_prepared(FINISH, [_json(list(self._runs.values()))])

    def _moved(self, run_id: int, before: str, after: str) -> _RunChange:
        run = self._runs.get(run_id) or self._runs.setdefault(run_id, _RunChange(run_id))
        run.states[before] -= 1
        run.states[after] += 1
        return run

    def _lock(self, run_ids: Iterable[int]) -> None:
        """An operator's action holds its run's row, so the two take turns."""
        if wanted := set(run_ids) - self._locked:
            fetch_prepared(
                "SELECT 1 FROM monitor_run WHERE id = ANY (%s::bigint[]) FOR NO KEY UPDATE", [list(wanted)]
            )
            self._locked |= wanted


def _json(rows: list[Any]) -> str:
    return to_json(rows).decode()

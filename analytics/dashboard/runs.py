"""Each scenario's current or latest run, those that need attention first."""

import time
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from datetime import timedelta
from statistics import median

from django.utils import timezone

from analytics.explaining.explanation import Explanation, cached_explanation, is_last_fresh, last_explanation
from analytics.history.reference import ENOUGH_RUNS, REFERENCE_RUNS
from analytics.runs.reference import HISTORY_SECONDS, comparable_runs, load_reference, stored_day_of
from monitor.documents.chips import Chip, chips_of
from monitor.documents.states import ACTIVE_RUN_STATES, BLOCKING_STATES, CHIPS, TASK_STATES
from monitor.functions.context import execution_contexts
from monitor.functions.readiness import stuck_task_ids
from monitor.lib.cache import cached
from monitor.lib.postgres import Ids, as_tuple, fetch
from monitor.lib.wording import count
from monitor.live.listener import TICK_SECONDS
from monitor.models import Run, Task
from monitor.store.link_map import read_changes
from monitor.store.read import run_rows

# The order of the list, and how the headline counts each status.
STATUSES = {
    "blocked": ("is blocked", "are blocked"),
    "failing": ("has a failed task", "have a failed task"),
    "error": ("failed", "failed"),
    "late": ("is taking longer than usual", "are taking longer than usual"),
    "stale": ("has gone silent", "have gone silent"),
    "running": ("is running", "are running"),
    "waiting": ("has yet to start", "have yet to start"),
    "cancelled": ("was cancelled", "were cancelled"),
    "finished": ("finished", "finished"),
}
LONGER_THAN_USUAL = 1.25
MOST_EXPLAINED, MOST_TASKS_EXPLAINED = 12, 2000
EXPLAINING_SECONDS, LONGEST_LAG = 0.02, 2
OLD = timedelta(days=7)
STATUS = "CASE WHEN stale_at <= now() THEN 'stale' ELSE state END"
TOTALS = f"""
SELECT {STATUS}, count(*),
    {", ".join(f"coalesce(sum((task_states -> '{it}')::integer), 0)" for it in TASK_STATES)},
    coalesce(array_agg(id) FILTER (WHERE task_states ?| %s), '{{}}')
FROM monitor_run WHERE id = ANY (%s) GROUP BY 1
"""
# The first, and all that only Python can give their status. Each says whether to compare it with its history.
FIRST = f"""
WITH runs AS (
    SELECT id, scenario_id, listed_at, state IN {ACTIVE_RUN_STATES} AS is_active, {STATUS} AS status,
        task_states ?| ARRAY['error', 'cancelled', 'held'] AS is_troubled, id = ANY (%s) AS is_late,
        date_part('epoch', now() - started_at) AS elapsed,
        coalesce(finished_at, CASE WHEN stale_at <= now() THEN heard_at ELSE now() END)
            < now() - interval '{OLD.days} days' AS is_old
    FROM monitor_run WHERE id = ANY (%s)
)
SELECT id, bool_or(is_compared) FROM (
    SELECT id, true AS is_compared FROM runs WHERE is_active AND is_troubled
    -- Whichever runs it is compared with, none of them is shorter than its scenario's shortest.
    UNION ALL SELECT id, true FROM runs LEFT JOIN analytics_storeddigest digest USING (scenario_id)
    WHERE status = 'running' AND (digest IS NULL OR elapsed > {LONGER_THAN_USUAL} * shortest_seconds)
    UNION ALL (
        SELECT id, false FROM runs
        ORDER BY is_old, NOT is_late, array_position(ARRAY{list(STATUSES)}, status), listed_at DESC LIMIT %s
    )
) found GROUP BY id
"""


@dataclass(frozen=True, slots=True)
class Totals:
    """Of all the runs in view, of which only the first are loaded."""

    runs: Counter[str]  # by state, or as stale
    chips: list[Chip]


@dataclass(slots=True)
class RunLine:
    run: Run
    status: str
    usual: float | None = None
    explanation: Explanation | None = None

    @property
    def is_long(self) -> bool:
        return self.usual is not None and (self.run.elapsed or 0) > LONGER_THAN_USUAL * self.usual + 1


def lines_of(run_ids: Ids, late: Collection[int], most: int) -> list[RunLine]:
    """At least the first `most`. `late` are those with a milestone that is late or at risk."""
    is_compared = dict(fetch(as_tuple, FIRST, Ids(late), run_ids, most))
    runs = run_rows(is_compared)
    going = [run for run in runs if run.state in ACTIVE_RUN_STATES and not run.stale]
    troubled = [run.id for run in going if run.troubled]
    blocked = {it.run_id for it in execution_contexts(troubled) if it.health_status == "blocked"}
    blocked |= {run.id for run in going if "held" in run.task_states and "running" not in run.task_states}
    # Its other tasks go on, but this one needs a person as much as in a run that is blocked.
    stuck = stuck_task_ids(set(troubled) - blocked)
    failing = (
        Task.objects.filter(id__in=stuck, state="error").values_list("run_id", flat=True) if stuck else ()
    )
    special = dict.fromkeys(failing, "failing") | dict.fromkeys(blocked, "blocked")
    lines = [RunLine(run, special.get(run.id) or ("stale" if run.stale else run.state)) for run in runs]
    for line in (it for it in lines if it.status == "running" and is_compared[it.run.id]):
        line.usual = usual_duration(line.run)
        line.status = "late" if line.is_long else "running"
    order, long_ago = list(STATUSES), timezone.now() - OLD

    def rank(line: RunLine) -> tuple[bool, bool, int, float]:
        run = line.run
        old = (run.finished_at or run.known_until) < long_ago
        return old, run.id not in late, order.index(line.status), -run.listed_at.timestamp()

    return sorted(lines, key=rank)


def add_details(lines: list[RunLine], may_lag: bool) -> None:
    """A diagnosis costs its run's size, so the first gets one, and the next as long as they are small."""
    budget, explained = MOST_TASKS_EXPLAINED, []
    read_changes(line.run.scenario for line in lines[:MOST_EXPLAINED])
    for position, line in enumerate(lines[:MOST_EXPLAINED]):
        line.usual = usual_duration(line.run)
        if not position or line.run.task_count <= budget:
            budget -= line.run.task_count
            line.explanation = _recent_explanation(line.run) if may_lag else None
            explained.append(line)
    # Where many runs change at once, their diagnoses take turns, so that they do not hold back the rest.
    until = time.monotonic() + EXPLAINING_SECONDS
    for line in sorted(explained, key=lambda it: it.explanation.made_at if it.explanation else 0):
        if not line.explanation or (
            time.monotonic() < until and not _is_unchanged(line.explanation, line.run)
        ):
            line.explanation = cached_explanation(line.run)


def _recent_explanation(run: Run) -> Explanation | None:
    """None if the run has since ended, or gained or lost a task that needs a person."""

    def status(row: Run) -> tuple[object, ...]:
        return row.state, *map(row.task_states.get, ("error", *CHIPS["manual"]))

    last = last_explanation(run)
    if last is None or status(last.stored.row) != status(run):
        return None
    return last if last.age < LONGEST_LAG or _is_unchanged(last, run) else None


def _is_unchanged(explanation: Explanation, run: Run) -> bool:
    """Only the clock has moved on, and by no more than on a quiet page."""
    return explanation.age < TICK_SECONDS - 1 and is_last_fresh(run)


def usual_duration(run: Run) -> float | None:
    def compute() -> float | None:
        durations = [it.duration for it in comparable_runs(run)[-REFERENCE_RUNS:]]
        return median(durations) if len(durations) >= ENOUGH_RUNS else None

    def of_its_kind() -> float | None:
        runs = load_reference(run, stored_day_of(run)).runs
        return median(it.duration for it in runs) if runs else None

    usual = cached(("usual duration", run.id), compute, HISTORY_SECONDS)
    if usual is None or (run.elapsed or 0) <= LONGER_THAN_USUAL * usual:
        return usual
    # That costs more, and matters only for a run that looks long, as a month end does.
    return cached(("usual duration of its kind", run.id), of_its_kind, HISTORY_SECONDS)


def headline(lines: list[RunLine], totals: Totals) -> list[tuple[str, str]]:
    """Each status with its words, as in "2 runs are running"."""
    counts = Counter(line.status for line in lines)
    unlisted = totals.runs - Counter("stale" if it.run.stale else it.run.state for it in lines)
    counts.update({status: unlisted[status] for status in STATUSES})
    return [
        (status, f"{f'{number:,}' if at else count(number, 'run')} {STATUSES[status][number > 1]}")
        for at, (status, number) in enumerate((+counts).items())
    ]


def totals_of(run_ids: Ids) -> Totals:
    runs, states, silent, troubled = Counter[str](), Counter[str](), Counter[str](), list[int]()
    for state, number, *tasks, its_troubled in fetch(as_tuple, TOTALS, list(BLOCKING_STATES), run_ids):
        runs[state], its = number, dict(zip(TASK_STATES, tasks, strict=True))
        states.update(its)
        silent.update(its if state == "stale" else {})
        troubled += its_troubled
    blocked = Task.objects.filter(Ids(troubled).of("run_id"), blocked=True).count() if troubled else 0
    states["waiting"] -= blocked
    chips = chips_of(
        [("waiting", True, blocked), *((state, False, number) for state, number in states.items())]
    )
    for chip in chips:
        if chip.name in ACTIVE_RUN_STATES and silent[chip.name]:
            chip.asides.append(f"{silent[chip.name]:,} stale")
    return Totals(runs, chips)


def with_chip(run_ids: Ids, chip: str) -> Ids:
    having = Run.objects.filter(run_ids.of("id"), task_states__has_any_keys=CHIPS[chip])
    return Ids(having.values_list("id", flat=True))

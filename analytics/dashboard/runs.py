"""Each scenario's current or latest run, those that need attention first."""

import time
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from datetime import timedelta
from statistics import median

from django.db.models import Count
from django.utils import timezone

from analytics.explaining.explanation import Explanation, cached_explanation, last_explanation
from analytics.history.reference import ENOUGH_RUNS, REFERENCE_RUNS
from analytics.runs.reference import HISTORY_SECONDS, comparable_runs, load_reference, stored_day_of
from monitor.documents.states import ACTIVE_RUN_STATES, CHIPS
from monitor.functions.context import execution_contexts
from monitor.lib.cache import cached
from monitor.lib.wording import count
from monitor.models import Run, Task
from monitor.views.chips import Chip, chips_of

# The order of the list, and how the headline counts each status.
STATUSES = {
    "blocked": ("is blocked", "are blocked"),
    "error": ("failed", "failed"),
    "late": ("is taking longer than usual", "are taking longer than usual"),
    "stale": ("has gone silent", "have gone silent"),
    "running": ("is running", "are running"),
    "waiting": ("has yet to start", "have yet to start"),
    "cancelled": ("was cancelled", "were cancelled"),
    "finished": ("finished", "finished"),
}
LONGER_THAN_USUAL = 1.25
MOST_COMPARED = 30  # runs that are going; the longest are set against their history
MOST_EXPLAINED, MOST_TASKS_EXPLAINED = 12, 2000
EXPLAINING_SECONDS, LONGEST_LAG = 0.02, 2
OLD = timedelta(days=7)


@dataclass(slots=True)
class RunLine:
    run: Run
    status: str
    usual: float | None = None
    explanation: Explanation | None = None

    @property
    def is_long(self) -> bool:
        return self.usual is not None and (self.run.elapsed or 0) > LONGER_THAN_USUAL * self.usual + 1


def lines_of(runs: list[Run], late: Collection[int]) -> list[RunLine]:
    """`late` are those with a milestone that is late or at risk."""
    going = [run for run in runs if run.state in ACTIVE_RUN_STATES and not run.stale]
    troubled = [run.id for run in going if run.troubled]
    blocked = {it.run_id for it in execution_contexts(troubled) if it.health_status == "blocked"}
    blocked |= {run.id for run in going if "held" in run.task_states and "running" not in run.task_states}
    lines = [
        RunLine(run, "blocked" if run.id in blocked else "stale" if run.stale else run.state) for run in runs
    ]
    running = sorted((line for line in lines if line.status == "running"), key=lambda it: it.run.listed_at)
    for line in running[:MOST_COMPARED]:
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
    for position, line in enumerate(lines[:MOST_EXPLAINED]):
        line.usual = usual_duration(line.run)
        if not position or line.run.task_count <= budget:
            budget -= line.run.task_count
            line.explanation = _recent_explanation(line.run) if may_lag else None
            explained.append(line)
    # Where many runs change at once, their diagnoses take turns, so that they do not hold back the rest.
    until = time.monotonic() + EXPLAINING_SECONDS
    for line in sorted(explained, key=lambda it: it.explanation.made_at if it.explanation else 0):
        if not line.explanation or time.monotonic() < until:
            line.explanation = cached_explanation(line.run)


def _recent_explanation(run: Run) -> Explanation | None:
    """None if the run has since ended, or gained or lost a task that needs a person."""

    def status(row: Run) -> tuple[object, ...]:
        return row.state, *map(row.task_states.get, ("error", *CHIPS["manual"]))

    last = last_explanation(run)
    return last if last and last.age < LONGEST_LAG and status(last.stored.row) == status(run) else None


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


def headline(lines: list[RunLine]) -> list[tuple[str, str]]:
    """Each status with its words, as in "2 runs are running"."""
    counts = Counter(line.status for line in lines)
    return [
        (status, f"{f'{number:,}' if at else count(number, 'run')} {STATUSES[status][number > 1]}")
        for at, (status, number) in enumerate(counts.items())
    ]


def chips(runs: list[Run]) -> list[Chip]:
    states: Counter[str] = Counter()
    for run in runs:
        states.update(run.task_states)
    troubled = [run.id for run in runs if run.troubled]
    blocked = Task.objects.filter(run_id__in=troubled, blocked=True).aggregate(all=Count("*"))["all"]
    states["waiting"] -= blocked
    found = chips_of(
        [("waiting", True, blocked), *((state, False, number) for state, number in states.items())]
    )
    for chip in found:
        if chip.name in ACTIVE_RUN_STATES and (
            silent := sum(it.task_states.get(chip.name, 0) for it in runs if it.stale)
        ):
            chip.asides.append(f"{silent:,} stale")
    return found


def with_chip(lines: list[RunLine], chip: str) -> list[RunLine]:
    return [line for line in lines if line.run.task_states.keys() & CHIPS[chip]] if chip else lines

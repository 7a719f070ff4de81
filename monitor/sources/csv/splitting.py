"""Finds the runs in rows that do not say which run they belong to."""

import shlex
from bisect import bisect
from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from itertools import pairwise
from statistics import median, median_low

from monitor.lib.refusals import Refusal, quote
from monitor.lib.wording import count
from monitor.sources.csv.rows import Row

SUCCEEDED = (None, "finished", "warning")
NIGHTLY = timedelta(days=1)
NEARLY = 0.75  # of the usual pause between two runs
FEWEST_JUDGED, LEAST_SHARE = 20, 0.1

Timed = list[tuple[datetime, Row]]


def split_into_runs(
    rows: list[Row], note: Callable[[str], None], earlier: Sequence[Row] = ()
) -> list[list[Row]]:
    """A task that starts again shows a new run if it had succeeded, or has paused as it does between runs.

    That run begins after the longest idle gap between the two. The first run may go on from the `earlier`
    rows of a stored one, and is empty if they are all that it has.
    """
    timed = sorted(
        ((moment, row) for row in (*earlier, *rows) if (moment := row.start or row.end)), key=_order
    )
    gaps, pause = _idle_gaps(timed), NEARLY * _usual_pause(timed)
    starts = [0]
    latest: dict[str, int] = {}
    for position, (moment, row) in enumerate(timed):
        previous = latest.get(row.task, -1)
        if previous >= starts[-1]:
            began, before = timed[previous]
            gave_up = before.state != "retrying" and moment - (before.end or began) >= pause
            if began < moment and (_succeeded(before) or gave_up):
                # Of equal gaps the last, which takes the fewest rows from a run that is known to be one.
                starts.append(max(range(position, previous, -1), key=gaps.__getitem__))
        if previous < starts[-1] or not _succeeded(timed[previous][1]):
            latest[row.task] = position
    runs = [
        [row for _, row in timed[start:end]] for start, end in zip(starts, [*starts[1:], None], strict=True)
    ]
    _add_untimed(rows, runs, note)
    return [[row for row in its_rows if row.line > 0] for its_rows in runs] if earlier else runs


def check_is_one_pipeline(runs: list[list[Row]], header: str) -> None:
    """A scheduler's whole log falls into scraps, each with another few of its many jobs."""
    sizes, tasks = [], defaultdict(list)
    for number, rows in enumerate(runs):
        sizes.append(len(names := {row.task for row in rows}))
        for name in names:
            tasks[name].append(number)
    if min(len(runs), len(tasks)) < FEWEST_JUDGED:
        return
    come_and_go = sum(1 < len(its) <= (its[-1] - its[0]) / 2 for its in tasks.values())
    if median(sizes) < LEAST_SHARE * len(tasks) or (2 * come_and_go > len(tasks) and _never_rests(runs)):
        raise Refusal(
            f"its {count(len(tasks), 'job')} do not seem to be one pipeline: they would make"
            f" {len(runs):,} runs of about {count(round(median(sizes)), 'task')}. To follow each job as a"
            f" scenario of its own, pass --column scenario={shlex.quote(header)}."
            " If they are one pipeline, name it with --scenario"
        )


def _never_rests(runs: list[list[Row]]) -> bool:
    """A pipeline whose tasks run only when they are out of date still has nights."""
    moments = ([it for row in rows for it in (row.start, row.end) if it] for rows in runs)
    spans = [(min(its), max(its)) for its in moments if its]
    rest = median_low(later[0] - earlier[1] for earlier, later in pairwise(spans))
    return rest < median_low(end - start for start, end in spans)


def _succeeded(row: Row) -> bool:
    return row.state in SUCCEEDED and row.end is not None


def _order(timed: tuple[datetime, Row]) -> tuple[datetime, str]:
    return timed[0], timed[1].task


def _idle_gaps(timed: Timed) -> list[timedelta]:
    """For each row, how long nothing had run when it started; negative if something was running."""
    gaps = []
    busy_until = None
    for moment, row in timed:
        gaps.append(moment - (busy_until or moment))
        busy_until = max(busy_until or moment, row.end or moment)
    return gaps


def _usual_pause(timed: Timed) -> timedelta:
    """From a success to the task's next start. Failures make others miss runs, so the least task's counts."""
    pauses, ends = defaultdict(list), dict[str, datetime]()
    for moment, row in timed:
        if (end := ends.pop(row.task, None)) and end < moment:
            pauses[row.task].append(moment - end)
        if row.end and _succeeded(row):
            ends[row.task] = row.end
    return min([*map(median_low, pauses.values()), NIGHTLY])


def _add_untimed(rows: list[Row], runs: list[list[Row]], note: Callable[[str], None]) -> None:
    """Such a row joins the run of the row above it or, if that has its task already, of the row below."""
    run_of = {row.line: number for number, its_rows in enumerate(runs) for row in its_rows}
    lines = sorted(it for it in run_of if it > 0)
    last_rows = [{row.task: row for row in its_rows} for its_rows in runs]
    searched: dict[tuple[str, range], int] = {}
    for row in (it for it in rows if it.line not in run_of):
        at = bisect(lines, row.line)
        beside = [run_of[line] for line in lines[max(at - 1, 0) : at + 1]] or [0]
        # A sort by time puts all such rows at one end, and a sort by task has other runs between the two.
        far = beside[1] if len(beside) > 1 else 0 if beside[0] else len(runs) - 1
        reach = range(beside[0], far + 1) if far >= beside[0] else range(beside[0], far - 1, -1)
        skipped = searched.get((row.task, reach), 0)
        number = next((it for it in reach[skipped:] if row.task not in last_rows[it]), None)
        searched[row.task, reach] = len(reach) if number is None else reach.index(number)
        if number is None and not _succeeded(last_rows[beside[0]][row.task]):
            number = beside[0]
        if number is not None:
            runs[number].append(row)
            last_rows[number].setdefault(row.task, row)
        elif row.state in (None, "waiting", "held", "skipped"):
            note(f"line {row.line} is of a run that has not started, and is left out")
        else:
            raise Refusal(
                f"line {row.line}: it has no times, and {quote(row.task)} succeeded in the runs beside it;"
                " add a `run` or `date` column"
            )

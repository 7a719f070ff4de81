"""How soon a step that is planted in a real history is found, and how often one is found that is not there.

Usage: python -m bench.trends CSV...

Each day's verdict is made from the 60 days before it, as Stats would have shown it then.
"""

import sys
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path
from random import Random
from statistics import fmean, median

import numpy as np

from analytics.compare.verdict import verdict_of
from analytics.history.reference import REFERENCE_RUNS
from analytics.history.task_trends import slower_tasks
from analytics.history.trend import trend
from analytics.stats.window import DEFAULT_DAYS
from bench.harness import empty_tables, import_bytes, verdict
from monitor.analysis.summary import PastRun, Records, aligned, column_medians
from monitor.models import Run
from monitor.store.history import past_runs, timings_of
from tasker_site.database import database

SIZES = (0.05, 0.1, 0.3)
PLACES, SHUFFLES, PATIENCE = 20, 5, 30  # the last in runs
NEAR = timedelta(days=3.5)  # to the planted date

History = list[tuple[PastRun, Records]]


def window(history: History, last: int) -> History:
    since = history[last][0].started_at - timedelta(days=DEFAULT_DAYS)
    return history[bisect_right(history, since, key=lambda it: it[0].started_at) : last + 1]


def steps(history: History) -> list[tuple[PastRun, float]]:
    runs = [run for run, _ in history]
    found = trend(runs, [it.duration for it in runs])
    return [(runs[it.position], it.change) for it in found.steps] if found else []


def named(history: History) -> list[tuple[PastRun, int]]:
    ids = history[-1][1]["task"]
    found, _ = slower_tasks([run for run, _ in history], aligned([it for _, it in history], ids))
    return [(it.since, ids[it.column]) for it in found if it.is_a_step]


def planted(history: History, first: int, size: float) -> tuple[History, int]:
    """From that run on, its longest task takes so much longer that the run does by `size`."""
    before = history[max(first - 10, 0) : first]
    ids = before[-1][1]["task"]
    task = ids[np.nan_to_num(column_medians(aligned([it for _, it in before], ids)["work"])).argmax()]
    more, changed = size * median(run.duration for run, _ in before), history[:first]
    for run, timings in history[first : first + PATIENCE]:
        timings = timings.copy()
        timings["work"][timings["task"] == task] += more
        changed.append((run._replace(duration=run.duration + more), timings))
    return changed, task


def delay(history: History, first: int, size: float) -> tuple[int | None, int | None]:
    """After how many runs it is a step of the run, and one of the run or of that task."""
    (changed, task), date = planted(history, first, size), history[first][0].started_at
    of_either = None
    for last in range(first + 3, len(changed)):
        seen = window(changed, last)
        if any(change > 0 and abs(run.started_at - date) <= NEAR for run, change in steps(seen)):
            return last + 1 - first, of_either or last + 1 - first
        if not of_either and any(
            it == task and abs(run.started_at - date) <= NEAR for run, it in named(seen)
        ):
            of_either = last + 1 - first
    return None, of_either


def shuffled(history: History, seed: int) -> History:
    others = Random(seed).sample(history, len(history))
    return [
        (run._replace(duration=other.duration), timings)
        for (run, _), (other, timings) in zip(history, others, strict=True)
    ]


def false_ones(history: History) -> Iterator[tuple[int, int]]:
    """Of the run and of tasks, in each shuffled copy. All that are said to be of one week count once."""
    for seed in range(SHUFFLES):
        copy, of_runs, of_tasks = shuffled(history, seed), list[datetime](), list[datetime]()
        for last in range(len(copy)):
            seen = window(copy, last)
            for dates, found in (of_runs, steps(seen)), (of_tasks, named(seen)):
                for run, _ in found:
                    dates += [run.started_at] * all(abs(run.started_at - it) > NEAR for it in dates)
        yield len(of_runs), len(of_tasks)


def report(name: str, history: History) -> None:
    places = np.linspace(PATIENCE, len(history) - PATIENCE, PLACES).astype(int).tolist()
    for size in SIZES:
        of_run, of_either = (
            [it for it in its if it] for its in zip(*(delay(history, at, size) for at in places), strict=True)
        )
        soon = f", after {median(of_either):g} runs" if of_either else ""
        found = f"{len(of_either)} of {PLACES} found{soon}"
        print(f"{name}, +{size:.0%}: {found}; {len(of_run)} as a step of the run", flush=True)
    of_runs, of_tasks = map(sum, zip(*false_ones(history), strict=True))
    rate = 200 * (of_runs + of_tasks) / (runs := SHUFFLES * len(history))
    print(
        f"{name}, shuffled, {runs:,} runs: {of_runs} false steps of the run and {of_tasks} of a task,",
        end=" ",
    )
    print(f"{rate:.2f} in 200 runs {verdict(rate, 1)}")


def report_the_gate(name: str, history: History) -> None:
    """`compare --fail-over 20%` on each run as it was, and made half as long again."""
    lengths, failed = [run.duration for run, _ in history], Counter[object]()
    for at in (judged := range(REFERENCE_RUNS, len(lengths))):
        before = lengths[at - REFERENCE_RUNS : at]
        usual = fmean(sorted(before)[REFERENCE_RUNS // 2 - 3 :][:5])
        failed["plain"] += lengths[at] > 1.2 * usual
        for factor in 1, 1.5:
            failed[factor] += verdict_of(factor * lengths[at], usual, before, 0.2 * usual).outcome == "failed"
    plain, same, slower = (f"{failed[it] / len(judged):.0%}" for it in ("plain", 1, 1.5))
    print(f"{name}: the gate fails {same} of its runs ({plain} without the noise), and {slower} at 1.5×")


if __name__ == "__main__":
    with database():
        for path in map(Path, sys.argv[1:]):
            empty_tables()
            import_bytes(path.name, path.read_bytes())
            runs = past_runs(Run.objects.filter(state="finished"))
            history = list(zip(runs, timings_of([it.id for it in runs]), strict=True))
            report_the_gate(path.stem, history)
            report(path.stem, history)

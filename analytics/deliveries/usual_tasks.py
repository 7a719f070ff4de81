"""The tasks that a scenario's runs usually have."""

from functools import reduce
from itertools import groupby

import numpy as np

from monitor.models import Run
from monitor.models.runs import NEWEST_FIRST
from monitor.store.history import timings_of

RECENT_RUNS, USUAL_OF_RUNS = 20, 10


def usual_size(runs: list[Run]) -> int:
    """In tasks. Neither a few runs of chosen tasks nor one month end sets it."""
    return sorted(it.task_count for it in runs)[3 * len(runs) // 4] if runs else 0


def usual_tasks(run: Run) -> tuple[int | None, set[int]]:
    """The latest whole run before this one, and the named tasks that all such runs had of late."""
    finished = Run.objects.filter(scenario_id=run.scenario_id, state="finished", listed_at__lt=run.listed_at)
    earlier = list(finished.exclude(duration=None).only("task_count").order_by(*NEWEST_FIRST)[:RECENT_RUNS])
    size = usual_size(earlier)
    whole = [it.id for it in earlier if 2 * it.task_count > size][:USUAL_OF_RUNS]
    if not whole:
        return None, set()
    return whole[0], tasks_in_all(whole)


def tasks_in_all(run_ids: list[int]) -> set[int]:
    """The named tasks that each of these ended runs has."""
    return set(reduce(np.intersect1d, [it["task"] for it in timings_of(run_ids)]).tolist())


def lacks_usual_tasks(run: Run) -> bool:
    usual = usual_tasks(run)[1]
    return bool(usual) and run.tasks.filter(named_task_id__in=usual).count() < len(usual)


def is_small(run: Run, earlier: list[Run]) -> bool:
    """It lacks most of the usual tasks. Two more days of its size mean that the pipeline has shrunk."""
    if 2 * run.task_count > usual_size(earlier):
        return False
    later = Run.objects.filter(scenario_id=run.scenario_id, listed_at__gt=run.listed_at).order_by("listed_at")
    alike = set()
    for neighbours in earlier, later.only("date", "task_count")[:RECENT_RUNS]:
        for date, its in groupby(neighbours, lambda it: it.date):
            if any(it.task_count >= 2 * run.task_count for it in its):
                break
            alike.add(date)
    return len(alike - {run.date}) < 2

"""Judges a run for a pull request, against its own scenario's history or another's."""

from contextlib import suppress
from copy import copy
from math import inf
from statistics import median

import numpy as np
from django.utils import timezone

from analytics.compare.comparing import Comparison, compare_durations
from analytics.compare.shared_tasks import SharedTasks, shared_tasks
from analytics.compare.verdict import Verdict, verdict_of
from analytics.history.kinds import Day
from analytics.runs.reference import Reference, nearest_reference
from analytics.whatif.parsing import seconds_of
from monitor.lib.refusals import Refusal, quote
from monitor.models import Run, Scenario, Task
from monitor.store.history import timings_of
from monitor.store.lookup import find_scenario

MOST_LEFT_OUT = 0.1  # of the work, or of that on the critical path


def gate(
    row: Run, allowance: str | None, reference_name: str | None
) -> tuple[Comparison | SharedTasks, Verdict | None]:
    if allowance is not None and row.state != "finished":
        raise Refusal(f"{row} has not finished (its state is {row.state}), so its time cannot be judged")
    scenario = _scenario(reference_name) if reference_name else row.scenario
    tasks = list(row.tasks.select_related("named_task").defer("parents", "children"))
    day, reference = _reference_in(scenario, row, tasks)
    if not reference.runs:
        raise Refusal(f"{scenario} has no earlier finished run with any of this run's tasks")
    whole = compare_durations(row, reference)
    verdict = _judged(whole.seconds, whole.other_seconds, [it.duration for it in reference.runs], allowance)
    if (verdict and verdict.outcome == "failed") or not _is_partial(day, reference):
        return whole, verdict
    shared = shared_tasks(tasks, reference)
    if not shared.tasks:
        raise Refusal(f"no task that ran in {row} has succeeded in an earlier run of {scenario}")
    seconds, usual = sum(it.work for it in shared.tasks), sum(it.other or 0 for it in shared.tasks)
    return shared, _judged(seconds, usual, shared.totals, allowance, shared.subject)


def _is_partial(day: Day, reference: Reference) -> bool:
    """It left out work of its reference, so that a short duration proves nothing."""
    ran, shares = day.ids[day.works], []
    for timings in timings_of([it.id for it in reference.runs]):
        work, is_left_out = np.nan_to_num(timings["work"]), ~np.isin(timings["task"], ran)
        on_path = work * timings["critical"]
        shares.append(max(float(it[is_left_out].sum() / (it.sum() or 1)) for it in (work, on_path)))
    return median(shares) > MOST_LEFT_OUT


def _judged(
    seconds: float, usual: float, others: list[float], allowance: str | None, subject: str = "It"
) -> Verdict | None:
    return (
        None if allowance is None else verdict_of(seconds, usual, others, _allowed(allowance, usual), subject)
    )


def _scenario(name: str) -> Scenario:
    if scenario := find_scenario(name):
        return scenario
    raise Refusal(f"there is no scenario {quote(name)}; write it as NAME or NAMESPACE:NAME")


def _reference_in(scenario: Scenario, row: Run, tasks: list[Task]) -> tuple[Day, Reference]:
    """In another scenario, that which the run would have as its next one."""
    known, stand_in = dict(scenario.named_tasks.values_list("name", "id")), copy(row)
    if scenario != row.scenario:
        stand_in.scenario, stand_in.listed_at = scenario, timezone.now()
    ids = [known.get(it.named_task.name, -place) for place, it in enumerate(tasks, 1)]
    day = Day.of(ids, [it.state for it in tasks])
    return day, nearest_reference(stand_in, day)


def _allowed(text: str, usual: float) -> float:
    with suppress(ValueError):
        seconds = float(text[:-1]) / 100 * usual if text.endswith("%") else seconds_of(text)
        if 0 <= seconds < inf and not text.replace(".", "").isdecimal():
            return seconds
    raise Refusal(f"--fail-over should be a share such as 20%, or a duration such as 5m, not {quote(text)}")

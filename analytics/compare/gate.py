"""Judges a run for a pull request, against its own scenario's history or another's."""

from contextlib import suppress
from copy import copy
from math import inf
from statistics import median

from django.utils import timezone

from analytics.compare.comparing import Comparison, compare_durations
from analytics.compare.shared_tasks import SharedTasks, shared_tasks
from analytics.compare.verdict import Verdict, verdict_of
from analytics.history.kinds import ALIKE, Day
from analytics.runs.reference import Reference, nearest_reference
from analytics.whatif.parsing import seconds_of
from monitor.lib.refusals import Refusal, quote
from monitor.models import Run, Scenario, Task
from monitor.store.history import timings_of
from monitor.store.lookup import find_scenario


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
    it: Comparison | SharedTasks
    if median(day.distances(timings_of([run.id for run in reference.runs]))) > ALIKE:
        it = shared_tasks(tasks, reference)
        if not it.tasks:
            raise Refusal(f"no task that ran in {row} has succeeded in an earlier run of {scenario}")
        seconds, usual = sum(one.work for one in it.tasks), sum(one.other or 0 for one in it.tasks)
        durations, subject = it.totals, it.subject
    else:
        it = compare_durations(row, reference)
        seconds, usual, durations, subject = (
            it.seconds,
            it.other_seconds,
            [one.duration for one in reference.runs],
            "It",
        )
    return it, None if allowance is None else verdict_of(
        seconds, usual, durations, _allowed(allowance, usual), subject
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

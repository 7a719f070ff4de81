"""Judges a run for a pull request, against its own scenario's history or another's."""

from contextlib import suppress
from copy import copy
from math import inf

from django.utils import timezone

from analytics.compare.comparing import Comparison, compare_durations
from analytics.compare.verdict import Verdict, verdict_of
from analytics.history.kinds import Day
from analytics.runs.reference import Reference, load_reference, stored_day_of
from analytics.whatif.parsing import seconds_of
from monitor.lib.refusals import Refusal, quote
from monitor.models import Run, Scenario
from monitor.store.lookup import find_scenario


def gate(row: Run, allowance: str | None, reference_name: str | None) -> tuple[Comparison, Verdict | None]:
    if allowance is not None and row.state != "finished":
        raise Refusal(f"{row} has not finished (its state is {row.state}), so its time cannot be judged")
    reference = _reference_in(_scenario(reference_name), row) if reference_name else None
    reference = reference or load_reference(row, stored_day_of(row))
    it = compare_durations(row, reference)
    if allowance is None:
        return it, None
    durations = [run.duration for run in reference.runs]
    return it, verdict_of(it.seconds, it.other_seconds, durations, _allowed(allowance, it.other_seconds))


def _scenario(name: str) -> Scenario:
    if scenario := find_scenario(name):
        return scenario
    raise Refusal(f"there is no scenario {quote(name)}; write it as NAME or NAMESPACE:NAME")


def _reference_in(scenario: Scenario, row: Run) -> Reference:
    """That which the run would have as the next one of that scenario."""
    tasks = list(row.tasks.values_list("named_task__name", "state"))
    known, stand_in = dict(scenario.named_tasks.values_list("name", "id")), copy(row)
    stand_in.scenario, stand_in.listed_at = scenario, timezone.now()
    ids = [known.get(name, -place) for place, (name, _) in enumerate(tasks, 1)]
    reference = load_reference(stand_in, Day.of(ids, [state for _, state in tasks]))
    if not reference.runs:
        raise Refusal(f"{scenario} has no finished run with most of this run's tasks")
    return reference


def _allowed(text: str, usual: float) -> float:
    with suppress(ValueError):
        seconds = float(text[:-1]) / 100 * usual if text.endswith("%") else seconds_of(text)
        if 0 <= seconds < inf and not text.replace(".", "").isdecimal():
            return seconds
    raise Refusal(f"--fail-over should be a share such as 20%, or a duration such as 5m, not {quote(text)}")

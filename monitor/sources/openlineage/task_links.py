"""What the events of an Airflow task say of other runs, and of its having been cleared."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

from monitor.documents.schema import AttemptDocument, Reference
from monitor.documents.states import FAILURES
from monitor.sources.airflow.references import distinct, sensed
from monitor.sources.openlineage.facts import Fact


def links_of_task(facts: list[Fact], state: str) -> dict[str, Any]:
    """The latest try's facts come last. A sensor names its dates only as it ends."""
    fields: dict[str, Any] = {}
    if waits := [it.senses for it in facts if it.senses]:
        same = [it for it in waits if (it.dag, it.tasks) == (waits[-1].dag, waits[-1].tasks)]
        dates = next((it.dates for it in reversed(same) if it.dates), ())
        fields = {"waits_for": sensed(waits[-1].dag, waits[-1].tasks, dates=dates), "sensor": True}
    # One that failed or skipped itself may have found the run there already.
    started: list[Reference] = [
        {"scenario": it.triggers[0], "key": it.triggers[1]}
        for it in facts
        if it.triggers
        and it.type == "COMPLETE"
        and not (state == "skipped" and it.number == facts[-1].number)
    ]
    return fields | {"triggers": distinct(started)} if started else fields


def cleared_after(facts: list[Fact], attempts: Mapping[int, AttemptDocument]) -> list[str]:
    """The failed tries that only a clear got past: no retry was left, or the run had ended."""
    of_try = {it.number: it for it in facts if it.number in attempts}
    numbers, found = sorted(of_try), []
    first = min(numbers, default=0)  # since the last clear, which gives it all of its retries again
    for number, following in pairwise(numbers):
        fact, has_failed = of_try[number], attempts[number].get("outcome") in FAILURES
        run_had_ended = following == number + 1 and of_try[following].pass_start != fact.pass_start
        if not has_failed or run_had_ended or number - first >= fact.retries:
            found += [str(number)] if has_failed else []
            first = following
    return found

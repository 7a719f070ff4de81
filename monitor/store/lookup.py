"""Finds the run or task that a person means."""

from monitor.analysis.snapshot import Snapshot
from monitor.lib.refusals import Refusal, quote
from monitor.models import Run, Scenario
from monitor.models.runs import NEWEST_FIRST

MOST_SUGGESTIONS = 5


def find_run(reference: str) -> Run:
    """A run's id, `SCENARIO/KEY`, or `SCENARIO` for its latest run."""
    if reference.isdecimal() and (run := Run.objects.filter(id=int(reference)).first()):
        return run
    # Names and keys may hold slashes themselves, so each slash is tried as the divider.
    readings = [(reference[:at], reference[at + 1 :]) for at, sign in enumerate(reference) if sign == "/"]
    problem = f"there is no run or scenario {quote(reference)}; `tasker runs` lists them"
    for name, key in [(reference, ""), *readings]:
        if scenario := find_scenario(name):
            runs = scenario.runs.filter(key=key) if key else scenario.runs.order_by(*NEWEST_FIRST)
            if run := runs.first():
                return run
            problem = f"the scenario {quote(name)} has no run" + (f" {quote(key)}" if key else "")
    raise Refusal(problem)


def find_other(row: Run, reference: str | None) -> Run | None:
    """As `find_run`, but a key of the same scenario will do too. An id goes before a key."""
    if not reference:
        return None
    if "\x00" in reference:
        raise Refusal("a run's name cannot hold a NUL character")
    by_id = reference.isdecimal() and len(reference) < 19 and Run.objects.filter(id=int(reference)).first()
    return by_id or row.scenario.runs.filter(key=reference).first() or find_run(reference)


def find_scenario(reference: str) -> Scenario | None:
    for at in (at for at, sign in enumerate(reference) if sign == ":"):
        if scenario := Scenario.objects.filter(namespace=reference[:at], name=reference[at + 1 :]).first():
            return scenario
    named = Scenario.objects.filter(name=reference).order_by("namespace")
    scenarios = [it for it in named if not it.is_example] or list(named)
    if len(scenarios) > 1:
        choices = " or ".join(f"{scenario.namespace}:{scenario.name}" for scenario in scenarios)
        raise Refusal(f"several namespaces have a scenario {quote(reference)}; write {choices}")
    return scenarios[0] if scenarios else None


def get_scenario(reference: str) -> Scenario:
    if scenario := find_scenario(reference):
        return scenario
    raise Refusal(f"there is no scenario {quote(reference)}")


def find_task(run: Snapshot, reference: str) -> str:
    """The full name of the task with that name or short name."""
    if reference in run.tasks:
        return reference
    names = sorted(name for name, task in run.tasks.items() if task.title.label == reference)
    if len(names) == 1:
        return names[0]
    if names:
        raise Refusal(f"{quote(reference)} could be {' or '.join(names[:MOST_SUGGESTIONS])}")
    similar = sorted(
        {t.title.label for t in run.tasks.values() if reference.lower() in t.name.lower()}, key=len
    )
    hint = f"; did you mean {', '.join(similar[:MOST_SUGGESTIONS])}?" if similar else ""
    raise Refusal(f"this run has no task {quote(reference)}{hint}")

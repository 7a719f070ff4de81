"""What a task that has not run is waiting for, as far as the graph shows it."""

from dataclasses import dataclass

from monitor.analysis.snapshot import Snapshot, Task
from monitor.documents.states import BLOCKING_STATES, COMPLETED, SUCCESSES


@dataclass(frozen=True, slots=True)
class Blockage:
    open_parents: list[Task]
    blockers: list[Task]  # ancestors that need a person: failed for good, cancelled or held


@dataclass(frozen=True, slots=True)
class Obstruction:
    """What the dispatcher says that these ready tasks are waiting for now."""

    tasks: list[str]
    subject: str
    outside: bool = False  # it lies in another run, or in none
    needs_a_person: bool = False


def is_stuck(run: Snapshot, task: Task) -> bool:
    """In a run that has ended, a try that was left is of no use."""
    return task.name in run.stuck or (task.state == "error" and not run.active)


def blocked_tasks(run: Snapshot) -> set[str]:
    """The waiting tasks below one that is stuck."""
    dead_ends: set[str] = set()
    blocked = set()
    for task in run.tasks.values():
        if is_stuck(run, task):
            dead_ends.add(task.name)
        elif (
            task.state in ("waiting", "held")
            and minds_failures(task)
            and not dead_ends.isdisjoint(task.parents)
        ):
            dead_ends.add(task.name)
            if task.state == "waiting":
                blocked.add(task.name)
    return blocked


def shown_state(task: Task, blocked: set[str]) -> str:
    return "blocked" if task.name in blocked else task.state


def undelivered(run: Snapshot) -> set[str]:
    """The tasks that failed or were cancelled, and those that were skipped because of that."""
    found: set[str] = set()
    for name, task in run.tasks.items():
        if task.state in BLOCKING_STATES or (task.state == "skipped" and not found.isdisjoint(task.parents)):
            found.add(name)
    return found


def tolerated(run: Snapshot) -> set[str]:
    """The failures that the source goes on without, and the tasks that they keep from running."""
    lost = {
        name for name in undelivered(run) if is_stuck(run, task := run.tasks[name]) or task.state == "skipped"
    }
    if not lost:
        return lost
    lost |= blocked_tasks(run)
    children: dict[str, list[Task]] = {name: [] for name in lost}
    found: set[str] = set()
    for name, task in reversed(run.tasks.items()):
        if task.details.get("teardown"):
            found |= {name} & lost
            continue
        if children.get(name) and all(it.name in found or _goes_on(run, it) for it in children[name]):
            found.add(name)
        for parent in lost.intersection(task.parents):
            children[parent].append(task)
    return found


def minds_failures(task: Task) -> bool:
    goes_on = task.details.get("runs_after_failure") or task.details.get("teardown")
    return not goes_on or task.details.get("source_state") == "upstream_failed"


def _goes_on(run: Snapshot, child: Task) -> bool:
    """In a run that has failed, a child that ran all the same may only have cleaned up."""
    return not minds_failures(child) or (
        child.state in ("running", *SUCCESSES) and run.details["state"] != "error"
    )


def blockage_of(run: Snapshot, task: Task) -> Blockage:
    blockers = []
    pending, seen = [task], {task.name}
    while pending:
        for name in waiting.parents if minds_failures(waiting := pending.pop()) else ():
            if name not in seen:
                seen.add(name)
                parent = run.tasks[name]
                if parent.state == "held" or is_stuck(run, parent):
                    blockers.append(parent)
                elif parent.state == "waiting":
                    pending.append(parent)
    open_parents = [
        run.tasks[name] for name in sorted(task.parents) if run.tasks[name].state not in COMPLETED
    ]
    return Blockage(open_parents, sorted(blockers, key=lambda blocker: blocker.name))

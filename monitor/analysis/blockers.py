"""What a task that has not run is waiting for, as far as the graph shows it."""

from dataclasses import dataclass

from monitor.analysis.snapshot import Snapshot, Task
from monitor.documents.states import COMPLETED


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
        elif task.state in ("waiting", "held") and not dead_ends.isdisjoint(task.parents):
            dead_ends.add(task.name)
            if task.state == "waiting":
                blocked.add(task.name)
    return blocked


def blockage_of(run: Snapshot, task: Task) -> Blockage:
    blockers = []
    pending, seen = [task], {task.name}
    while pending:
        for name in pending.pop().parents:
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

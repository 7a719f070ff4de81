"""What the follower remembers of a flow run between polls."""

from dataclasses import dataclass, field
from datetime import UTC, datetime

from monitor.sources.prefect.account import Children
from monitor.sources.prefect.limits import Limits
from monitor.sources.prefect.naming import function_of
from monitor.sources.prefect.replies import State, TaskRun
from monitor.sources.prefect.tasks import Tasks
from monitor.sources.prefect.tries import Json


@dataclass
class Known:
    limits: Limits
    tasks: dict[str, TaskRun] = field(default_factory=dict)
    tries: dict[str, list[Json]] = field(default_factory=dict)
    children: dict[str, Children] = field(default_factory=dict)
    functions: set[str] = field(default_factory=set)  # after which its tasks may be named
    running: set[str] = field(default_factory=set)
    last_call_at: datetime = datetime(1970, 1, 1, tzinfo=UTC)
    worked_out: Tasks | None = None
    states: list[State] = field(default_factory=list)
    ended_at: datetime | None = None
    note: str | None = None

    def add(self, task: TaskRun, tries: list[Json]) -> None:
        self.tasks[task.id], self.tries[task.id] = task, tries
        self.functions.add(function_of(task))
        self.last_call_at = max(self.last_call_at, task.due_at)
        self.running.discard(task.id)
        if task.state_type == "RUNNING" and not task.child_id:
            self.running.add(task.id)

    def stand_ins_for(self, keys: set[str]) -> set[str]:
        return {task for task, its in self.children.items() if any(it.id in keys for it, _ in its)}

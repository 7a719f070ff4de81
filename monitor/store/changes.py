"""Collects the rows that differ from the stored ones, and writes them together."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field

from monitor.models import Attempt, Run, RunSummary, Task
from monitor.store import bulk
from monitor.store.links import write_links
from monitor.store.rows import AttemptRow, LinkRow, Rows, RunRow, SummaryRow, TaskRow


@dataclass
class RowChanges:
    new_runs: list[RunRow] = field(default_factory=list)
    new_tasks: list[TaskRow] = field(default_factory=list)
    new_attempts: list[AttemptRow] = field(default_factory=list)
    runs: list[RunRow] = field(default_factory=list)
    tasks: list[TaskRow] = field(default_factory=list)
    attempts: list[AttemptRow] = field(default_factory=list)
    summaries: list[Callable[[], SummaryRow]] = field(default_factory=list)
    gone_tasks: list[tuple[int, ...]] = field(default_factory=list)
    gone_attempts: list[tuple[int, ...]] = field(default_factory=list)
    outdated_summaries: list[int] = field(default_factory=list)
    links: dict[int, list[LinkRow]] = field(default_factory=dict)  # of the runs whose links have changed

    def add(self, before: Rows | None, after: Rows) -> None:
        if after.summary:
            self.summaries.append(after.summary)
        if after.links != (before.links if before else []):
            self.links[after.run.id] = after.links
        if before is None:
            self.new_runs.append(after.run)
            self.new_tasks += after.tasks
            self.new_attempts += after.attempts
            return
        if before.summary:
            self.outdated_summaries.append(after.run.id)
        self.runs.append(after.run)
        tasks = {task.id: task for task in before.tasks}
        self.new_tasks += [task for task in after.tasks if task.id not in tasks]
        self.tasks += [task for task in after.tasks if tasks.get(task.id, task) != task]
        attempts = {attempt[:2]: attempt for attempt in before.attempts}
        self.new_attempts += [attempt for attempt in after.attempts if attempt[:2] not in attempts]
        self.attempts += [
            attempt for attempt in after.attempts if attempts.get(attempt[:2], attempt) != attempt
        ]
        self.gone_tasks += [(task_id,) for task_id in tasks.keys() - {task.id for task in after.tasks}]
        self.gone_attempts += attempts.keys() - {attempt[:2] for attempt in after.attempts}

    def write(self) -> None:
        bulk.delete(Attempt, self.gone_attempts, matching=("task_id", "number"))
        bulk.delete(Task, self.gone_tasks)
        bulk.insert(Run, self.new_runs)
        bulk.insert(Task, self.new_tasks)
        bulk.insert(Attempt, self.new_attempts)
        if self.outdated_summaries:
            RunSummary.objects.filter(run_id__in=self.outdated_summaries).delete()
        with bulk.checking_keys() if len(self.new_tasks) >= bulk.SHARP_GROWTH else nullcontext():
            summaries = [summary() for summary in self.summaries]
        bulk.insert(RunSummary, summaries)
        bulk.update(Run, self.runs)
        bulk.update(Task, self.tasks)
        bulk.update(Attempt, self.attempts, matching=("task_id", "number"))
        write_links(self.links)

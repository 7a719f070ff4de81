"""One version of a scenario, worked out for making its runs and dispatching them."""

from collections import defaultdict
from functools import cached_property
from pathlib import Path

import numpy as np

from monitor.admission import levers
from monitor.analysis.summary import aligned, typical_work
from monitor.dispatch.files.schema import ScenarioFile, Task
from monitor.documents.levels import levels
from monitor.documents.schema import TaskDocument
from monitor.models import Definition, NamedTask, Run
from monitor.store.history import past_runs, timings_of

TYPICAL_OF_RUNS = 20


class Plan:
    def __init__(self, scenario_id: int, version: int) -> None:
        definition = Definition.objects.get(scenario_id=scenario_id, version=version)
        self.scenario_id, self.version, self.folder = scenario_id, version, str(Path(definition.path).parent)
        self.file = ScenarioFile(**definition.content)
        self.tasks = {task.name: task for task in self.file.tasks}
        self.position = {name: at for at, name in enumerate(self.tasks)}
        self.waits_for = {task.name: task.waits_for for task in self.file.tasks if task.waits_for}
        parents = self.file.parents()
        self.parents = {name: parents[name] for name in levels(parents)}  # parents first
        self._partners = levers.partners(
            {"name": it.name, "exclusive": it.exclusive} for it in self.file.tasks
        )
        self._priorities: dict[str, int] | None = None

    @cached_property
    def named_ids(self) -> dict[str, int]:
        return dict(
            NamedTask.objects.filter(scenario_id=self.scenario_id, name__in=self.tasks).values_list(
                "name", "id"
            )
        )

    @cached_property
    def unusual_levers(self) -> dict[str, tuple[int, float]]:
        return {
            it.name: (it.priority, it.weight) for it in self.file.tasks if (it.priority, it.weight) != (0, 1)
        }

    @cached_property
    def children(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for name, parents in self.parents.items():
            for parent in parents:
                found[parent].append(name)
        return found

    @cached_property
    def chains(self) -> dict[str, float]:
        """With no history they are all 0, which leaves the order to the file."""
        runs = past_runs(Run.objects.filter(scenario_id=self.scenario_id, state="finished"), TYPICAL_OF_RUNS)
        table = aligned(
            timings_of([run.id for run in runs]), np.array([self.named_ids[it] for it in self.parents])
        )
        return levers.remaining_chains(
            dict(zip(self.parents, typical_work(table), strict=True)), self.parents
        )

    def forget_history(self) -> None:
        vars(self).pop("chains", None)

    def priorities(self, changed: dict[str, int]) -> dict[str, int]:
        """Inherited, with those that an operator has changed in one run."""
        if self._priorities and not changed:
            return self._priorities
        own = {name: changed.get(name, self.tasks[name].priority) for name in self.parents}
        found = levers.inherited_priorities(own, {name: task.after for name, task in self.tasks.items()})
        self._priorities = self._priorities if changed else found
        return found

    def descendants(self, name: str) -> set[str]:
        found, pending = set[str](), [name]
        while pending:
            new = set(self.children.get(pending.pop(), ())) - found
            found |= new
            pending += new
        return found

    def document(self, task: Task) -> TaskDocument:
        document: TaskDocument = {
            "name": task.name,
            "after": self.parents[task.name],
            "weight": task.weight,
            "priority": task.priority,
            "retry_limit": task.retry_limit,
            "retryable": task.retryable,
            "group": task.group or "",
            "connection": task.connection or "",
        }
        if len(document["after"]) > len(set(task.after)):
            document["own_after"] = task.after
        if task.backoff_seconds is not None:
            document["backoff_seconds"] = task.backoff_seconds
        if task.timeout_seconds:
            document["timeout_seconds"] = task.timeout_seconds
        if task.name in self._partners:
            document["exclusive"] = sorted(self._partners[task.name])
        if task.multiday != "independent":
            document["multiday"] = task.multiday
        return document

"""The outline of a run of jobs under one parent."""

from collections import Counter
from typing import Any

from monitor.sources.openlineage.attempts import began
from monitor.sources.openlineage.facts import Group, Heard, by_run_id
from monitor.sources.openlineage.jobs import FoldedJobs, JobTask, task_document, tasks_in
from monitor.sources.openlineage.outlines.base import Outline
from monitor.store.narrow.step import Update, require


class JobsOutline(Outline):
    """It takes a job's first run: one that starts after all others, or news of one that moves no edge."""

    def __init__(self, group: Group, jobs: FoldedJobs, heard: list[Heard]) -> None:
        graph = self._graph = jobs.graph
        super().__init__(group, 3 * len(graph.tasks))
        self._by_id = {it.attempts[0]["id"]: it for it in graph.tasks}
        self._has_a_state = "state" in jobs.document
        require(jobs.document.get("state", "running") == "running" and group.key not in self._by_id)
        require(jobs.document["dependencies_known"] == graph.has_links)
        self._names = {name for it in graph.tasks for name in (it.name, it.job[1])}
        self._starts = Counter(began(attempt) for it in graph.tasks for attempt in it.attempts)
        self._last_start: Any = max(filter(None, self._starts))
        self._has_its_own_events = any(it.run_id == group.key for it in heard)
        self._dates = {None, *(it.fact.planned_at for it in heard if it.group == group)}

    def update(self, heard: list[Heard]) -> Update:
        group, had_links, by_run = self.group, self._graph.has_links, by_run_id(heard)
        for it in heard:
            fact = it.fact
            require(it.group == group and it.run_id != group.key and fact.role == "job")
            require(not (fact.dbt or fact.by_hand))
            require(self._has_its_own_events or (fact.planned_at in self._dates and not fact.parent))

        found = [task for its in by_run.values() for task in tasks_in(its)]
        require(len(found) == len(by_run))
        tasks = [self._taken(it) for it in sorted(found, key=_start)]
        require(self._graph.has_links == had_links)
        return self._update([task_document(group, it) for it in tasks], self._has_a_state)

    def _taken(self, task: JobTask) -> JobTask:
        graph, run_id = self._graph, task.attempts[0]["id"]
        if (known := self._by_id.get(run_id)) is None:
            require(_start(task) > self._last_start and self._names.isdisjoint([task.name, task.job[1]]))
            self._by_id[run_id], self._last_start = task, _start(task)
            self._names |= {task.name, task.job[1]}
            self._starts[_start(task)] += 1
            graph.add(task)
            return task
        require(len(graph.of_job[task.job]) == len(known.attempts) == self._starts[_start(task)] == 1)
        require((task.job, _start(task)) == (known.job, _start(known)))
        require(not any(_named(task, it) - _named(known, it) for it in ("inputs", "upstream", "downstream")))
        for name in _named(task, "outputs") - _named(known, "outputs"):
            require(graph.last_readers.get(name, known).position <= known.position)
            graph.writers[name].append(known)
        known.attempts, known.facts = task.attempts, task.facts
        return known


def _start(task: JobTask) -> Any:
    return began(task.attempts[0])


def _named(task: JobTask, field: str) -> set[Any]:
    return {it for fact in task.facts for it in getattr(fact, field)}

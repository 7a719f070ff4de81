"""The outline of a DAG run: one that only events tell of, and one that a follower reads too."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property
from operator import attrgetter

from monitor.documents.mapped import UNMAPPED, Instance, task_name
from monitor.documents.schema import RunDocument, TaskDocument
from monitor.sources.airflow import naming
from monitor.sources.airflow.graph import parents_from
from monitor.sources.openlineage.dag_runs import (
    FoldedDag,
    in_order,
    instances_in,
    of_this_life,
    pass_of,
    task_of,
)
from monitor.sources.openlineage.facts import Fact, Group, Heard
from monitor.sources.openlineage.outlines.base import Outline
from monitor.store.narrow.step import Update, require

OF_THE_RUN = attrgetter(
    *("pass_start", "planned_at", "logical_date", "version", "initiator", "run_type", "scheduled_for"),
    *("cron", "zone", "owners", "tags", "link"),
)
ONLY_EVENTS_MAY_KNOW = "waits_for", "triggers", "cleared_after"
TRUSTED_SECONDS = 15


class _OfOnePass(Outline):
    """A task's event also describes its run. It must say what the others of the latest pass have said."""

    def __init__(self, group: Group, dag: FoldedDag) -> None:
        super().__init__(group, len(dag.tasks))
        latest = pass_of(dag.heard[-1])
        said = {_of_the_run(it.fact) for it in dag.heard if it.fact.role == "task" and pass_of(it) == latest}
        require(len(said) == 1 and dag.heard[-1].fact.pass_start and dag.document["state"] == "running")
        (self._said,) = said
        self._latest_pass = latest

    def _check(self, heard: list[Heard]) -> None:
        for it in heard:
            require((it.fact.role, it.group, _of_the_run(it.fact)) == ("task", self.group, self._said))


class DagOutline(_OfOnePass):
    def __init__(self, group: Group, dag: FoldedDag) -> None:
        super().__init__(group, dag)
        self._nodes, self._silent, self._over, self._joins = dag.nodes, dag.silent, dag.over, set(dag.joins)
        self._url = dag.document.get("url")
        self._earlier_facts = {
            _identity(it) for it in dag.heard if it.fact.role == "task" and pass_of(it) < self._latest_pass
        }
        self._run_ids = defaultdict[Instance, set[str]](set)
        for it in dag.heard:
            self._run_ids[it.fact.task, it.fact.index].add(it.run_id)
        # Those whose state has been worked out from other tasks are in neither set.
        self._waiting = {key for key, it in dag.tasks.items() if it["state"] == "waiting"}
        self._started = {key for key, it in dag.tasks.items() if it["attempts"]}

    @cached_property
    def _children(self) -> dict[str, list[str]]:
        return parents_from({name: it.parents for name, it in self._nodes.items()})

    def earlier_run_ids(self, news: list[Heard]) -> Iterable[str]:
        return (run_id for it in news for run_id in self._run_ids.get((it.fact.task, it.fact.index), ()))

    def update(self, heard: list[Heard]) -> Update:
        require(len(of_this_life(heard)) == len(heard))
        self._check([it for it in heard if _identity(it) not in self._earlier_facts])
        instances, tasks = instances_in(in_order(heard)), []
        for it in heard:
            self._run_ids[it.fact.task, it.fact.index].add(it.run_id)
        for key, known in instances.items():
            require(known.attempts and (key in self._waiting or key in self._started))
            require(all(map(self._fits_the_graph, known.facts)))
            self._waiting.discard(key)
            self._started.add(key)
            url = {"url": naming.task_url(self._url, *key)} if self._url else {}
            tasks.append(task_of(key, known, self._nodes[key[0]], {}, ended=False) | url)
        for (name, _), known in instances.items():
            if not all(it.eager for it in known.facts):
                self._note_what_is_over(name)
        names = {name for name, _ in instances}
        children = {it for name in names for it in self._children[name] if (it, UNMAPPED) in self._waiting}
        inferred = {it for it in children if it in self._silent or it in self._over} | (names & self._joins)
        return self._update(tasks, inferred=inferred)

    def _fits_the_graph(self, fact: Fact) -> bool:
        node = self._nodes[fact.task]
        parents, children = ([name for _, name in it] for it in (fact.upstream, fact.downstream))
        said = fact.mapped, fact.group, fact.sensor, parents, children
        return said == (node.mapped, node.group, node.sensor, node.parents, self._children[fact.task])

    def _note_what_is_over(self, started: str) -> None:
        """A task before it that never started has been skipped, which only the whole run can work out."""
        pending = [started]
        while pending:
            for name in self._nodes[pending.pop()].parents:
                if name not in self._over:
                    require((name, UNMAPPED) not in self._waiting)
                    self._over.add(name)
                    pending.append(name)


class FollowedOutline(_OfOnePass):
    """The follower's account stands. Events add only messages and links to it, and most have neither."""

    def __init__(
        self, group: Group, dag: FoldedDag, stored: RunDocument, is_followed: Callable[[], bool]
    ) -> None:
        super().__init__(group, dag)
        self._is_followed, by_rest = is_followed, {it["name"]: it for it in stored["tasks"]}
        telling = [it for it in dag.document["tasks"] if _tells_more(it)]
        # Or the follower has yet to read the try that they belong to.
        require(all(it["name"] in by_rest and _tries(it) == _tries(by_rest[it["name"]]) for it in telling))
        self._telling = {it["name"] for it in telling}
        # No revision tells of a message that another process has seen, and could not yet pass on.
        self._until = time.monotonic() + TRUSTED_SECONDS

    def update(self, heard: list[Heard]) -> None:
        self._check(heard)
        for fact in (it.fact for it in heard):
            require(fact.number == 1 and not (fact.message or fact.senses or fact.triggers))
            require(task_name(fact.task, fact.index) not in self._telling)
        require(time.monotonic() < self._until and self._is_followed())


def _of_the_run(fact: Fact) -> object:
    return fact.job[0], OF_THE_RUN(fact)


def _identity(it: Heard) -> object:
    return it.run_id, hash(it.data), it.group


def _tells_more(task: TaskDocument) -> bool:
    return any(it in task for it in ONLY_EVENTS_MAY_KNOW) or any("message" in it for it in task["attempts"])


def _tries(task: TaskDocument) -> object:
    return [(it.get("id"), it.get("outcome")) for it in task["attempts"]]

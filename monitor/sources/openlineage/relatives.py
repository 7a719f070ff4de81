"""Turns the jobs that a run's events name, as its parent or its cause, into references to our runs."""

from collections.abc import Callable
from typing import Any

from monitor.documents.mapped import task_name
from monitor.documents.schema import Container, Reference
from monitor.documents.values import given
from monitor.lib.postgres import as_columns, as_tuple, fetch
from monitor.sources.airflow.naming import BY_EVENTS, BY_REST
from monitor.sources.airflow.references import distinct
from monitor.sources.openlineage import jobs
from monitor.sources.openlineage.dag_runs import of_this_life
from monitor.sources.openlineage.facts import Group, Heard, Relative, by_run_id
from monitor.sources.openlineage.filing import home_of, members_of

DAG_TASKS = """
SELECT w.dag, w.task FROM unnest(%s::text[], %s::text[]) AS w(dag, task)
JOIN monitor_scenario s ON (s.namespace, s.name) = (%s, w.dag)
WHERE EXISTS (
    SELECT FROM monitor_namedtask
    WHERE scenario_id = s.id AND (name = w.task OR name = w.task || '[0]')
) AND (
    SELECT source_system FROM monitor_run WHERE scenario_id = s.id ORDER BY listed_at DESC LIMIT 1
) = ANY (%s)
"""


class Relatives:
    """For one batch of runs. A run that names no other job costs no query."""

    def __init__(self, heard_of: Callable[[Group], list[Heard]]) -> None:
        self._heard_of = heard_of
        self.guesses = 0  # by the stored DAGs, which may change without an event
        self._heard: dict[Group, list[Heard]] = {}
        self._places: dict[Group, dict[str, tuple[str, int]]] = {}
        self._dag_tasks: dict[tuple[str, str], list[tuple[str, str]]] = {}

    def causes(self, group: Group, members: list[Heard], heard: list[Heard]) -> list[Reference]:
        """Of a DAG run, the latest last. Its parent is the task that triggered it."""
        if not any(it.fact.causes for it in members):
            return []
        named = {cause for it in of_this_life(members) for cause in it.fact.causes}
        of_run = by_run_id(heard)
        found: list[Any] = []
        for cause in sorted(named, key=lambda it: (it.order, it.job, it.run_id, it.key)):
            facts = [it for it in of_run[cause.run_id] if cause.key in ("", it.group.key)]
            if reference := self._by_facts(facts) or self._by_name(cause, cause.is_task):
                found.append(_from(group, reference | {"attempt": None}))
        return distinct(found)

    def container(self, group: Group, members: list[Heard], heard: list[Heard]) -> Container | None:
        """Of a run of jobs: the task that its parent job is, or that the parent of that is."""
        children = [it for it in members if it.run_id != group.key]
        if not children and not any(it.fact.is_an_invocation for it in heard if it.run_id == group.key):
            return None
        if not (own := [it for it in heard if it.run_id == group.key]):
            found = self._task_above(children)
        elif (home := home_of(own).group).key == group.key:
            found = None
        else:
            above = self._heard_in(home)
            tasks = [it for it in above if it.run_id == home.key and it.fact.role != "job"]
            if tasks or self.only_wraps_dbt(home, members_of(home, above), above):
                found = self._by_facts(tasks) or self._task_above(own)
            else:
                found = self._by_facts(own)
        return _from(group, found) if found else None  # type: ignore[return-value]

    def only_wraps_dbt(self, group: Group, members: list[Heard], heard: list[Heard]) -> bool:
        """The parent is an Airflow task that sends no events, and all in it is dbt, which has its own run."""
        if any(it.run_id == group.key for it in heard) or not members:
            return False
        invocations = {it.run_id for it in members if it.fact.is_an_invocation}
        return all(it.run_id in invocations for it in members) and bool(self._task_above(members))

    def _task_above(self, children: list[Heard]) -> dict[str, Any] | None:
        """By its name alone."""
        if not (naming := [it for it in children if it.fact.parent]):
            return None
        fact = max(naming, key=lambda it: (it.last_at, it.data)).fact
        assert fact.parent
        return self._by_name(fact.parent, fact.is_an_invocation and bool(fact.parent.dag))

    def _by_facts(self, facts: list[Heard]) -> dict[str, Any] | None:
        """`facts` are of one OpenLineage run."""
        if not facts:
            return None
        best = home_of(facts)
        if best.fact.role == "job":
            if (place := self._places_in(best.group).get(best.run_id)) is None:
                return best.group._asdict() if best.group.key == best.run_id else None
            return best.group._asdict() | {"task": place[0], "attempt": place[1]}
        if best.fact.role != "task":
            return None
        found = best.group._asdict() | {"task": task_name(best.fact.task, best.fact.index)}
        if any(it.group != best.group for it in facts if it.fact.role == "task"):
            return found | {"key": None}  # Airflow has used the id in two runs
        return found | {"attempt": best.fact.number or None}

    def _by_name(self, relative: Relative, is_task: bool) -> dict[str, Any] | None:
        """Airflow names a task's job `dag.task`, and both parts may hold dots."""
        name = relative.job
        splits = [(name[:at], name[at + 1 :]) for at in range(1, min(len(name) - 1, 251)) if name[at] == "."]
        if splits and not (is_task and len(splits) == 1):
            by_root = [it for it in splits if is_task and it[0] == relative.dag]
            splits = self._known(relative, splits) or by_root
        if len(splits) != 1:
            return None
        ((dag, task),) = splits
        return {"namespace": relative.namespace, "scenario": dag, "key": relative.key or None, "task": task}

    def _known(self, relative: Relative, splits: list[tuple[str, str]]) -> list[tuple[str, str]]:
        self.guesses += 1
        if (name := (relative.namespace, relative.job)) not in self._dag_tasks:
            columns = as_columns(splits)
            self._dag_tasks[name] = fetch(as_tuple, DAG_TASKS, *columns, name[0], [BY_REST, BY_EVENTS])
        return self._dag_tasks[name]

    def _heard_in(self, group: Group) -> list[Heard]:
        if group not in self._heard:
            self._heard[group] = self._heard_of(group)
        return self._heard[group]

    def _places_in(self, group: Group) -> dict[str, tuple[str, int]]:
        if group not in self._places:
            self._places[group] = jobs.places(group, members_of(group, self._heard_in(group)))
        return self._places[group]


def _from(group: Group, reference: dict[str, Any]) -> dict[str, Any]:
    is_own = reference["namespace"] == group.namespace
    return given(reference | {"namespace": None} if is_own else reference)

"""Turns a DAG's graph into the graph of one run's task instances."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from monitor.documents.mapped import UNMAPPED, Instance, task_name
from monitor.documents.states import COMPLETED

MOST_EDGES_OF_A_PAIR = 10_000


@dataclass(slots=True)
class Node:
    parents: list[str] = field(default_factory=list)
    group: str = ""
    mapped: bool = False  # by itself, not as a member of a mapped group
    sensor: bool = False
    retry_delay: int | None = None
    runs_after_failure: bool = False
    teardown: bool = False


@dataclass(frozen=True, slots=True)
class Expansion:
    after: dict[Instance, list[str]]
    joins: list[str]  # of these mapped tasks, a task without an index stands for the end of all


def group_of(task: str) -> str:
    return task.rpartition(".")[0]


def parents_from(children: Mapping[str, Iterable[str]]) -> defaultdict[str, list[str]]:
    parents = defaultdict(list)
    for parent in sorted(children):
        for child in children[parent]:
            parents[child].append(parent)
    return parents


def expand(nodes: Mapping[str, Node], instances: Collection[Instance]) -> Expansion:
    indexes: defaultdict[str, dict[int, None]] = defaultdict(dict)
    for task, index in sorted(instances):
        indexes[task][index] = None
    members = {
        task for task, index in instances if index != UNMAPPED and task in nodes and not nodes[task].mapped
    }
    mapped_groups = {nodes[task].group for task in members}
    after: dict[Instance, list[str]] = {instance: [] for instance in sorted(instances)}
    joins: dict[str, None] = {}
    for task, own in indexes.items():
        for parent in present_parents(nodes, task, indexes):
            theirs = indexes[parent]
            # The members of one mapped group run index by index.
            paired = {task, parent} <= members and bool(
                _enclosing(nodes[task].group) & _enclosing(nodes[parent].group) & mapped_groups
            )
            names = [task_name(parent, index) for index in theirs]
            crowded = min(len(own), len(theirs)) > 1 and len(own) * len(theirs) > MOST_EDGES_OF_A_PAIR
            if crowded and not paired and UNMAPPED not in theirs:
                after[parent, UNMAPPED], joins[parent], names = names, None, [parent]
            for index in own:
                after[task, index] += [task_name(parent, index)] if paired and index in theirs else names
    return Expansion(after, list(joins))


def join_task(task: str, graph: Expansion, states: Mapping[str, str]) -> dict[str, Any]:
    after = graph.after[task, UNMAPPED]
    done = all(states[name] in COMPLETED for name in after)
    return {"name": task, "after": after, "state": "finished" if done else "waiting", "attempts": []}


def present_parents(nodes: Mapping[str, Node], task: str, present: Collection[str]) -> list[str]:
    """One that this run does not have is looked through."""
    found: list[str] = []
    pending, seen = [task], {task}
    while pending:
        for parent in nodes.get(pending.pop(), Node()).parents:
            if parent not in seen:
                seen.add(parent)
                (found if parent in present else pending).append(parent)
    return sorted(found)


def _enclosing(group: str) -> set[str]:
    parts = group.split(".") if group else []
    return {".".join(parts[:length]) for length in range(1, len(parts) + 1)}

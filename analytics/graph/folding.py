"""Which tasks are drawn as one node."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from heapq import heapify, heappop, heappush

from monitor.analysis.snapshot import Task


@dataclass(frozen=True, slots=True)
class Folded:
    nodes: list[list[Task]]
    groups: list[str | None]  # of each node that is a folded group
    parents: list[list[int]]
    levels: list[int]


def fold(tasks: Iterable[Task], groups: Collection[str], level_of: dict[str, int]) -> Folded:
    nodes: list[list[Task]] = []
    names: list[str | None] = []
    node_of: dict[str, int] = {}
    node_of_group: dict[str, int] = {}
    for task in tasks:
        group = task.details.get("group", "")
        node = node_of_group.setdefault(group, len(nodes)) if group in groups else len(nodes)
        if node == len(nodes):
            nodes.append([])
            names.append(group if group in groups else None)
        nodes[node].append(task)
        node_of[task.name] = node
    parents = [
        sorted({node_of.get(name, node) for task in members for name in task.parents} - {node})
        for node, members in enumerate(nodes)
    ]
    depths = [sum(level_of[task.name] for task in members) / len(members) for members in nodes]
    return Folded(
        nodes, names, parents, _levels(parents, depths) if node_of_group else list(map(int, depths))
    )


def _levels(parents: list[list[int]], depths: list[float]) -> list[int]:
    """Groups may wait for each other both ways. The shallowest then goes first, and some edges point back."""
    children = defaultdict(list)
    for node, its_parents in enumerate(parents):
        for parent in its_parents:
            children[parent].append(node)
    open_parents = list(map(len, parents))
    queue = [(bool(count), depths[node], node) for node, count in enumerate(open_parents)]
    heapify(queue)
    levels: dict[int, int] = {}
    while queue:
        *_, node = heappop(queue)
        if node not in levels:
            levels[node] = max((levels.get(parent, -1) for parent in parents[node]), default=-1) + 1
            for child in children[node]:
                open_parents[child] -= 1
                if not open_parents[child]:
                    heappush(queue, (False, depths[child], child))
    return [levels[node] for node in range(len(parents))]

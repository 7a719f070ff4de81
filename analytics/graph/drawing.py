"""The data that the Visualization is drawn from."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from analytics.graph.folding import fold
from analytics.graph.layout import layout
from monitor.analysis.blockers import blocked_tasks, shown_state
from monitor.analysis.snapshot import Snapshot, Task
from monitor.documents.levels import levels
from monitor.documents.states import URGENCY
from monitor.lib.wording import count


@dataclass(frozen=True, slots=True)
class Drawing:
    widths: list[int]  # how many of the run's tasks each level has
    data: dict[str, Any]

    @property
    def widest(self) -> int:
        return self.widths.index(max(self.widths))

    @property
    def states(self) -> list[str]:
        return sorted({state for _, _, state, *_ in self.data["nodes"]})


def drawing(
    run: Snapshot, ids: Mapping[str, int], shown: Collection[str], folded: Collection[str], path: list[str]
) -> Drawing:
    level_of = levels(run.parents)
    graph = fold((task for task in run.tasks.values() if task.name in shown), folded, level_of)
    node_of = {task.name: node for node, members in enumerate(graph.nodes) for task in members}
    steps = [node_of.get(name) for name in path]
    on_path = [(a, b) for a, b in pairwise(steps) if a is not None and b is not None]
    places, blocked = layout(graph.parents, graph.levels, on_path), blocked_tasks(run)

    def task_node(task: Task) -> list[Any]:
        seconds = task.attempts[-1].seconds if task.attempts else None
        return [ids[task.name], task.title.label, shown_state(task, blocked), seconds and round(seconds, 3)]

    def group_node(group: str, members: list[Task]) -> list[Any]:
        most_urgent = min(members, key=lambda it: (URGENCY.index(it.state), it.name not in blocked))
        return [
            None,
            group,
            shown_state(most_urgent, blocked),
            count(len(members), "task"),
            [[ids[it.name], it.title.label] for it in members],
        ]

    data = {
        "nodes": [
            task_node(members[0]) if group is None else group_node(group, members)
            for group, members in zip(graph.groups, graph.nodes, strict=True)
        ],
        "x": [round(x, 1) for x in places.x],
        "y": [round(y, 2) for y in places.y],
        "levels": graph.levels,
        "parents": graph.parents,
        "path": steps,
        "routes": [[*edge, bends] for edge, bends in places.routes.items()],
        "layers": [] if any(graph.groups) else places.layers,
    }
    widths = Counter(level_of.values())
    return Drawing([widths[level] for level in range(len(widths))], data)

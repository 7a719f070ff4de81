"""Each run's graph, from the parents that its rows name."""

from functools import cache

from monitor.documents.levels import Cycle, levels
from monitor.documents.schema import TaskDocument
from monitor.lib.refusals import Refusal, check_size
from monitor.sources.context import Context
from monitor.sources.csv.dependencies import Parents, parent_names, present_parents
from monitor.sources.csv.rows import Row

Runs = dict[str, list[Row]]
Kept = dict[str, list[TaskDocument]]  # by key, what stays of a run that is replaced


def graphs_of(
    scenario: str, runs: Runs, listed: Parents, kept: Kept, context: Context
) -> dict[str, dict[str, list[str]]]:
    names = {row.task for rows in runs.values() for row in rows}
    usual: Parents = {name: {} for name in names} | {name: dict(parents) for name, parents in listed.items()}
    stated: dict[str, Parents] = {}
    for key, rows in runs.items():
        stated[key] = {row.task: dict(listed.get(row.task, {})) for row in rows}
        edges = 0
        for row in rows:
            parents = stated[key][row.task]
            edges -= len(parents)
            parents.update(
                dict.fromkeys(parent_names(row.cells.get("after", ""), row.task, names), f"line {row.line}")
            )
            check_size(0, edges := edges + len(parents))
            usual[row.task] |= parents
    return {key: _graph(scenario, key, parents, usual, kept, context) for key, parents in stated.items()}


def _graph(
    scenario: str, key: str, parents: Parents, usual: Parents, kept: Kept, context: Context
) -> dict[str, list[str]]:
    @cache
    def stored_tasks() -> set[str]:
        stored = context.stored.run(context.namespace, scenario, key)
        return {task["name"] for task in (stored["tasks"] if stored else kept.get(key, ()))}

    def is_present(name: str) -> bool:
        return name in parents or name in stored_tasks()

    graph = {
        task: list(present_parents(task, its_parents, is_present, usual))
        for task, its_parents in parents.items()
    }
    try:
        levels({task: [it for it in its_parents if it in graph] for task, its_parents in graph.items()})
    except Cycle as cycle:
        places = parents[cycle.child]
        raise Refusal(f"{places.get(cycle.parent) or next(iter(places.values()))}: {cycle}") from None
    return graph

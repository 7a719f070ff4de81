"""A DAG version's graph, from the API's list of tasks or from the web interface's drawing of it."""

from collections import defaultdict
from collections.abc import Iterator

from monitor.sources.airflow.graph import Node, group_of, parents_from, present_parents
from monitor.sources.airflow.naming import AFTER_FAILURE, TEARDOWN, is_sensor
from monitor.sources.airflow.replies import Operators, Structure, StructureNode


def nodes_of_tasks(listed: Operators) -> dict[str, Node]:
    parents = parents_from({it.task_id: it.downstream_task_ids or () for it in listed.tasks})
    return {
        it.task_id: Node(
            parents[it.task_id],
            group_of(it.task_id),
            bool(it.is_mapped),
            bool(it.class_ref and is_sensor(it.class_ref.module_path, it.class_ref.class_name)),
            it.retry_delay.total if it.retry_delay else None,
            it.trigger_rule in AFTER_FAILURE,
            it.trigger_rule == TEARDOWN,
        )
        for it in listed.tasks
    }


def nodes_of_structure(structure: Structure) -> dict[str, Node]:
    """Its edges pass through joins that are no tasks."""
    drawn: defaultdict[str, Node] = defaultdict(Node)
    for edge in structure.edges:
        drawn[edge.target_id].parents.append(edge.source_id)
    mapped = dict(_tasks(structure.nodes, in_mapped_group=False))
    return {task: Node(present_parents(drawn, task, mapped), group_of(task), mapped[task]) for task in mapped}


def _tasks(nodes: list[StructureNode], in_mapped_group: bool) -> Iterator[tuple[str, bool]]:
    for node in nodes:
        if node.children is not None:
            yield from _tasks(node.children, in_mapped_group or bool(node.is_mapped))
        elif node.type == "task":
            yield node.id, bool(node.is_mapped) and not in_mapped_group

"""A DAG run, as the REST API shows it, as a run document."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from monitor.documents.merge import copy_messages, keep_milestones
from monitor.documents.schema import RunDocument
from monitor.documents.validation import validated
from monitor.sources.airflow import naming
from monitor.sources.airflow.graph import Node, expand, group_of, join_task
from monitor.sources.airflow.replies import Dag, DagRun
from monitor.sources.airflow.tries import Tries
from monitor.states import RunState

RUN_STATES: dict[str, RunState] = {"queued": "waiting", "success": "finished", "failed": "error"}
PLAIN_STATES = (None, "running", "success", "failed", "skipped")


@dataclass(frozen=True, slots=True)
class Surroundings:
    namespace: str
    link: str
    dag: Dag
    zone: str | None
    pools: Mapping[str, int]
    nodes: Mapping[str, Node]
    caveat: str = ""


def run_document(
    run: DagRun, instances: Mapping[naming.Instance, Tries], around: Surroundings
) -> RunDocument:
    url = naming.run_url(around.link, *run.id)
    present = {key: it for key, it in instances.items() if it.row.state != "removed" or it.made()}
    graph = expand(around.nodes, present)
    tasks: list[dict[str, Any]] = [
        _task(present[key], around.nodes.get(key[0], Node(group=group_of(key[0]))), url)
        | {"after": graph.after[key]}
        for key in sorted(present)
    ]
    states = {task["name"]: task["state"] for task in tasks}
    tasks += [join_task(name, graph, states) for name in graph.joins]
    pools = sorted({it.row.pool for it in present.values()})
    document = {
        "namespace": around.namespace,
        "scenario": run.dag_id,
        "key": run.dag_run_id,
        "state": RUN_STATES.get(run.state, "running"),
        "version": str(run.versions[-1].version_number) if run.versions else None,
        "planned_at": run.run_after,
        "started_at": run.start_date,
        "finished_at": max(run.end_date, run.start_date or run.end_date)
        if run.ended and run.end_date
        else None,
        "initiator": (run.triggering_user_name or run.run_type or "")[:250],
        "source_system": naming.BY_REST,
        "url": url,
        "dependencies_known": bool(around.nodes) or not tasks,
        "caveat": around.caveat,
        "limit": around.dag.max_active_tasks or None,
        "connections": {
            pool: {"load": around.pools[pool]} for pool in pools if around.pools.get(pool, 0) > 0
        },
        **dag_fields(around.dag, around.zone),
        "date": naming.date_of(run.logical_date or run.run_after, around.zone),
        "tasks": tasks,
    }
    return validated(_given(document))


def dag_fields(dag: Dag, zone: str | None) -> dict[str, Any]:
    """What a run says of its DAG as it is now."""
    cron = None if dag.is_paused or dag.is_stale else dag.timetable_summary
    return naming.calendar(cron, zone) | naming.labels(dag.owners, [tag.name for tag in dag.tags])


def replacing(stored: RunDocument, incoming: RunDocument) -> RunDocument:
    """Airflow's word stands, but for what it has overwritten since, and what it never knew."""
    if stored.get("planned_at") != incoming["planned_at"]:  # deleted, and triggered again
        return incoming
    copy_messages(stored, incoming)
    keep_milestones(stored, incoming)
    if _first_start(stored) is not None and _first_start(stored) == _first_start(incoming):
        # A clear overwrites the run's start, and Airflow keeps no history of its limits.
        incoming["started_at"] = min(stored["started_at"], incoming.get("started_at", stored["started_at"]))
        if stored["state"] == incoming["state"] and "finished_at" in stored and "connections" in stored:
            incoming["connections"] |= stored["connections"]
    return incoming


def _first_start(run: RunDocument) -> object:
    attempts = (attempt for task in run["tasks"] for attempt in task["attempts"])
    return min((attempt["started_at"] for attempt in attempts if "started_at" in attempt), default=None)


def _task(tries: Tries, node: Node, run_url: str) -> dict[str, Any]:
    row, made = tries.row, tries.made()
    attempts = [tries.attempt(it) for it in made]
    state = tries.state(attempts)
    least = len(attempts) + (state == "waiting" or row.state == "up_for_retry")
    renamed = row.task_display_name not in (None, "", row.task_id)
    return _given(
        {
            "name": naming.task_name(*row.instance),
            "label": naming.task_name(str(row.task_display_name)[:480], row.map_index) if renamed else None,
            "state": state,
            "source_state": None if row.state in PLAIN_STATES else row.state,
            "resolved_at": row.end_date if state == "resolved" else None,
            "group": node.group[:250],
            "connection": row.pool[:250],
            "weight": row.pool_slots,
            "priority": row.priority_weight,
            "retry_limit": len(attempts) if row.state == "failed" else max(row.max_tries + 1, least),
            "backoff_seconds": node.retry_delay if row.max_tries else None,
            "sensor": node.sensor or naming.is_sensor(row.operator, row.operator_name) or None,
            "slotless": any(map(tries.resumed, made)) or None,
            "url": naming.task_url(run_url, *row.instance),
            "attempts": attempts,
        }
    )


def _given(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value is not None}

"""A DAG run, as the REST API shows it, as a run document."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from monitor.documents.defaults import BEFORE_ALL
from monitor.documents.levels import levels
from monitor.documents.mapped import Instance, task_name
from monitor.documents.merge import copy_messages, keep_milestones, with_tasks_of
from monitor.documents.schema import RunDocument, TaskDocument
from monitor.documents.states import FAILURES, RunState
from monitor.documents.validation import YEARS, validated
from monitor.documents.values import given, labels
from monitor.sources.airflow import naming
from monitor.sources.airflow.graph import Node, expand, group_of, join_task
from monitor.sources.airflow.references import Links, copy_links, within_limits
from monitor.sources.airflow.replies import Dag, DagRun, RunId
from monitor.sources.airflow.tries import Tries
from monitor.sources.airflow.zones import Reading, is_an_offset, zone_at
from monitor.store.narrow.step import require

RUN_STATES: dict[str, RunState] = {"queued": "waiting", "success": "finished", "failed": "error"}
PLAIN_STATES = (None, "running", "success", "failed", "skipped")


@dataclass(frozen=True, slots=True)
class Surroundings:
    namespace: str
    link: str
    dag: Dag
    schedule: Reading
    pools: Mapping[str, int]
    nodes: Mapping[str, Node]
    caveat: str = ""
    is_version_2: bool = False


def run_document(
    run: DagRun, instances: Mapping[Instance, Tries], around: Surroundings, links: Links
) -> RunDocument:
    present = {key: it for key, it in instances.items() if it.row.state != "removed" or it.made()}
    graph = expand(around.nodes, present)
    tasks: list[dict[str, Any]] = [
        _task(present[key], around) | {"after": graph.after[key]} | links.of_tasks.get(key, {})
        for key in sorted(present)
    ]
    cut_off = run.state == "failed" and _mark_cut_off(run, present, tasks, around)
    zone = around.schedule.zone
    if run.run_type in ("scheduled", "backfill"):
        zone = zone_at(around.dag.timetable_summary, run.run_after, zone)
    states = {task["name"]: task["state"] for task in tasks}
    tasks += [join_task(name, graph, states) for name in graph.joins]
    pools = sorted({it.row.pool for it in present.values()})
    document = {
        "namespace": around.namespace,
        "scenario": run.dag_id,
        "key": run.dag_run_id,
        "state": RUN_STATES.get(run.state, "running"),
        "version": str(run.versions[-1].version_number) if run.versions else None,
        "run_type": naming.run_type(run.run_type),
        "logical_date": run.logical_date if run.logical_date and run.logical_date.year in YEARS else None,
        "triggered_by": links.triggered_by or None,
        "scheduled_for": run.run_after if run.run_type == "backfill" else None,
        "planned_at": _planned_start(run),
        "started_at": run.start_date,
        "finished_at": max(run.end_date, run.start_date or run.end_date)
        if run.ended and run.end_date
        else None,
        "initiator": (run.triggering_user_name or run.run_type or "")[:250],
        "source_system": naming.BY_REST,
        "url": _url(run.id, around),
        "dependencies_known": bool(around.nodes) or not tasks,
        "caveat": naming.STOPPED if cut_off else around.caveat,
        "limit": around.dag.max_active_tasks or None,
        "connections": {
            pool: {"load": around.pools[pool]} for pool in pools if around.pools.get(pool, 0) > 0
        },
        **dag_fields(around.dag, around.schedule),
        "timezone": zone,
        "date": naming.date_of(run.logical_date or run.run_after, zone),
        "note": run.note or None,
        "tasks": tasks,
    }
    return validated(within_limits(given(document)))


def document_of_tasks(
    run: DagRun, instances: Mapping[Instance, Tries], around: Surroundings, links: Links
) -> RunDocument:
    """Some tasks of a running run, without their edges."""
    tasks = [_task(it, around) | links.of_tasks.get(key, {}) for key, it in instances.items()]
    name = {"namespace": around.namespace, "scenario": run.dag_id, "key": run.dag_run_id}
    return validated(within_limits(name | {"state": "running", "tasks": tasks}))


def _url(run_id: RunId, around: Surroundings) -> str:
    return (naming.grid_url if around.is_version_2 else naming.run_url)(around.link, *run_id)


def _planned_start(run: DagRun) -> datetime | None:
    """A backfill was never due at the date that it is for."""
    if run.run_type == "backfill" and run.queued_at:
        return run.queued_at
    return run.run_after if run.was_due_then else None


def dag_fields(dag: Dag, schedule: Reading) -> dict[str, Any]:
    """What a run says of its DAG as it is now."""
    cron = "" if dag.is_paused or dag.is_stale else schedule.cron
    return {"schedule": cron, **labels(dag.owners, [tag.name for tag in dag.tags])}


def _mark_cut_off(
    run: DagRun, instances: Mapping[Instance, Tries], tasks: list[dict[str, Any]], around: Surroundings
) -> bool:
    """At a `dagrun_timeout`, Airflow calls all that has not ended skipped, and gives it no end."""
    rows = {task_name(*key): it.row for key, it in instances.items()}
    suspects = {it["name"]: it for it in tasks if it["state"] == "skipped" and not rows[it["name"]].end_date}
    cut: set[str] = set()
    for name in levels(
        {name: [it for it in task["after"] if it in suspects] for name, task in suspects.items()}
    ):
        task, row = suspects[name], rows[name]
        # Airflow 2 does not say so. There, the only other skip with no end is of a task mapped over nothing.
        was_ready = row.scheduled_when or (
            around.is_version_2 and not around.nodes.get(row.task_id, Node()).mapped
        )
        if row.start_date and task["attempts"] and run.end_date:
            task["attempts"][-1] |= {"outcome": "timeout", "finished_at": max(run.end_date, row.start_date)}
            task |= {"state": "error", "retry_limit": len(task["attempts"])}
        elif was_ready or not cut.isdisjoint(task["after"]):
            task["state"] = "waiting"
        else:
            continue
        cut.add(name)
    return bool(cut)


def replacing(stored: RunDocument, incoming: RunDocument) -> RunDocument:
    """Airflow's word stands, but for what it has overwritten since, and what it never knew."""
    if "planned_at" in stored:
        incoming.setdefault("planned_at", stored["planned_at"])
    if stored.get("planned_at") != incoming.get("planned_at"):  # deleted, and triggered again
        return incoming
    if "version" not in incoming and "finished_at" in stored:
        _keep_the_graph(stored, incoming)
    _keep_failures_marked_as_successes(stored, incoming)
    copy_messages(stored, incoming)
    copy_links(stored, incoming)
    keep_milestones(stored, incoming)
    if (
        not is_an_offset(stored.get("timezone", "UTC"))
        and is_an_offset(incoming["timezone"])
        and "date" in stored
    ):
        # Events name the real zone.
        incoming["timezone"], incoming["date"] = stored["timezone"], stored["date"]
    if _first_start(stored) is not None and _first_start(stored) == _first_start(incoming):
        # A clear overwrites the run's start, and Airflow keeps no history of its limits.
        incoming["started_at"] = min(stored["started_at"], incoming.get("started_at", stored["started_at"]))
        if stored["state"] == incoming["state"] and "finished_at" in stored and "connections" in stored:
            incoming["connections"] |= stored["connections"]
    return incoming


def replacing_tasks(stored: RunDocument, incoming: RunDocument) -> RunDocument:
    """As `replacing`, for a document of only some tasks."""
    require(not any(_marked_as_successes(stored, incoming)))  # when that was done shows in other tasks
    copy_messages(stored, incoming)
    copy_links(stored, incoming)
    return with_tasks_of(stored, incoming)


def _keep_the_graph(stored: RunDocument, incoming: RunDocument) -> None:
    """Airflow 2 has only today's, so an old one is known only from when it was stored."""
    before = {task["name"]: task["after"] for task in stored["tasks"]}
    if stored["dependencies_known"] and before.keys() == {task["name"] for task in incoming["tasks"]}:
        for task in incoming["tasks"]:
            task["after"] = before[task["name"]]
        incoming["dependencies_known"] = True
        if naming.DAG_CHANGED not in stored.get("caveat", ""):
            incoming["caveat"] = incoming.get("caveat", "").replace(naming.DAG_CHANGED, "").strip()


def _marked_as_successes(
    stored: RunDocument, incoming: RunDocument
) -> Iterator[tuple[TaskDocument, TaskDocument]]:
    """The tasks whose failed try now reads as a success, as stored and as they come."""
    before = {task["name"]: task for task in stored["tasks"] if task["attempts"]}
    for task in incoming["tasks"]:
        if task["state"] == "finished" and task["attempts"] and (known := before.get(task["name"])):
            failed, marked = known["attempts"][-1], task["attempts"][-1]
            if failed.get("outcome") in FAILURES and failed.get("id") == marked.get("id"):
                yield known, task


def _keep_failures_marked_as_successes(stored: RunDocument, incoming: RunDocument) -> None:
    """Airflow overwrites the failed try, and does not say when. The run went on from that moment."""
    for known, task in _marked_as_successes(stored, incoming):
        failed, marked = known["attempts"][-1], task["attempts"][-1]
        ended = failed.get("finished_at", BEFORE_ALL)
        signs = [
            incoming.get("started_at"),
            marked.get("finished_at"),
            incoming.get("finished_at"),
            datetime.now(UTC),
        ]
        signs += [
            it["attempts"][-1].get("started_at")
            for it in incoming["tasks"]
            if it["attempts"] and task["name"] in it["after"]
        ]
        task["attempts"][-1], task["state"] = failed, "resolved"
        task["resolved_at"] = known.get("resolved_at") or min(
            (it for it in signs if it and it > ended), default=ended
        )


def _first_start(run: RunDocument) -> object:
    attempts = (attempt for task in run["tasks"] for attempt in task["attempts"])
    return min((attempt["started_at"] for attempt in attempts if "started_at" in attempt), default=None)


def _task(tries: Tries, around: Surroundings) -> dict[str, Any]:
    row, made = tries.row, tries.made()
    node = around.nodes.get(row.task_id) or Node(group=group_of(row.task_id))
    task_url = naming.grid_task_url if around.is_version_2 else naming.task_url
    attempts = [tries.attempt(it) for it in made]
    state = tries.state(attempts)
    least = len(attempts) + (state == "waiting" or row.state == "up_for_retry")
    renamed = row.task_display_name not in (None, "", row.task_id)
    return given(
        {
            "name": task_name(*row.instance),
            "label": task_name(str(row.task_display_name)[:480], row.map_index) if renamed else None,
            "map_label": naming.map_label(row.map_index, row.rendered_map_index),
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
            "runs_after_failure": node.runs_after_failure or None,
            "teardown": node.teardown or None,
            "slotless": any(map(tries.resumed, made)) or None,
            "url": task_url(_url(row.run, around), *row.instance),
            "attempts": attempts,
            "cleared_after": tries.cleared_after(made) or None,
        }
    )

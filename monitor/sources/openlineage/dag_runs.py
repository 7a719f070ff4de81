"""A DAG run from Airflow's events. Tasks that do nothing or are skipped send none, and are worked out."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from monitor.documents.defaults import BEFORE_ALL
from monitor.documents.levels import levels
from monitor.documents.mapped import UNMAPPED, Instance, instance_of, task_name
from monitor.documents.schema import AttemptDocument, RunDocument, TaskDocument
from monitor.documents.states import COMPLETED, STATE_AFTER, TaskState
from monitor.documents.values import given, labels
from monitor.lib.refusals import Refusal, quote
from monitor.sources.airflow import naming
from monitor.sources.airflow.graph import Node, expand, group_of, join_task, parents_from
from monitor.sources.openlineage.attempts import OUTCOMES, attempt_of, ending
from monitor.sources.openlineage.facts import Fact, Group, Heard
from monitor.sources.openlineage.task_links import cleared_after, links_of_task

FINAL_STATES: dict[str | None, TaskState] = {"success": "finished", "skipped": "skipped", "failed": "error"}
ONLY_BY_REST = (
    "connection",
    "weight",
    "priority",
    "backoff_seconds",
    "label",
    "map_label",
    "runs_after_failure",
    "teardown",
)
NO_GRAPH = "The DAG's START event is missing, so its graph is pieced together from the tasks' events."


@dataclass(slots=True)
class Known:
    """Of one task instance."""

    attempts: dict[int, AttemptDocument] = field(default_factory=dict)  # by try
    facts: list[Fact] = field(default_factory=list)  # the latest try's last


class FoldedDag(NamedTuple):
    """A run's document, and what it was worked out from."""

    document: dict[str, Any]
    heard: list[Heard]  # the latest pass last
    nodes: dict[str, Node]
    silent: set[str]
    over: set[str]  # the tasks before one that has started
    tasks: dict[Instance, dict[str, Any]]
    joins: list[str]


def run_of_dag(group: Group, heard: list[Heard], by_rest: RunDocument | None = None) -> FoldedDag:
    """`by_rest` is what a sync has stored of this run, whose earlier events may never have come."""
    _check_one_airflow(heard)
    heard = in_order(of_this_life(heard))
    end = ending([it for it in heard if it.fact.role == "dag" and pass_of(it) == pass_of(heard[-1])])
    earlier = {task["name"]: task for task in by_rest["tasks"]} if by_rest else {}
    nodes, silent, whole = _graph(heard, earlier)
    known = _instances(heard, nodes, earlier)
    final = (end.fact.states or {}) if end else {}
    if final:  # a task that it no longer lists was taken out of the DAG
        known = {
            key: it for key, it in known.items() if it.attempts or final.get(key[0], "removed") != "removed"
        }
    graph = expand(nodes, known)
    base = max(it.fact.link for it in heard)
    url = naming.run_url(base, *group[1:]) if base else by_rest and by_rest.get("url")
    tasks = {key: task_of(key, it, nodes[key[0]], final, ended=end is not None) for key, it in known.items()}
    for key, task in tasks.items():
        task["after"] = graph.after[key]
        task |= {"url": naming.task_url(str(url), *key)} if url else {}
        task |= {name: it for name, it in earlier.get(task["name"], {}).items() if name in ONLY_BY_REST}
    over = _infer_silent_ones(tasks, known, nodes, silent, final)
    states = {task["name"]: task["state"] for task in tasks.values()}
    document: dict[str, Any] = group._asdict() | _of_run(heard, end) | ({"url": url} if url else {})
    document["tasks"] = [tasks[key] for key in sorted(tasks)] + [
        join_task(it, graph, states) for it in graph.joins
    ]
    document["dependencies_known"] = bool(whole or any(it.facts for it in known.values()))
    if end and end.fact.message == "timed_out":
        document["caveat"] = naming.STOPPED
    elif not whole:
        document["caveat"] = NO_GRAPH
    return FoldedDag(document, heard, nodes, silent, over, tasks, graph.joins)


def in_order(heard: list[Heard]) -> list[Heard]:
    return sorted(heard, key=lambda it: (pass_of(it), it.fact.number, it.last_at, it.data))


def pass_of(heard: Heard) -> datetime:
    return heard.fact.pass_start or BEFORE_ALL


def _check_one_airflow(heard: list[Heard]) -> None:
    if len(senders := sorted({it.fact.job[0] for it in heard})) > 1:
        raise Refusal(
            f"two Airflows, {quote(senders[0])} and {quote(senders[1])}, have a run of this name;"
            " give one of them its own namespace, with ?namespace=NAME on its endpoint"
        )


def of_this_life(heard: list[Heard]) -> list[Heard]:
    """A run that is deleted and triggered again reuses its ids. It shows by a try that starts anew."""
    ends, starts = defaultdict(list), {}
    for it in sorted((it for it in heard if it.fact.role == "task"), key=pass_of):
        key = it.fact.task, it.fact.index, it.fact.number
        if it.fact.type in OUTCOMES:
            ends[key].append(pass_of(it))
        elif it.fact.type == "START":
            starts[key] = pass_of(it)
    born = max(
        (start for key, start in starts.items() if ends[key] and ends[key][0] < start), default=BEFORE_ALL
    )
    return [it for it in heard if pass_of(it) >= born]


def _graph(heard: list[Heard], earlier: dict[str, TaskDocument]) -> tuple[dict[str, Node], set[str], bool]:
    """Also gives the tasks that send no events, and whether the graph is whole."""
    nodes: dict[str, Node] = {}
    silent = set()
    for name, task in earlier.items():
        own = instance_of(name)[0]
        parents = {instance_of(parent)[0] for parent in task["after"]} - {own}
        nodes[own] = Node(sorted(parents), task.get("group", ""), sensor=task.get("sensor", False))
    for members in (it.fact.graph for it in heard if it.fact.graph):
        after = parents_from({name: it.children for name, it in members.items()})
        nodes |= {
            name: Node(after[name], it.group, sensor=it.sensor, teardown=it.teardown)
            for name, it in members.items()
        }
        silent = {name for name, it in members.items() if it.silent}
    whole = bool(nodes)
    _add_what_tasks_say(nodes, {it.fact.task: it.fact for it in heard if it.fact.role == "task"})
    for name in (listed for it in heard for listed in it.fact.states or ()):
        nodes.setdefault(name, Node(group=group_of(name)))
    return nodes, silent, whole


def _add_what_tasks_say(nodes: dict[str, Node], latest: dict[str, Fact]) -> None:
    """A task's own word on its neighbours is newer than the graph, if the DAG was changed meanwhile."""
    children = {name: {child for _, child in fact.downstream} for name, fact in latest.items()}
    after = parents_from(children)
    for name, fact in latest.items():
        node = nodes.setdefault(name, Node(group=fact.group, sensor=fact.sensor))
        node.mapped, node.parents = fact.mapped, [parent for _, parent in fact.upstream]
    named = {*nodes, *after, *(parent for fact in latest.values() for _, parent in fact.upstream)}
    for name in named - latest.keys():
        node = nodes.setdefault(name, Node(group=group_of(name)))
        node.parents = sorted({it for it in node.parents if it not in latest}.union(after[name]))


def instances_in(heard: list[Heard]) -> defaultdict[Instance, Known]:
    tries = defaultdict(list)
    known: defaultdict[Instance, Known] = defaultdict(Known)
    for it in heard:
        if it.fact.role == "task":
            known[it.fact.task, it.fact.index].facts.append(it.fact)
            tries[(it.fact.task, it.fact.index), it.fact.number].append(it)
    for (instance, number), events in tries.items():
        if number and len(attempt := attempt_of(str(number), events)) > 1:
            known[instance].attempts[number] = attempt
    return known


def _instances(
    heard: list[Heard], nodes: dict[str, Node], earlier: dict[str, TaskDocument]
) -> dict[Instance, Known]:
    known = instances_in(heard)
    for name, task in earlier.items():
        attempts = known[instance_of(name)].attempts
        for stored in (it for it in task["attempts"] if it.get("id", "").isdecimal()):
            new = attempts.get(int(stored["id"]), stored)
            attempts[int(stored["id"])] = both = new | stored
            if "started_at" in both and "finished_at" in both:
                both["finished_at"] = max(both["started_at"], both["finished_at"])
    expanded = {task for task, index in known if index != UNMAPPED}
    plain = {(task, UNMAPPED): known[task, UNMAPPED] for task in nodes.keys() - expanded}
    return plain | {key: it for key, it in known.items() if key[1] != UNMAPPED}


def task_of(key: Instance, known: Known, node: Node, final: dict[str, str], ended: bool) -> dict[str, Any]:
    attempts = [known.attempts[number].copy() for number in sorted(known.attempts)]
    said = final.get(key[0]) if key[1] == UNMAPPED else None  # it has one state for all indexes
    state = STATE_AFTER[attempts[-1].get("outcome")] if attempts else "waiting"
    if said in FINAL_STATES and state == "running":  # its last event was lost
        attempts[-1]["outcome"] = "error" if said == "failed" else "finished"
    if said in (*FINAL_STATES, "upstream_failed"):
        state = "resolved" if (said, state) == ("success", "error") else FINAL_STATES.get(said, "waiting")
    task: dict[str, Any] = {
        "name": task_name(*key),
        "state": state,
        "attempts": attempts,
        "group": node.group,
    }
    if said == "upstream_failed":
        task["source_state"] = said
    if map_labels := [fact.map_label for fact in known.facts if fact.map_label]:
        task["map_label"] = map_labels[-1]
    if node.teardown:
        task["teardown"] = True
    if any(fact.runs_after_failure for fact in known.facts):
        task["runs_after_failure"] = True
    if node.sensor:
        task["sensor"] = True
    if node.sensor or any(fact.deferrable for fact in known.facts):
        task["slotless"] = True
    if len(attempts) > 1 and (cleared := cleared_after(known.facts, known.attempts)):
        task["cleared_after"] = cleared
    task |= links_of_task(known.facts, state)
    left = 0 if ended else _tries_left(known.facts)
    return task | {"retry_limit": len(attempts) + (max(left, 1) if state == "waiting" else left)}


def _tries_left(facts: list[Fact]) -> int:
    """A clear gives a task all of its retries again."""
    in_pass = {fact.number for fact in facts if fact.pass_start == facts[-1].pass_start}
    return max(facts[-1].retries + min(in_pass) - max(in_pass), 0) if facts else 0


def _infer_silent_ones(
    tasks: dict[Instance, dict[str, Any]],
    known: dict[Instance, Known],
    nodes: dict[str, Node],
    silent: set[str],
    final: dict[str, str],
) -> set[str]:
    """Until the DAG's last event says so: what a task that started had to wait for is over."""
    order = list(levels({name: node.parents for name, node in nodes.items()}))
    of_task = defaultdict(list)
    for key in tasks:
        of_task[key[0]].append(key)
    over: set[str] = set()
    for name in reversed(order):
        if name in over or any(not fact.eager for key in of_task[name] for fact in known[key].facts):
            over.update(nodes[name].parents)
    states: dict[str, set[str]] = {}
    for name in order:
        before = set().union(*(states[parent] for parent in nodes[name].parents))
        task = tasks.get((name, UNMAPPED))
        if task and not task["attempts"] and name not in final and before <= COMPLETED:
            if name in silent and before != {"skipped"}:
                task["state"] = "finished"
            elif name in over:
                task["state"] = "skipped"
        states[name] = {tasks[key]["state"] for key in of_task[name]}
    return over


def _of_run(heard: list[Heard], end: Heard | None) -> dict[str, Any]:
    last = max(heard, key=lambda it: (pass_of(it), it.fact.role == "dag")).fact
    start = min(it.fact.pass_start or it.first_at for it in heard)
    versions = [it.fact.version for it in heard if it.fact.version]
    fields = {
        "source_system": naming.BY_EVENTS,
        "state": OUTCOMES[end.fact.type] if end else "running",
        "run_type": last.run_type,
        "scheduled_for": last.scheduled_for,
        "logical_date": last.logical_date,
        "planned_at": last.planned_at,
        "started_at": start,
        "finished_at": end and max(end.last_at, start),
        "date": naming.date_of(last.logical_date or last.planned_at or start, last.zone),
        "version": str(max(versions)) if versions else None,
        "initiator": last.initiator,
        **naming.calendar(last.cron, last.zone),
        **labels(last.owners, last.tags),
    }
    return given(fields)

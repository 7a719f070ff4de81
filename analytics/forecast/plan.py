"""Sets up the simulation of a run from where it stands."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import inf, isnan
from typing import Any

from analytics.forecast.past import Past
from analytics.forecast.simulator import Plan
from monitor.admission import levers
from monitor.admission.admit import Gate
from monitor.analysis.blockers import is_stuck, minds_failures
from monitor.analysis.scheduling import ENOUGH_GAPS, Scheduling
from monitor.analysis.snapshot import Snapshot, Task
from monitor.analysis.traits import Order
from monitor.documents.levels import levels
from monitor.documents.states import COMPLETED

RUN_LIMIT = Gate("limit", "scenario")

Parents = Mapping[str, Sequence[str]]


@dataclass(frozen=True, slots=True)
class Setup:
    plan: Plan
    tasks: list[Task]  # by their numbers in the plan
    fixed_delays: dict[str, float] | None  # with unknown dependencies, in place of those in the history


def set_up(scheduling: Scheduling, past: Past, queue_order: Order) -> Setup:
    run = scheduling.run
    parents, fixed_delays = past.parents(run), None if run.dependencies_known else past.usual_sequence[1]
    first_come = queue_order == "first_ready"
    order = _dispatchers_order(run, past) if queue_order == "dispatcher" else _usual_order(past)
    tasks = sorted(_able_to_end(run, parents), key=lambda task: order[task.name])
    number = {task.name: at for at, task in enumerate(tasks)}
    running = [at for at, task in enumerate(tasks) if task.state == "running"]
    children: list[list[int]] = [[] for _ in tasks]
    open_parents = [0] * len(tasks)
    for at, task in enumerate(tasks):
        for parent in parents[task.name] if task.state != "running" else ():
            if parent in number:
                children[number[parent]].append(at)
                open_parents[at] += 1
    capacity = _capacity(scheduling, past) if run.dependencies_known else {}
    lanes = levers.Lanes(capacity, run.details["tasks"])
    lane = [lanes.of(task.details) for task in tasks]
    handover = _handover(scheduling, past) if run.dependencies_known else 0
    now = (
        run.duration
        if "started_at" in run.details
        else max(run.offset(run.details.get("planned_at", run.origin)), 0)
    )
    began = 0 if "started_at" in run.details else now
    if not scheduling.graph.nodes and run.dependencies_known:
        began += max(past.startup - handover, 0)
    ready_since = {
        at: _ready_since(scheduling, task, parents[task.name], began)
        for at, task in enumerate(tasks)
        if not open_parents[at] and task.state != "running"
    }
    plan = Plan(
        now, handover, capacity, lanes.needs, lane, children, open_parents, ready_since, running, first_come
    )
    return Setup(plan, tasks, fixed_delays)


def needs_a_person(run: Snapshot, task: Task) -> bool:
    return task.state in ("held", "cancelled") or is_stuck(run, task)


def _able_to_end(run: Snapshot, parents: Parents) -> list[Task]:
    failed, held = set[str](), set[str]()
    for name in levels(parents):
        task = run.tasks[name]
        if task.state in COMPLETED or (task.state == "running" and name not in run.stuck):
            continue
        if task.state == "held" or not held.isdisjoint(parents[name]):
            held.add(name)
        elif needs_a_person(run, task) or (minds_failures(task) and not failed.isdisjoint(parents[name])):
            failed.add(name)
    ended = failed | held
    return [task for name, task in run.tasks.items() if task.state not in COMPLETED and name not in ended]


def _usual_order(past: Past) -> dict[str, Any]:
    starts = past.usual_start.tolist()
    return {
        name: (inf if isnan(start) else start, name) for name, start in zip(past.names, starts, strict=True)
    }


def _dispatchers_order(run: Snapshot, past: Past) -> dict[str, Any]:
    after = run.parents
    own = {name: task.details.get("priority", 0) for name, task in run.tasks.items()}
    priorities = levers.inherited_priorities(
        own, {name: it.details.get("own_after", it.parents) for name, it in run.tasks.items()}
    )
    chains = levers.remaining_chains(dict(zip(past.names, past.typical.tolist(), strict=True)), after)
    return {
        task["name"]: levers.rank(priorities[task["name"]], None, chains[task["name"]], position)
        for position, task in enumerate(run.details["tasks"])
    }


def _capacity(scheduling: Scheduling, past: Past) -> dict[Gate, float]:
    details = scheduling.run.details
    capacity = levers.capacities(details)
    if "limit" not in details or details.get("limit_inferred"):
        # A limit that was inferred from the whole run would be a look into its future.
        capacity.pop(RUN_LIMIT, None)
        seen = [it.value for it in scheduling.limits if it.inferred and not details.get("limit_inferred")]
        if past.limit or seen:
            capacity[RUN_LIMIT] = max(past.limit or 0, scheduling.running.peak)
    return capacity


def _handover(scheduling: Scheduling, past: Past) -> float:
    seen_today = sum(wait.after_parent and wait.over for wait in scheduling.waits)
    return scheduling.handover if seen_today >= 3 * ENOUGH_GAPS else past.handover


def _ready_since(scheduling: Scheduling, task: Task, parents: Sequence[str], began: float) -> float:
    of_task = scheduling.graph.of_task
    if task.state == "error" and task.name in of_task:
        return of_task[task.name][-1].end + task.details.get("backoff_seconds", 0)
    return max([began, *(of_task[parent][-1].end for parent in parents if parent in of_task)])

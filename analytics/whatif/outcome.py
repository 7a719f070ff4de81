"""A played model as a run, so that the same analyses give its path, its waits and its curve."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace
from math import inf
from typing import Any

import numpy as np

from analytics.whatif.model import INSTANT, Model
from analytics.whatif.replay import Played
from monitor.admission.admit import Gate
from monitor.analysis.snapshot import Attempt, Snapshot, Task
from monitor.analysis.spans import Curve
from monitor.documents.limits import set_limits
from monitor.documents.schema import AttemptDocument, CapacityDocument, LimitsDocument
from monitor.documents.states import Outcome

NO_DETAILS: AttemptDocument = {}


def snapshot_of_played(played: Played, run: Snapshot, only: Collection[str] | None = None) -> Snapshot:
    """A part of a split task is named as in "load (2 of 4)". `only` leaves out all other tasks."""
    model, attempts, parts = (
        played.model,
        defaultdict[str, list[Attempt]](list),
        defaultdict[str, list[Attempt]](list),
    )
    resolved = {}
    for piece, start, end in zip(model.pieces, played.starts, played.ends, strict=True):
        if only is not None and piece.task not in only:
            continue
        outcome: Outcome = "error" if piece.failed else "finished"
        attempt = Attempt(start, end, outcome, False, NO_DETAILS)
        if piece.attempt:
            (parts if piece.part else attempts)[piece.task].append(attempt)
        elif run.tasks[piece.task].state == "resolved":
            resolved[piece.task] = run.moment(end)
    tasks: dict[str, Task] = {}
    for name, task in run.tasks.items():
        if only is not None and name not in only:
            continue
        details = model.tasks[name] | {"holds": []} if "holds" in task.details else model.tasks[name]
        if name in resolved:
            details = details | {"resolved_at": resolved[name]}
        failed = bool(attempts[name]) and attempts[name][-1].failed and name not in parts
        state = "finished" if attempts[name] and not failed and task.state != "warning" else task.state
        parents = details["after"] if only is None else [it for it in details["after"] if it in only]
        if name in parts:
            # The task itself is left as a join, and its first part has its earlier attempts.
            pieces = {
                f"{name} ({number} of {len(parts[name])})": it for number, it in enumerate(parts[name], 1)
            }
            for full_name, attempt in pieces.items():
                label = task.title.label + full_name.removeprefix(name)
                own = [*attempts.pop(name, ()), attempt]
                tasks[full_name] = Task(
                    full_name, "finished", parents, own, details | {"name": full_name, "label": label}
                )
            parents, state = list(pieces), "skipped"
        tasks[name] = Task(name, state, parents, attempts[name], details)
    document = run.details | {"tasks": [task.details for task in tasks.values()], "limit_inferred": False}
    document["state"] = "finished" if run.active else document["state"]
    set_limits(document, limits_in(model.capacity))
    return replace(run, duration=played.finish(), active=False, tasks=tasks, details=document)


def running_in(played: Played) -> Curve:
    is_work = np.array([it.attempt for it in played.model.pieces], bool)
    return Curve.of_arrays(np.array(played.starts)[is_work], np.array(played.ends)[is_work])


def near_the_path(played: Played, goal: Collection[str]) -> set[str]:
    """The tasks that the critical path to the goal might pass through. In a large run they are few."""
    pieces, tasks = played.model.pieces, played.model.tasks
    # The piece of each task that ran once and succeeded. Any other is kept, with all of its parents.
    plain: dict[str, int | None] = {}
    for at, it in enumerate(pieces):
        plain[it.task] = at if it.attempt and not (it.failed or it.part or it.task in plain) else None

    def candidates(names: Collection[str], by: float) -> list[str]:
        ends = {it: played.ends[at] for it in names if (at := plain.get(it)) is not None}
        last = max((it for it in ends.values() if it <= by), default=-inf)
        return [it for it in names if ends.get(it, inf) >= last]

    latest = max((played.ends[at] for at in plain.values() if at is not None), default=-inf) - INSTANT
    pending = [it.task for it, end in zip(pieces, played.ends, strict=True) if end >= latest]
    pending += [it for it in goal if it in tasks]
    found = set[str]()
    while pending:
        if (name := pending.pop()) not in found:
            found.add(name)
            own = plain.get(name)
            pending += candidates(tasks[name]["after"], -inf if own is None else played.starts[own])
    return found


def limits_in(capacity: Mapping[Gate, float]) -> LimitsDocument:
    limits: Any = {}
    for gate, value in (it for it in capacity.items() if it[0].scope != "installation"):
        place = (
            limits
            if gate.scope == "scenario"
            else limits.setdefault(f"{gate.scope}s", {}).setdefault(gate.name, {})
        )
        place[gate.kind] = value
    return limits  # type: ignore[no-any-return]


def installation_in(model: Model) -> CapacityDocument:
    limits: Any = {gate.kind: it for gate, it in model.capacity.items() if gate.scope == "installation"}
    return limits  # type: ignore[no-any-return]

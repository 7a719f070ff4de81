"""Writes the updates that stay within their own tasks, and leaves the others to the whole write."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress

from django.db import transaction
from django.utils import timezone

from monitor.lib.postgres import as_columns, execute
from monitor.lib.refusals import Refusal
from monitor.models import Task
from monitor.store import bulk
from monitor.store.changes import RowChanges
from monitor.store.names import label_scenarios, name_tasks
from monitor.store.narrow.parts import Part, load_parts, stuck_among
from monitor.store.narrow.step import ReachesFurther, Step, Update, require
from monitor.store.read import RunKey, run_ids_of, run_rows
from monitor.store.rows import Written

NEIGHBOURS = """
UPDATE monitor_task t
SET completed_parents = completed_parents + c.parents, children = children || c.more::integer[]
FROM unnest(%s::bigint[], %s::integer[], %s::integer[], %s::text[]) AS c(run_id, named_task_id, parents, more)
WHERE (t.run_id, t.named_task_id) = (c.run_id, c.named_task_id)
"""


def write_narrowly(updates: Mapping[RunKey, Update]) -> dict[RunKey, Written]:
    """Those that it leaves out are untouched, and so are their documents. The caller holds the scenarios."""
    steps, now = {}, timezone.now()
    for part in _parts(updates):
        key = part.row.scenario_id, part.row.key
        with suppress(ReachesFurther, Refusal):  # the whole write words the refusal
            steps[key] = Step(part, updates[key], now)
    if not any(it.failed for it in steps.values()):
        return _write(steps) if steps else {}
    # Only the SQL functions say whether a task is stuck, and they judge stored rows.
    with suppress(ReachesFurther), transaction.atomic():
        written = _write(steps)
        require(not stuck_among([it.ids.tasks[name] for it in steps.values() for name in it.failed]))
        return written
    return {}


def _parts(updates: Mapping[RunKey, Update]) -> list[Part]:
    running = [
        key
        for key, it in updates.items()
        if it.document.get("state", "running") == "running" and "finished_at" not in it.document
    ]
    run_ids = run_ids_of(running) if running else []
    wanted = {}
    for run in run_rows(run_ids):
        it = updates[run.scenario_id, run.key]
        if run.state == "running" and not run.dispatched and it.revision in (None, run.revision):
            tasks = it.document["tasks"]
            wanted[run] = {*it.inferred, *(one for it in tasks for one in (it["name"], *it.get("after", ())))}
    return load_parts(wanted)


def _write(steps: dict[RunKey, Step]) -> dict[RunKey, Written]:
    labels = defaultdict[int, dict[str, str | None]](dict)
    for (scenario, _), step in steps.items():
        for name, task in step.tasks.items():
            if name in step.new or task.get("label") != step.part.tasks[name].get("label"):
                labels[scenario][name] = task.get("label") or labels[scenario].get(name)
    named = name_tasks(labels) if labels else {}
    fresh = iter(bulk.reserve_ids(Task, sum(len(it.new) for it in steps.values())))
    writes, written, neighbours = RowChanges(), {}, []
    for key, step in steps.items():
        before, after = step.rows(named.get(key[0], {}), fresh)
        writes.add(before, after)
        written[key] = Written.of(before, after)
        neighbours += step.neighbours()
    writes.write()
    if neighbours:
        execute(NEIGHBOURS, *as_columns(neighbours))
    label_scenarios({key[0] for key, it in steps.items() if it.change.document.keys() & {"owners", "tags"}})
    return written

"""Loads many runs at once: their rows and summaries, without their graphs."""

import json
from collections.abc import Sequence

import numpy as np
from django.db.models import QuerySet

from monitor.analysis.path import path_end, walk_back
from monitor.analysis.precedence import Precedence
from monitor.analysis.scheduling import Scheduling
from monitor.analysis.summary import SPAN, TIMING, PastRun, Records, Summary, summarise
from monitor.lib.postgres import as_tuple, fetch, fetch_binary, fetch_rows
from monitor.models import Run
from monitor.models.runs import NEWEST_FIRST
from monitor.store.read import StoredRun


def past_runs(runs: QuerySet[Run], most: int | None = None) -> list[PastRun]:
    """The latest of those that have ended and have times, the oldest first."""
    newest = runs.filter(duration__isnull=False).order_by(*NEWEST_FIRST)[:most]
    return fetch_rows(PastRun, newest.values_list(*PastRun._fields))[::-1]


def runs_around(runs: QuerySet[Run], row: Run, most: int, most_later: int) -> list[PastRun]:
    """As `past_runs`, ending a few after `row`."""
    later = runs.filter(listed_at__gt=row.listed_at).order_by("listed_at").values_list("listed_at", flat=True)
    return past_runs(runs.filter(listed_at__lte=max(later[:most_later], default=row.listed_at)), most)


def timings_of(run_ids: Sequence[int]) -> list[Records]:
    """Of ended runs, in the order given. One that has been removed or reopened meanwhile has none."""
    if not run_ids:
        return []
    packed = dict(
        fetch_binary("SELECT run_id, timings FROM monitor_runsummary WHERE run_id = ANY(%s)", list(run_ids))
    )
    return [np.frombuffer(packed.get(run_id, b""), TIMING) for run_id in run_ids]


def timings_of_one_task(named_task_id: int, run_ids: Sequence[int]) -> dict[int, np.void]:
    """By run id. Only that task's bytes are read, so the size of the runs does not matter."""
    rows = fetch(
        as_tuple,
        "SELECT run_id, substring(s.timings FROM t.position * %s + 1 FOR %s)"
        " FROM monitor_task t JOIN monitor_runsummary s USING (run_id)"
        " WHERE t.named_task_id = %s AND run_id = ANY(%s)",
        *(TIMING.itemsize, TIMING.itemsize, named_task_id, list(run_ids)),
    )
    return {run_id: np.frombuffer(packed, TIMING)[0] for run_id, packed in rows}


def activity_of(run_ids: Sequence[int]) -> dict[int, Summary]:
    """The summaries of ended runs, without their timings."""
    rows = fetch_binary(
        "SELECT run_id, spans, layout::text, handover FROM monitor_runsummary WHERE run_id = ANY(%s)",
        list(run_ids),
    )
    nothing = np.empty(0, TIMING)
    return {
        run_id: Summary(nothing, np.frombuffer(spans, SPAN), **json.loads(layout), handover=handover)
        for run_id, spans, layout, handover in rows
    }


def summary_so_far(stored: StoredRun, scheduling: Scheduling | None = None) -> Summary:
    """A run gets its stored summary only as it ends."""
    scheduling = scheduling or Scheduling(Precedence(stored.snapshot()))
    last = path_end(scheduling.graph).node
    critical = {step.task.name for step in walk_back(scheduling.graph, last)} if last else set()
    return summarise(scheduling, stored.named_ids, critical)

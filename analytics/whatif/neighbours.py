"""Finds the runs that shared a run's limits."""

from collections.abc import Iterator
from datetime import timedelta
from itertools import accumulate
from typing import cast

import numpy as np
from django.db.models import Q

from analytics.whatif.sharing import Sharer
from monitor.analysis.limits import LEVERS
from monitor.analysis.precedence import Precedence
from monitor.analysis.prediction import Prediction, continued
from monitor.analysis.scheduling import OBSTACLES
from monitor.analysis.snapshot import Snapshot
from monitor.analysis.summary import aligned, typical_work
from monitor.dispatch.plans import TYPICAL_OF_RUNS
from monitor.documents.schema import CapacityDocument
from monitor.documents.states import ACTIVE_RUN_STATES
from monitor.documents.values import given
from monitor.models import Capacity, Run
from monitor.store.history import past_runs, timings_of
from monitor.store.read import StoredRun, load_runs

MOST_RUNS, MOST_TASKS = 400, 20_000
LONGEST_RUN = timedelta(days=30)


def installation_of(row: Run) -> CapacityDocument | None:
    """Its limits as they are today, if they apply to the run."""
    found = Capacity.objects.filter(scope="installation").values(*LEVERS).first() if row.dispatched else None
    return None if found is None else cast(CapacityDocument, given(dict(found)))


def neighbours_of(row: Run, run: Snapshot) -> tuple[list[Sharer], int]:
    """With how many more there were. A run that has waited for nothing had no company that mattered."""
    waits = [w for task in run.tasks.values() for it in task.attempts for w in it.details.get("waits", ())]
    is_going = row.state in ACTIVE_RUN_STATES
    if not (is_going or any(it["reason"] in OBSTACLES for it in waits)):
        return [], 0
    in_the_way = {name.rpartition(" of ")[2] for it in waits for name in it.get("tasks", ())}
    found = sorted(
        _overlapping(row, run, is_going),
        key=lambda it: (
            f"{it.scenario.name}/{it.key}" not in in_the_way,
            it.scenario_id != row.scenario_id,
            abs(it.listed_at - row.listed_at),
        ),
    )
    sizes = accumulate(it.task_count for it in found[:MOST_RUNS])
    kept = load_runs([it.id for it, size in zip(found, sizes, strict=False) if size <= MOST_TASKS])
    return list(_sharers(row, kept)), len(found) - len(kept)


def _sharers(row: Run, others: list[StoredRun]) -> Iterator[Sharer]:
    typicals: dict[object, dict[str, float]] = {}
    for other in others:
        its = other.snapshot()
        if its.active and (prediction := predicted(other.row)):
            its = continued(its, prediction)
        # The dispatcher counts all runs of a scenario against its limit. Other schedulers count each alone.
        owner = other.row.scenario_id if row.dispatched else -other.row.id
        if (plan := (other.row.scenario_id, other.row.version)) not in typicals and row.dispatched:
            typicals[plan] = typical_before(other)
        typical = typicals.get(plan)
        yield Sharer(other.row.id, Precedence(its), typical, 0 if owner == row.scenario_id else owner)


def typical_before(stored: StoredRun) -> dict[str, float]:
    """What the dispatcher knew when it ordered that run."""
    row = stored.row
    before = Run.objects.filter(scenario_id=row.scenario_id, state="finished", finished_at__lte=row.listed_at)
    timings = timings_of([it.id for it in past_runs(before.exclude(id=row.id), TYPICAL_OF_RUNS)])
    table = aligned(timings, np.array(list(stored.named_ids.values())))
    return dict(zip(stored.named_ids, typical_work(table), strict=True))


def _overlapping(row: Run, run: Snapshot, is_going: bool) -> list[Run]:
    pools = list(run.details.get("connections", ()))
    if not (row.dispatched or (pools and row.source_system)):
        return []
    runs = Run.objects.filter(
        dispatched=row.dispatched,
        dependencies_known=True,
        started_at__isnull=False,
        listed_at__range=(run.origin - LONGEST_RUN, run.moment(run.duration)),
    )
    if not row.dispatched:
        runs = runs.filter(
            source=row.source_id,
            source_system=row.source_system,
            scenario__namespace=row.scenario.namespace,
            details__connections__has_any_keys=pools,
        )
    going = Q(state__in=ACTIVE_RUN_STATES)
    runs = runs.filter(going if is_going else going | Q(finished_at__gt=run.origin))
    return [it for it in runs.exclude(id=row.id).select_related("scenario") if not it.stale]


def predicted(row: Run) -> Prediction | None:
    # The forecast is much code to load, and only a run that is running needs it.
    from analytics.milestones.outlook import cached_outlook, outlook_at_hand

    outlook = outlook_at_hand(row)
    return (outlook and outlook.prediction) or cached_outlook(row).prediction

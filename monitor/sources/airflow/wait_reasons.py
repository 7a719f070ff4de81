"""Gives each try of one DAG run the reason for its wait, and asks Airflow who else filled a pool."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from datetime import datetime, timedelta
from functools import partial
from itertools import chain, islice

from monitor.documents.mapped import Instance
from monitor.sources.airflow import waits
from monitor.sources.airflow.catalogue import Catalogue
from monitor.sources.airflow.client import Client, api, parsed
from monitor.sources.airflow.document import Surroundings
from monitor.sources.airflow.replies import DagRun, Try
from monitor.sources.airflow.tries import Tries

WORTH_ASKING = timedelta(seconds=3)  # who else filled a pool
MOST_OTHERS = 1000
ENDED = ["success", "skipped", "failed", "up_for_retry"]


class WaitReasons:
    """It is shown every instance once, and from then on those that have changed."""

    def __init__(self, run: DagRun, around: Surroundings, client: Client, catalogue: Catalogue) -> None:
        self._run, self._around, self._client, self._catalogue = run, around, client, catalogue
        self._slots: dict[Instance, list[tuple[float, float, Try]]] = {}
        self._ends = defaultdict[str, dict[int, list[datetime]]](dict)  # by task and map index

    def explain(self, instances: Mapping[Instance, Tries]) -> None:
        around, made = self._around, {key: it.made() for key, it in instances.items()}
        for key, tries in instances.items():
            queued = [tries.row] if tries.row.state == "queued" else []
            self._slots[key] = [(*span, it) for it in made[key] + queued if (span := waits.slot_held(it))]
            # A skipped one has an end too.
            self._ends[key[0]][key[1]] = [it.end_date for it in (*made[key], tries.row) if it.end_date]
        unexplained = defaultdict(list)
        for tries, it in ((tries, it) for key, tries in instances.items() for it in made[key]):
            if it.try_number not in tries.waits and not tries.resumed(it):
                since = self._ready_since(it) if around.is_version_2 else it.scheduled_when
                if gap := waits.gap_of(it, since):
                    unexplained[it.pool].append((tries, it, gap))
        if unexplained and not self._run.ended:  # someone may just have changed the pool
            self._catalogue.refresh_pools()
        for pool, open_waits in unexplained.items():
            sizes = pool, around.pools.get(pool), around.dag.max_active_tasks
            own = self._holders_during([gap for _, _, gap in open_waits])
            needed = waits.capacities(*sizes, own, [])
            foreign = [
                gap
                for _, it, gap in open_waits
                if gap[1] - gap[0] >= WORTH_ASKING and not waits.wait_for(it, gap, needed)
            ]
            if foreign and pool in around.pools:
                needed = waits.capacities(*sizes, own, self._others_in(pool, foreign))
            for tries, it, gap in open_waits:
                tries.waits[it.try_number] = waits.wait_for(it, gap, needed) or waits.other_wait(gap)

    def _holders_during(self, gaps: Collection[waits.Gap]) -> list[Try]:
        since, until = (it.timestamp() for it in _span_of(gaps))
        return [
            it
            for its in self._slots.values()
            if its
            for start, end, it in its
            if end > since and start < until
        ]

    def _ready_since(self, it: Try) -> datetime | None:
        """Airflow 2 does not record it. It is known for a first try: when its last parent had ended."""
        if it.try_number != 1 or not it.queued_when or it.task_id not in self._around.nodes:
            return None
        parents = self._around.nodes[it.task_id].parents
        ends = (at for one in parents for its in self._ends[one].values() for at in its)
        return max((at for at in (self._run.start_date, *ends) if at and at <= it.queued_when), default=None)

    def _others_in(self, pool: str, gaps: list[waits.Gap]) -> list[Try]:
        start, end = _span_of(gaps)
        path = api("dags", "~", "dagRuns", "~", "taskInstances")
        listed = partial(self._client.rows, path, "task_instances", pool=pool, start_date_lte=end)
        # Airflow 3.0.0 leaves a task with no end out of a list that is filtered by its end.
        rows = chain(listed(state="running"), listed(end_date_gte=start, state=ENDED))
        return [
            it for it in (parsed(Try, row) for row in islice(rows, MOST_OTHERS)) if it.run != self._run.id
        ]


def _span_of(gaps: Collection[waits.Gap]) -> waits.Gap:
    return min(start for start, _ in gaps), max(end for _, end in gaps)

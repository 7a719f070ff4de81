"""Links a scenario that reads a dataset, and never writes it, to those that do."""

import hashlib
from collections.abc import Collection
from datetime import date, timedelta
from functools import lru_cache, partial
from typing import NamedTuple
from uuid import UUID

from django.db import transaction

from monitor.documents.schema import TaskDocument
from monitor.lib import cache
from monitor.lib.postgres import as_columns, as_tuple, fetch
from monitor.models import DatasetUse, Scenario, ScenarioLink
from monitor.sources.airflow.declaring import Link, restate
from monitor.sources.openlineage.facts import Heard
from monitor.store.link_map import forget_link_map

# A use is stamped weekly, and outlasts a month of its scenario's runs without it.
RESTAMPED_AFTER, DROPPED_AFTER = timedelta(days=7), timedelta(days=45)
REMEMBERED_SECONDS = 3600
# Or a writer and a reader that are first seen together could miss each other.
TAKE_TURN = "SELECT pg_advisory_xact_lock('monitor_datasetuse'::regclass::oid::bigint)"
LINKS = """
SELECT DISTINCT reader.id, writer.namespace, writer.name, w.task, reader.namespace, reader.name, r.task
FROM monitor_datasetuse r JOIN monitor_datasetuse w ON w.dataset = r.dataset AND w.writes
JOIN monitor_scenario reader ON reader.id = r.scenario_id
JOIN monitor_scenario writer ON writer.id = w.scenario_id
WHERE r.scenario_id = ANY (%s) AND NOT r.writes AND NOT EXISTS (
    SELECT FROM monitor_datasetuse WHERE (dataset, scenario_id) = (r.dataset, r.scenario_id) AND writes
)
"""
STAMP = """
INSERT INTO monitor_datasetuse AS old (scenario_id, seen_on, dataset, task, writes)
SELECT %s, %s, * FROM unnest(%s::uuid[], %s::text[], %s::boolean[])
ON CONFLICT (scenario_id, dataset, task, writes)
DO UPDATE SET seen_on = greatest(old.seen_on, excluded.seen_on)
RETURNING dataset, task, writes, xmax = 0
"""
DROP = """
DELETE FROM monitor_datasetuse WHERE scenario_id = %s
    AND seen_on < (SELECT max(seen_on) FROM monitor_datasetuse WHERE scenario_id = %s) - %s
RETURNING dataset, task, writes
"""
KNOWN = "SELECT dataset, task, writes, seen_on FROM monitor_datasetuse WHERE scenario_id = %s"


class Use(NamedTuple):
    dataset: UUID
    task: str
    writes: bool


class _Known:
    """A scenario's uses, each with the day of its stamp."""

    def __init__(self, scenario_id: int) -> None:
        self.days, self.written, self.latest = dict[Use, date](), set[UUID](), date.min
        for *use, seen_on in fetch(as_tuple, KNOWN, scenario_id):
            self.add(Use(*use), seen_on)

    def add(self, use: Use, day: date) -> None:
        self.days[use], self.latest = day, max(day, self.latest)
        if use.writes:
            self.written.add(use.dataset)

    def is_news(self, use: Use, day: date) -> bool:
        is_of_its_own = not use.writes and use.dataset in self.written
        return not is_of_its_own and self.days.get(use, date.min) < day - RESTAMPED_AFTER


def note_uses(scenario_id: int, tasks: list[TaskDocument], members: list[Heard]) -> None:
    """What is known already costs no query."""
    using = [it for it in members if it.fact.inputs or it.fact.outputs]
    if not using:
        return
    day, known = max(it.last_at for it in using).date(), _known(scenario_id)
    if news := {it for it in _uses(tasks, using) if known.is_news(it, day)}:
        # Afterwards, so that nobody waits for a turn while holding scenarios.
        transaction.on_commit(partial(_keep, scenario_id, news, day), robust=True)


def unlink(namespace: str, scenario: str) -> None:
    """Of a scenario that has turned out not to be one."""
    links = ScenarioLink.objects.filter(origin="dataset", upstream_namespace=namespace, upstream=scenario)
    if links.delete()[0]:
        forget_link_map()


def _uses(tasks: list[TaskDocument], using: list[Heard]) -> set[Use]:
    of_run = {it.get("id"): task["name"] for task in tasks for it in task.get("attempts", ())}
    of_run |= {it.run_id: it.fact.dbt.node for it in using if it.fact.dbt and it.fact.dbt.checks is None}
    named = [(task, it.fact) for it in using if (task := it.fact.task or of_run.get(it.run_id))]
    writes = {(name, task, True) for task, fact in named for name in fact.outputs}
    written = {name for name, _, _ in writes}
    reads = {(name, task, False) for task, fact in named for name in fact.inputs if name not in written}
    return {Use(_digest(name), task, is_written) for name, task, is_written in writes | reads}


@lru_cache(maxsize=20_000)
def _digest(name: str) -> UUID:
    return UUID(bytes=hashlib.blake2b(name.encode(), digest_size=16).digest())


def _known(scenario_id: int) -> _Known:
    key = "dataset uses", scenario_id
    return cache.cached(key, partial(_Known, scenario_id), REMEMBERED_SECONDS, lambda it: len(it.days) // 4)


def _keep(scenario_id: int, uses: set[Use], day: date) -> None:
    known, dropped = _known(scenario_id), list[Use]()
    with transaction.atomic():
        fetch(str, TAKE_TURN)
        if not Scenario.objects.filter(id=scenario_id).exists():
            return
        stamped = fetch(as_tuple, STAMP, scenario_id, day, *as_columns(uses))
        if day != known.latest:  # or nothing has grown old since the last look
            dropped = fetch(Use, DROP, scenario_id, scenario_id, DROPPED_AFTER)
        if changed := {Use(*use) for *use, is_new in stamped if is_new} ^ set(dropped):
            _relink(scenario_id, changed)
    for use in uses:
        known.add(use, day)
    if dropped:
        cache.delete(("dataset uses", scenario_id))


def _relink(scenario_id: int, changed: Collection[Use]) -> None:
    reads = DatasetUse.objects.filter(dataset__in={it.dataset for it in changed if it.writes}, writes=False)
    own = [scenario_id] * (not all(it.writes for it in changed))
    if readers := list({*own, *reads.values_list("scenario_id", flat=True)}):
        restate(readers, set(fetch(Link, LINKS, readers)), origin="dataset", kind="wait")

"""Keeps what OpenLineage events say, and works out their runs from it."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import nullcontext
from datetime import timedelta
from typing import Any

from django.db import transaction
from pydantic_core import to_json

from monitor.documents.merge import copy_messages
from monitor.documents.schema import RunDocument
from monitor.documents.validation import validated
from monitor.lib.postgres import as_tuple, fetch, fetch_prepared
from monitor.lib.refusals import place, quote
from monitor.models import LineageFact, Run, Scenario, Source
from monitor.sources.airflow.naming import BY_EVENTS, BY_REST
from monitor.sources.openlineage import jobs
from monitor.sources.openlineage.dag_runs import run_of_dag
from monitor.sources.openlineage.facts import FACT, Group, Heard, Notice
from monitor.sources.openlineage.filing import members_of
from monitor.store.names import lock_scenarios
from monitor.store.read import StoredRun, load_runs
from monitor.store.removal import remove_runs

ROWS_PER_INSERT, RUNS_AT_ONCE = 5000, 200
SOURCE_SYSTEMS = BY_EVENTS, BY_REST, jobs.SOURCE_SYSTEM  # of the runs that events may tell of
SKEW = timedelta(seconds=5)
KEEP = """
WITH given AS (
    SELECT * FROM json_to_recordset(%s::json) AS e(
        digest uuid, namespace text, scenario text, key text, run_id text, scope text, at timestamptz,
        data text
    )
), kept AS (
    INSERT INTO monitor_lineagefact AS f
        (digest, namespace, scenario, key, run_id, scope, first_at, last_at, data)
    SELECT digest, namespace, scenario, key, run_id, scope, min(at), max(at), data FROM given
    GROUP BY digest, namespace, scenario, key, run_id, scope, data ORDER BY digest
    ON CONFLICT (digest) DO UPDATE
    SET first_at = least(f.first_at, excluded.first_at), last_at = greatest(f.last_at, excluded.last_at)
)
INSERT INTO monitor_lineagenews (namespace, scenario, key, run_id, sender, happened_at)
SELECT namespace, scenario, key, run_id, %s, at FROM given WHERE %s RETURNING id
"""
FACTS = """
SELECT own.place - 1, run_id, first_at, last_at, data, f.namespace, f.scenario, f.key
FROM (
    SELECT DISTINCT place, scope, unnest(ARRAY[run_id, wanted.key]) AS run_id
    FROM unnest(%s::text[], %s::text[], %s::text[]) WITH ORDINALITY AS wanted(namespace, scenario, key, place)
    CROSS JOIN LATERAL (
        SELECT scope, run_id FROM monitor_lineagefact
        WHERE (key, scenario, namespace) = (wanted.key, wanted.scenario, wanted.namespace) OFFSET 0
    ) filed
) own
CROSS JOIN LATERAL (
    SELECT namespace, scenario, key, first_at, last_at, data FROM monitor_lineagefact
    WHERE run_id = own.run_id AND scope = own.scope OFFSET 0
) f
"""
SYNCED = "SELECT id FROM monitor_run WHERE scenario_id = ANY (%s) AND key = ANY (%s) AND source_system = %s"
TOUCHED = """
SELECT DISTINCT f.* FROM unnest(%s::text[]) AS given(id) CROSS JOIN LATERAL (
    SELECT namespace, scenario, key FROM monitor_lineagefact WHERE key = id OR run_id = id OFFSET 0
) f
"""


def keep(notices: list[Notice], sender: str | None = None) -> None:
    """With a sender, their runs are also queued for `monitor.sources.openlineage.folding`."""
    rows = [
        {
            "digest": it.digest,
            **it.group._asdict(),
            "run_id": it.run_id,
            "scope": it.scope,
            "at": it.at,
            "data": it.data,
        }
        for it in notices
    ]
    rows.sort(key=lambda row: str(row["digest"]))  # so that two senders of the same events cannot deadlock
    with transaction.atomic() if len(rows) > ROWS_PER_INSERT else nullcontext():
        for first in range(0, len(rows), ROWS_PER_INSERT):
            fetch_prepared(
                KEEP, [to_json(rows[first : first + ROWS_PER_INSERT]).decode(), sender, bool(sender)]
            )


def touched_by(run_ids: Collection[str]) -> set[Group]:
    """The runs that have one of these as a job, or as their parent."""
    return set(fetch(Group, TOUCHED, list(run_ids)))


def batches(groups: Iterable[Group]) -> Iterator[list[Group]]:
    ordered = sorted(groups)
    for first in range(0, len(ordered), RUNS_AT_ONCE):
        yield ordered[first : first + RUNS_AT_ONCE]


def forget(groups: Iterable[Group]) -> None:
    for group in groups:
        LineageFact.objects.filter(**group._asdict()).delete()


def documents_of(groups: list[Group], settings: dict[str, Any]) -> Iterator[RunDocument]:
    """In a transaction. The facts are read under the scenario's lock, so the last to write has them all."""
    scenario_ids = lock_scenarios({group[:2] for group in groups}, examples=False)
    heard, by_rest = _heard_of(groups), _read_by_rest(groups, scenario_ids.values())
    for group, its in zip(groups, heard, strict=True):
        with place(f"scenario {quote(group.scenario)}"), place(f"run {quote(group.key)}"):
            document = _document(group, its, by_rest.get(group), settings)
        if document:
            yield document
        else:
            _remove(scenario_ids[group[:2]], group.key)


def _heard_of(groups: list[Group]) -> list[list[Heard]]:
    heard: list[list[Heard]] = [[] for _ in groups]
    columns = map(list, zip(*groups, strict=True))
    for at, run_id, first_at, last_at, data, *group in fetch(as_tuple, FACTS, *columns):
        heard[at].append(Heard(run_id, first_at, last_at, FACT.validate_json(data), data, Group(*group)))
    return heard


def _read_by_rest(groups: list[Group], scenario_ids: Iterable[int]) -> dict[Group, StoredRun]:
    keys = [group.key for group in groups]
    runs = load_runs(fetch(int, SYNCED, list(scenario_ids), keys, BY_REST))
    return {Group(it.row.scenario.namespace, it.row.scenario.name, it.row.key): it for it in runs}


def _remove(scenario_id: int, key: str) -> None:
    """Its events have turned out to belong to another run."""
    runs = Run.objects.filter(scenario_id=scenario_id, key=key, source_system=jobs.SOURCE_SYSTEM)
    remove_runs(runs, with_events=False)
    unused = Scenario.objects.filter(named_tasks=None, runs=None, expectation=None, applied=None)
    unused.filter(id=scenario_id).delete()


def _document(
    group: Group, heard: list[Heard], synced: StoredRun | None, settings: dict[str, Any]
) -> RunDocument | None:
    members = members_of(group, heard)
    if not (of_airflow := [it for it in members if it.fact.role != "job"]):
        raw = jobs.run_of_jobs(group, members, [it for it in heard if it.run_id == group.key])
        return validated(raw | settings) if raw else None
    document = validated(run_of_dag(group, of_airflow) | settings)
    if synced is None:
        return document
    by_rest, is_followed = synced.document, _is_followed(synced.row)
    if _began_anew(by_rest, document) and not is_followed:
        return document
    if is_followed or _began_anew(document, by_rest) or not _has_news(by_rest, document):
        copy_messages(document, by_rest)  # why a try failed is all that the REST API lacks
        return by_rest
    kept: Any = {key: value for key, value in by_rest.items() if key in ("source_system", "connections")}
    return validated(run_of_dag(group, of_airflow, by_rest) | settings | kept)


def _began_anew(old: RunDocument, new: RunDocument) -> bool:
    """It was deleted and triggered again, so a try of the old one starts in the new after its end."""
    ends = {
        (task["name"], it.get("id")): it.get("finished_at")
        for task in old["tasks"]
        for it in task["attempts"]
    }
    return any(
        (end := ends.get((task["name"], it.get("id")))) and it.get("started_at", end) > end + SKEW
        for task in new["tasks"]
        for it in task["attempts"]
    )


def _is_followed(run: Run) -> bool:
    sources = Source.objects.filter(id=run.source_id or 0)
    return any(it.status == "current" for source in sources for it in source.peers())


def _has_news(stored: RunDocument, document: RunDocument) -> bool:
    def steps(run: RunDocument) -> set[object]:
        tries = {
            (task["name"], it.get("id"), "outcome" in it) for task in run["tasks"] for it in task["attempts"]
        }
        return {*tries, "finished_at" in run}

    return bool(steps(document) - steps(stored) - {False})

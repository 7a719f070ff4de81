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
from monitor.documents.values import given
from monitor.lib.postgres import as_tuple, fetch, fetch_prepared
from monitor.lib.refusals import place, quote
from monitor.models import LineageFact, Run, Scenario, Source
from monitor.sources.airflow.naming import BY_EVENTS, BY_REST
from monitor.sources.airflow.references import copy_links, within_limits
from monitor.sources.context import Options, Reading
from monitor.sources.openlineage import datasets, jobs
from monitor.sources.openlineage.dag_runs import run_of_dag
from monitor.sources.openlineage.dbt_runs import is_of_dbt, reading_of_dbt
from monitor.sources.openlineage.facts import FACT, Group, Heard, Notice
from monitor.sources.openlineage.filing import members_of
from monitor.sources.openlineage.relatives import Relatives
from monitor.store.names import lock_scenarios
from monitor.store.read import StoredRun, load_runs
from monitor.store.removal import remove_runs

ROWS_PER_INSERT, RUNS_AT_ONCE = 5000, 200
SOURCE_SYSTEMS = BY_EVENTS, BY_REST, jobs.SOURCE_SYSTEM  # of the runs that events may tell of
SKEW = timedelta(seconds=5)
# In place of a fact: it files another run's id under a run, which is then worked out with that one's facts.
MENTION = "mention"
KEEP = f"""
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
SELECT namespace, scenario, key, run_id, %s, at FROM given WHERE %s AND data <> '{MENTION}'
RETURNING id
"""
FACTS = f"""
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
    WHERE run_id = own.run_id AND scope = own.scope AND data <> '{MENTION}' OFFSET 0
) f
"""
SYNCED = "SELECT id FROM monitor_run WHERE scenario_id = ANY (%s) AND key = ANY (%s) AND source_system = %s"
TOUCHED = """
SELECT DISTINCT f.* FROM unnest(%s::text[]) AS given(id) CROSS JOIN LATERAL (
    SELECT namespace, scenario, key, CASE WHEN run_id <> id THEN run_id END AS child
    FROM monitor_lineagefact WHERE key = id OR run_id = id OFFSET 0
) f
"""
NESTED = "SELECT DISTINCT namespace, scenario, key FROM monitor_lineagefact WHERE key = ANY (%s)"
# A job's late events change which task or attempt each later run of it is, under the same parent.
RENUMBERED = """
SELECT DISTINCT s.namespace, s.name, r.key FROM unnest(%s::text[]) AS given(id) CROSS JOIN LATERAL (
    SELECT key, first_at, data::json -> 'job' ->> 1 AS job FROM monitor_lineagefact
    WHERE run_id = id AND key <> id AND starts_with(data, '{"role":"job"') OFFSET 0
) f JOIN monitor_scenario s ON s.name = f.job CROSS JOIN LATERAL (
    SELECT key FROM monitor_run
    WHERE scenario_id = s.id AND listed_at BETWEEN f.first_at AND f.first_at + interval '1 day' OFFSET 0
) r WHERE EXISTS (SELECT FROM monitor_lineagefact WHERE run_id = r.key AND key = f.key OFFSET 0)
"""


def keep(notices: list[Notice], sender: str | None = None) -> None:
    """With a sender, their runs are also queued for `monitor.sources.openlineage.folding`."""
    notices = [it for it in notices if it.is_needed]
    mentions = [it._replace(run_id=other, data=MENTION) for it in notices for other in it.mentions]
    mentions += [it._replace(group=it.heads, data=MENTION) for it in notices if it.heads]
    rows = [
        {
            "digest": it.digest,
            **it.group._asdict(),
            "run_id": it.run_id,
            "scope": it.scope,
            "at": it.at,
            "data": it.data,
        }
        for it in (*notices, *mentions)
    ]
    rows.sort(key=lambda row: str(row["digest"]))  # so that two senders of the same events cannot deadlock
    with transaction.atomic() if len(rows) > ROWS_PER_INSERT else nullcontext():
        for first in range(0, len(rows), ROWS_PER_INSERT):
            fetch_prepared(
                KEEP, [to_json(rows[first : first + ROWS_PER_INSERT]).decode(), sender, bool(sender)]
            )


def touched_by(run_ids: Collection[str]) -> set[Group]:
    """The runs that have one of these as a job, as their parent or its parent, or as their cause."""
    # As one query, its estimated cost makes PostgreSQL compile it, which takes ten times as long as these.
    rows = fetch(as_tuple, TOUCHED, list(run_ids))
    children = [child for *_, child in rows if child]
    nested = fetch(Group, NESTED, children) if children else []
    return {*(Group(*row[:3]) for row in rows), *nested, *fetch(Group, RENUMBERED, list(run_ids))}


def batches(groups: Iterable[Group]) -> Iterator[list[Group]]:
    ordered = sorted(groups)
    for first in range(0, len(ordered), RUNS_AT_ONCE):
        yield ordered[first : first + RUNS_AT_ONCE]


def forget(groups: Iterable[Group]) -> None:
    for group in groups:
        LineageFact.objects.filter(**group._asdict()).delete()


def readings_of(groups: list[Group], options: Options) -> Iterator[Reading]:
    """In a transaction. The facts are read under the scenario's lock, so the last to write has them all."""
    scenario_ids = lock_scenarios({group[:2] for group in groups}, examples=False)
    heard, by_rest = _heard_of(groups), _read_by_rest(groups, scenario_ids.values())
    relatives = Relatives(lambda group: _heard_of([group])[0])
    settings = given({"limit": options.limit, "timezone": options.timezone})
    unused = []
    reading: Reading | None
    for group, its in zip(groups, heard, strict=True):
        with place(f"scenario {quote(group.scenario)}"), place(f"run {quote(group.key)}"):
            members = members_of(group, its)
            if is_of_dbt(group, members, its):
                reading = reading_of_dbt(
                    group, members, its, relatives.container(group, members, its), options
                )
            else:
                document = _document(group, members, its, by_rest.get(group), settings, relatives)
                reading = Reading(document, group, replaces=SOURCE_SYSTEMS) if document else None
        if not reading or reading.document["scenario"] != group.scenario:
            unused.append(group)
        if reading:
            name = group.namespace, reading.document["scenario"]
            scenario_id = scenario_ids.get(name) or lock_scenarios([name], examples=False)[name]
            datasets.note_uses(scenario_id, reading.document, members)
            yield reading
    for group in unused:
        _remove(scenario_ids[group[:2]], group)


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


def _remove(scenario_id: int, group: Group) -> None:
    """Its events have turned out to belong to another run."""
    runs = Run.objects.filter(scenario_id=scenario_id, key=group.key, source_system=jobs.SOURCE_SYSTEM)
    if remove_runs(runs, with_events=False) and not Scenario.objects.filter(id=scenario_id).exists():
        datasets.unlink(*group[:2])
    unused = Scenario.objects.filter(named_tasks=None, runs=None, expectation=None, applied=None)
    unused.filter(id=scenario_id).delete()


def _document(
    group: Group,
    members: list[Heard],
    heard: list[Heard],
    synced: StoredRun | None,
    settings: dict[str, Any],
    relatives: Relatives,
) -> RunDocument | None:
    if not (of_airflow := [it for it in members if it.fact.role != "job"]):
        raw = jobs.run_of_jobs(group, members, [it for it in heard if it.run_id == group.key])
        if not raw or relatives.only_wraps_dbt(group, members, heard):
            return None
        return validated(raw | settings | given({"inside": relatives.container(group, members, heard)}))
    causes = relatives.causes(group, of_airflow, heard)
    settings = settings | given({"triggered_by": causes or None})
    document = validated(within_limits(run_of_dag(group, of_airflow) | settings))
    if synced is None:
        return document
    by_rest, is_followed = synced.document, _is_followed(synced.row)
    if _began_anew(by_rest, document) and not is_followed:
        return document
    is_outdated = _began_anew(document, by_rest)
    if is_followed or is_outdated or not _has_news(by_rest, document):
        copy_messages(document, by_rest)  # where its log could not be read
        if not is_outdated and document.get("planned_at") == by_rest.get("planned_at"):
            copy_links(document, by_rest)
        return by_rest
    kept: Any = {key: value for key, value in by_rest.items() if key in ("source_system", "connections")}
    both = validated(within_limits(run_of_dag(group, of_airflow, by_rest) | settings | kept))
    copy_links(by_rest, both)
    copy_messages(by_rest, both, overwrite=True)
    return both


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

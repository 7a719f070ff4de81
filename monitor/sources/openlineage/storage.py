"""Keeps what OpenLineage events say, and finds it again."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import nullcontext
from datetime import datetime

from django.db import transaction
from pydantic_core import to_json

from monitor.lib.postgres import as_columns, as_tuple, fetch, fetch_prepared
from monitor.models import LineageFact
from monitor.sources.openlineage.facts import FACT, Group, Heard, Notice, by_run_id

ROWS_PER_INSERT, RUNS_AT_ONCE = 5000, 200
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
FACTS_UNDER = f"""
SELECT run_id, first_at, last_at, data, namespace, scenario, key FROM unnest(%s::text[]) AS given(id)
CROSS JOIN LATERAL (SELECT * FROM monitor_lineagefact WHERE run_id = id AND data <> '{MENTION}' OFFSET 0) f
"""
TOUCHED = """
SELECT DISTINCT id, f.* FROM unnest(%s::text[]) AS given(id) CROSS JOIN LATERAL (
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


def touched_by(news: Collection[tuple[Group, str]]) -> set[Group]:
    """Takes OpenLineage run ids, each with the run that its event named. Gives the other runs that have
    one of them as a job, as their parent or its parent, or as their cause."""
    run_ids = list({run_id for _, run_id in news})
    # As one query, its estimated cost makes PostgreSQL compile it, which takes ten times as long as these.
    rows = fetch(as_tuple, TOUCHED, run_ids)
    children = [child for *_, child in rows if child]
    nested = fetch(Group, NESTED, children) if children else []
    others = {group for row in rows if (group := Group(*row[1:4]), row[0]) not in news}
    return {*others, *nested, *fetch(Group, RENUMBERED, run_ids)}


def batches(groups: Iterable[Group]) -> Iterator[list[Group]]:
    ordered = sorted(groups)
    for first in range(0, len(ordered), RUNS_AT_ONCE):
        yield ordered[first : first + RUNS_AT_ONCE]


def forget(groups: Iterable[Group]) -> None:
    for group in groups:
        LineageFact.objects.filter(**group._asdict()).delete()


def heard_of(groups: list[Group]) -> list[list[Heard]]:
    heard: list[list[Heard]] = [[] for _ in groups]
    columns = as_columns(groups)
    for at, *row in fetch(as_tuple, FACTS, *columns):
        heard[at].append(_heard(*row))
    return heard


def heard_under(run_ids: Collection[str]) -> defaultdict[str, list[Heard]]:
    return by_run_id(fetch(_heard, FACTS_UNDER, list(run_ids)))


def _heard(run_id: str, first_at: datetime, last_at: datetime, data: str, *group: str) -> Heard:
    return Heard(run_id, first_at, last_at, FACT.validate_json(data), data, Group(*group))

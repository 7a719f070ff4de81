"""Finds the runs that references mean, and the references that mean a run."""

from collections.abc import Collection, Sequence
from datetime import datetime, timedelta
from typing import Literal, NamedTuple

from pydantic_core import to_json

from monitor.documents.references import FROM_UPSTREAM, Field, Target
from monitor.lib.postgres import fetch
from monitor.models import Run, RunLink
from monitor.store.rows import LinkRow

SKEW = timedelta(seconds=5)  # between the clocks of two sources
CANDIDATES = 10
# Among the runs of a date, or of all dates, it is the one whose task had last begun by that moment.
RESOLVE = f"""
SELECT CASE
    WHEN w.key <> '' THEN (SELECT id FROM monitor_run WHERE scenario_id = s.id AND key = w.key)
    WHEN w.logical_date IS NOT NULL THEN coalesce(
        (SELECT max(id) FROM monitor_run WHERE scenario_id = s.id AND logical_date = w.logical_date),
        (
            SELECT max(id) FROM monitor_run
            WHERE scenario_id = s.id AND logical_date IS NULL AND planned_at = w.logical_date
                AND listed_at BETWEEN w.logical_date AND w.logical_date + interval '1 day'
        )
    )
    WHEN w.is_started_then THEN (
        SELECT id FROM monitor_run WHERE scenario_id = s.id AND (w.date IS NULL OR date = w.date)
            AND listed_at BETWEEN w.since AND w.since + interval '1 day' ORDER BY listed_at, id LIMIT 1
    )
    ELSE coalesce(
        (
            SELECT r.id FROM (
                SELECT id, listed_at, finished_at FROM monitor_run
                WHERE scenario_id = s.id AND listed_at <= w.by AND (w.date IS NULL OR date = w.date)
                ORDER BY listed_at DESC LIMIT {CANDIDATES}
            ) r LEFT JOIN LATERAL (
                SELECT max(a.started_at) AS began FROM monitor_namedtask n
                JOIN monitor_task t ON t.named_task_id = n.id AND t.run_id = r.id
                JOIN monitor_attempt a ON a.task_id = t.id
                WHERE n.scenario_id = s.id AND n.name = w.task AND a.started_at <= w.by
            ) its ON true
            WHERE w.date IS NOT NULL OR r.finished_at IS NULL OR r.finished_at > coalesce(w.since, (
                SELECT max(listed_at) FROM monitor_run
                WHERE scenario_id = w.own_scenario AND listed_at < w.own_start
            ), w.by - interval '1 day')
            ORDER BY coalesce(its.began, r.listed_at) DESC, r.id DESC LIMIT 1
        ),
        (SELECT id FROM monitor_run WHERE scenario_id = s.id AND date = w.date ORDER BY listed_at LIMIT 1)
    )
END, (SELECT min(listed_at) FROM monitor_run WHERE scenario_id = s.id)
FROM json_to_recordset(%s::json) AS w(
    place integer, namespace text, scenario text, key text, date date, logical_date timestamptz, task text,
    by timestamptz, since timestamptz, own_scenario integer, own_start timestamptz, is_started_then boolean
) LEFT JOIN monitor_scenario s ON (s.name, s.namespace) = (w.scenario, w.namespace)
ORDER BY w.place
"""
NAMING = f"""
SELECT r.id, own.scenario_id, {", ".join(f"l.{column}" for column in LinkRow._fields)}
FROM monitor_run r JOIN monitor_scenario s ON s.id = r.scenario_id CROSS JOIN LATERAL (
    SELECT * FROM monitor_runlink WHERE scenario = s.name AND key = r.key
    UNION ALL SELECT * FROM monitor_runlink WHERE scenario = s.name AND key = '' AND date <> '' AND date IN (
        r.date::text,
        regexp_replace(to_char(
            coalesce(r.logical_date, r.planned_at) AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"'
        ), '\\.0+Z', 'Z')
    )
    UNION ALL SELECT * FROM monitor_runlink WHERE scenario = s.name AND key = '' AND date = ''
        AND at >= r.listed_at - interval '5 s' AND at <= coalesce(r.finished_at + interval '1 h', 'infinity')
    UNION ALL SELECT * FROM monitor_runlink WHERE scenario = s.name AND key = '' AND date = ''
        AND at >= r.listed_at - interval '1 day' AND at < r.listed_at - interval '5 s' AND field = 'triggers'
) l JOIN monitor_run own ON own.id = l.run_id
WHERE r.id = ANY (%s) AND l.namespace = s.namespace AND l.field = ANY (%s) ORDER BY l.at, l.id
"""

Absence = Literal["unknown", "pruned", "absent"]


class Wanted(NamedTuple):
    target: Target
    by: datetime  # when the run that refers to it needed it
    own_scenario: int = 0
    own_start: datetime | None = None  # a target that ended before its previous run began was that one's
    since: datetime | None = None  # in place of that rule, the target had not ended by then
    is_started_then: bool = False  # it is the first run to begin after `since`


class Resolved(NamedTuple):
    run_id: int | None
    oldest: datetime | None  # of the scenario's stored runs

    def absence(self, needed_at: datetime) -> Absence:
        return "unknown" if self.oldest is None else "pruned" if self.oldest > needed_at else "absent"


class Mention(NamedTuple):
    """Another run's reference to a run."""

    run_id: int
    link: LinkRow


def resolve(wanted: Sequence[Wanted]) -> list[Resolved]:
    """In their order, with one query."""
    if not wanted:
        return []
    rows = [
        it._asdict()
        | it.target._asdict()
        | {
            "place": place,
            "target": None,
            "by": it.by + SKEW,
            "logical_date": it.target.logical_date or None,
            "date": None if it.target.logical_date else it.target.date or None,
        }
        for place, it in enumerate(wanted)
    ]
    return fetch(Resolved, RESOLVE, to_json(rows).decode())


def wanted_by(field: str, target: Target, began: datetime, own_scenario: int) -> Wanted:
    """For a reference that a run had when it began; or, with `triggers`, when its task did."""
    since = began - SKEW if field in FROM_UPSTREAM else None
    return Wanted(target, began, own_scenario, began, since, field == "triggers")


def mentions_of(runs: Collection[Run], fields: Sequence[Field]) -> list[Mention]:
    """The references in those fields that mean one of these runs, the oldest first."""
    if not runs:
        return []
    found = fetch(
        lambda run_id, scenario_id, *link: (scenario_id, Mention(run_id, LinkRow(*link))),
        *(NAMING, [it.id for it in runs], list(fields)),
    )
    vague = [(scenario_id, it) for scenario_id, it in found if not it.link.key]
    meant = resolve([wanted_by(it.link.field, target_of(it.link), it.link.at, own) for own, it in vague])
    others = {it for (_, it), resolved in zip(vague, meant, strict=True) if resolved.run_id != it.run_id}
    return [it for _, it in found if it not in others]


def target_of(link: LinkRow | RunLink) -> Target:
    return Target(link.namespace, link.scenario, link.key, link.date, link.task, link.attempt)

"""Finds the links that lead into runs, a whole level of them at a time."""

from collections.abc import Collection, Iterator
from datetime import datetime, timedelta
from itertools import pairwise, takewhile
from typing import NamedTuple

from django.utils import timezone

from monitor.documents.references import KIND_OF, Kind, Target, stated_links
from monitor.documents.schema import TaskDocument
from monitor.documents.states import COMPLETED
from monitor.lib.postgres import as_tuple, fetch
from monitor.models import Run
from monitor.store.link_map import link_map, name_of
from monitor.store.read import StoredRun, cached_runs
from monitor.store.resolving import Resolved, Wanted, mentions_of, resolve, target_of, wanted_by

ABSENCES = {
    "unknown": "No run of {scenario} is stored, so the link to it leads nowhere.",
    "pruned": "{run} is older than the stored runs of {scenario}, so it has probably been pruned.",
    "absent": "{run} has not come.",
}
SOON_AFTER = timedelta(minutes=1)
FAILED, REPAIRED_WITHIN, MOST_REPAIRS = ("error", "cancelled"), timedelta(days=1), 5
REPAIRED_BY = 0.75  # of the way to the next regular run
RUNS_BEFORE = f"""
SELECT own.id, r.id, r.state, r.listed_at FROM monitor_run own CROSS JOIN LATERAL (
    SELECT id, state, listed_at FROM monitor_run
    WHERE scenario_id = own.scenario_id AND listed_at < own.listed_at AND run_type IS DISTINCT FROM 'backfill'
    ORDER BY listed_at DESC LIMIT {MOST_REPAIRS + 2}
) r WHERE own.id = ANY (%s) ORDER BY r.listed_at DESC
"""
TRIGGERS_ABOVE = """
WITH RECURSIVE above(id, tasks) AS (
    SELECT unnest(%s::bigint[]), 0
    UNION SELECT r.id::bigint, r.task_count FROM above
    JOIN monitor_runlink l ON l.run_id = above.id AND l.field = 'triggered_by'
    JOIN monitor_scenario s ON (s.name, s.namespace) = (l.scenario, l.namespace)
    JOIN monitor_run r ON (r.scenario_id, r.key) = (s.id, l.key)
) SELECT id FROM (SELECT id, tasks FROM above LIMIT 50) near WHERE tasks < 2000
"""


class Found(NamedTuple):
    """A link between two runs, by their ids. `above` feeds `below`, and either may be missing."""

    kind: Kind
    above: int | None
    above_task: str
    below: int | None
    task: str
    target: Target
    origin: str = "runs"
    absence: str = ""


class Finder:
    """It remembers what it has read, so that chains which share runs load them once."""

    def __init__(self, at: datetime | None = None) -> None:
        self.at = at
        self.runs: dict[int, StoredRun] = {}
        self.repairs: dict[int, StoredRun | None] = {}  # the failed run that each was started in place of
        self._links: dict[int, list[Found]] = {}

    def load(self, run_ids: Collection[int]) -> list[StoredRun]:
        self.runs |= {it.row.id: it for it in cached_runs([it for it in run_ids if it not in self.runs])}
        return [self.runs[it] for it in run_ids if it in self.runs]

    def links_of(self, runs: Collection[StoredRun]) -> list[Found]:
        """Those that they depend on, and those to the tasks that contain them."""
        self._read(runs)
        self._add_repairs([it for it in runs if it.row.id not in self.repairs and self._is_by_hand(it)])
        return [link for it in runs for link in self._links[it.row.id]]

    def read_ahead(self, runs: Collection[StoredRun]) -> None:
        """A long line of triggers would otherwise cost the queries of a level for each."""
        if ids := [
            it.row.id for it in runs if "triggered_by" in it.document and it.row.id not in self._links
        ]:
            self._read(self.load(fetch(int, TRIGGERS_ABOVE, ids)))

    def repaired(self, stored: StoredRun) -> StoredRun:
        """The latest run that was started by hand in place of a failed one; or else that one itself."""
        row = stored.row
        if row.state not in FAILED:
            return stored
        until = min(row.listed_at + REPAIRED_WITHIN, self.at or timezone.now())
        later = Run.objects.filter(
            scenario_id=row.scenario_id, run_type="triggered", listed_at__range=(row.listed_at, until)
        )
        runs = self.load(list(later.order_by("listed_at").values_list("id", flat=True)[: MOST_REPAIRS + 1]))
        self.links_of(runs)
        its = [it for it in runs if (failed := self.repairs.get(it.row.id)) and failed.row.id == row.id]
        return its[-1] if its else stored

    def _read(self, runs: Collection[StoredRun]) -> None:
        if new := [it for it in runs if it.row.id not in self._links]:
            self._links |= {it.row.id: [] for it in new}
            self._add_own(new)
            self._add_mentions(new)

    def _is_by_hand(self, stored: StoredRun) -> bool:
        causes = (it for it in self._links[stored.row.id] if it.kind != "wait" and it.origin == "runs")
        return stored.row.run_type == "triggered" and not any(
            it.kind == "trigger" or it.above == stored.row.id for it in causes
        )

    def _add_repairs(self, by_hand: list[StoredRun]) -> None:
        """A run that is started by hand after a failure takes over the triggers of the one that failed."""
        ids = [it.row.id for it in by_hand]
        rows = fetch(as_tuple, RUNS_BEFORE, ids) if ids else []
        for run_id, own in zip(ids, by_hand, strict=True):
            before = [it[1:] for it in rows if it[0] == run_id]
            gap = max((later[2] - it[2] for later, it in pairwise(before)), default=REPAIRED_WITHIN)
            since = own.row.listed_at - REPAIRED_BY * min(gap, REPAIRED_WITHIN)
            streak = takewhile(lambda it: it[1] in FAILED, [it for it in before if it[2] > since])
            self._read(failed := self.load([it[0] for it in streak]))
            regular = next((it for it in failed if not self._is_by_hand(it)), None)
            self.repairs[run_id] = regular = (
                regular if regular and _is_as_late(own.row, regular.row) else None
            )
            links = self._links[regular.row.id] if regular else []
            self._links[run_id] += [it._replace(below=run_id) for it in links if it.kind == "trigger"]

    def _add_own(self, runs: list[StoredRun]) -> None:
        asked = [(run, *it) for run in runs for it in self._asked_by(run)]
        answers = iter(resolve([wanted for *_, wanted in asked if wanted]))
        for run, link, wanted in asked:
            if wanted:
                other = next(answers)
                link = link._replace(absence="" if other.run_id else _absence(other, wanted))
                link = (
                    link._replace(below=other.run_id)
                    if link.kind == "inside"
                    else link._replace(above=other.run_id)
                )
            self._links[run.row.id].append(link)

    def _add_mentions(self, runs: list[StoredRun]) -> None:
        into = link_map().into
        fed = [it.row for it in runs if any(edge.kind != "wait" for edge in into(name_of(it.row.scenario)))]
        for run_id, link in reversed(mentions_of(fed, ("triggers", "inside"))):
            target = target_of(link)
            task = link.task if link.field == "inside" else ""
            self._links[run_id].append(
                Found(KIND_OF[link.field], link.run_id, link.own_task, run_id, task, target)
            )

    def _asked_by(self, run: StoredRun) -> Iterator[tuple[Found, Wanted | None]]:
        row, tasks = run.row, {it["name"]: it for it in run.document["tasks"]}
        stated = [it for it in stated_links(run.document) if it.field != "triggers"]
        for field, task, target, _ in stated:
            if field == "inside":
                link = Found("inside", row.id, "", None, target.task, target)
            else:
                link = Found(KIND_OF[field], None, target.task, row.id, task, target)
            yield link, self._wanted(run, link, tasks.get(task))
        named = {it.target[:2] for it in stated}
        for edge in link_map().into(name_of(row.scenario)):
            if edge.origin in ("admin", "dataset") and edge.upstream not in named:
                target = Target(*edge.upstream, task=edge.upstream_task)
                task = edge.task * (edge.kind == "wait")
                if not task or task in tasks:
                    link = Found(edge.kind, None, target.task, row.id, task, target, edge.origin)
                    yield link, self._wanted(run, link, tasks.get(task))

    def _wanted(self, run: StoredRun, link: Found, task: TaskDocument | None) -> Wanted | None:
        """None where only the times can tell which run is meant, and they have yet to."""
        row, target, now = run.row, link.target, self.at or timezone.now()
        moment = row.started_at
        if task:
            attempts = task["attempts"]
            moment = attempts[0].get("started_at") if attempts else None
            if task.get("sensor") or link.origin == "runs":
                moment = attempts[-1].get("finished_at") if attempts and task["state"] in COMPLETED else None
        if moment is None or moment > now:
            if not (target.key or target.date):
                return None
            moment = min(now, row.finished_at or now)
        return wanted_by(link.kind, target, moment, row.scenario_id)._replace(own_start=row.listed_at)


def runs_fed_by(stored: StoredRun) -> list[Run]:
    """Those that it triggered, or that name it as what they wait for."""
    row = stored.row
    if not link_map().below(name_of(row.scenario)):
        return []
    started = [
        wanted_by(it.field, it.target, it.began or row.known_until, row.scenario_id)
        for it in stated_links(stored.document)
        if it.field == "triggers"
    ]
    ids = {it.link.run_id for it in mentions_of([row], ("triggered_by", "waits_for"))}
    ids.update(it.run_id for it in resolve(started) if it.run_id)
    return list(Run.objects.filter(id__in=ids - {row.id}).select_related("scenario").order_by("listed_at"))


def _is_as_late(own: Run, other: Run) -> bool:
    """A run for an earlier date repairs nothing that came after that."""
    if own.logical_date and other.logical_date:
        return own.logical_date >= other.logical_date
    return not (own.date and other.date) or own.date >= other.date


def _absence(resolved: Resolved, wanted: Wanted) -> str:
    target = wanted.target
    which = target.key or target.date
    run = f"The run {which} of {target.scenario}" if which else f"The run of {target.scenario} that it names"
    return ABSENCES[resolved.absence(wanted.by)].format(run=run, scenario=target.scenario)

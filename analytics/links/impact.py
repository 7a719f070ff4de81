"""What a failure or a delay hits downstream, and by when it has to be over."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import NamedTuple

from django.db.models import Q
from django.utils import timezone

from analytics.deliveries.record import catch_up
from analytics.forecast.plan import needs_a_person
from analytics.links.chain import Chain, Member
from analytics.links.expecting import linked_runs
from analytics.links.finding import Finder
from analytics.links.needs import Needs
from analytics.links.usual import usual_chains
from analytics.models import Delivery
from analytics.runs.to_come import run_to_come
from monitor.documents.states import ACTIVE_RUN_STATES, COMPLETED
from monitor.lib.postgres import as_tuple, fetch
from monitor.models import Run, Scenario
from monitor.store.link_map import ids_of, link_map, name_of
from monitor.store.read import StoredRun, cached_run
from monitor.store.versions import cached_result

ON_A_PAGE, SECONDS, CACHED_SECONDS = 0.5, 3, 5
LOADED_TOGETHER = 50
LOOK_AHEAD = timedelta(days=1)  # from an earlier moment
LATEST = """
SELECT s.id, r.id FROM unnest(%s::integer[]) AS s(id) CROSS JOIN LATERAL (
    SELECT id FROM monitor_run WHERE scenario_id = s.id AND state = 'finished' AND listed_at <= %s
    ORDER BY listed_at DESC LIMIT 1
) r
"""


@dataclass(frozen=True, slots=True)
class Hit:
    scenario: Scenario
    run: Run | None  # None for one that has yet to start
    delivery: Delivery | None = None
    fix_by: datetime | None = None  # None where no earlier run says how long the rest takes
    left: float | None = None  # seconds until then


@dataclass(frozen=True, slots=True)
class Impact:
    has_failed: bool = False  # then `fix_by` is when to run it again; otherwise it is when it has to end
    hits: list[Hit] = field(default_factory=list)  # the most urgent first
    unexamined: int = 0  # scenarios below it that there was no time for


class _Subject(NamedTuple):
    scenario_id: int
    run_id: int | None
    planned_at: datetime | None  # None for a run that only a trigger starts
    deliveries: list[Delivery]


def cached_impact(
    row: Run, task: str | None = None, at: datetime | None = None, seconds: float = ON_A_PAGE
) -> Impact:
    if not may_have_impact(row, at):
        return Impact()
    key = "impact", task, at, seconds, not at and int(time.monotonic() / CACHED_SECONDS)
    return cached_result(row, key, lambda: impact(cached_run(row), task, at, seconds), 0)


def may_have_impact(row: Run, at: datetime | None = None) -> bool:
    """It costs no query."""
    return bool(at or row.state != "finished") and bool(link_map().below(name_of(row.scenario)))


def impact(
    stored: StoredRun, task: str | None = None, at: datetime | None = None, seconds: float = SECONDS
) -> Impact:
    """Of one task; by default of those that need a person, or else of those that are running."""
    run, below = stored.snapshot(at), link_map().below(name_of(stored.row.scenario))
    unfinished = [it for it in run.tasks.values() if it.state not in COMPLETED and task in (None, it.name)]
    failed = [it.name for it in unfinished if needs_a_person(run, it)]
    names = (
        failed or [it.name for it in unfinished if it.state == "running"] or [it.name for it in unfinished]
    )
    if not (names and below) or run.details["state"] == "finished":
        return Impact()
    until, finder = time.monotonic() + seconds, Finder(at)
    ids = ids_of(below)
    subjects = list(_subjects(stored.row, ids, at))
    latest: dict[int, int] = dict(fetch(as_tuple, LATEST, ids, at or timezone.now()))
    hits: list[Hit] = []
    while subjects and time.monotonic() < until:
        if _run_for(subjects[0], latest) not in finder.runs:
            finder.load([_run_for(it, latest) for it in subjects[:LOADED_TOGETHER]])
        subject = subjects.pop(0)
        if subject.planned_at or subject.run_id or all(it.scenario.id != subject.scenario_id for it in hits):
            own = finder.runs.get(_run_for(subject, latest))
            if own and not subject.run_id:
                own = run_to_come(own, subject.planned_at or at or timezone.now())
            given = None if subject.run_id or subject.planned_at else stored
            if own and (chain := linked_runs(own, at, finder, given)):
                hits += _hits(chain, subject, stored.row.id, names, bool(failed), finder)
    hits.sort(
        key=lambda it: (
            it.delivery is None,
            it.fix_by or (it.delivery and it.delivery.deadline) or 0,
            it.scenario.name,
        )
    )
    return Impact(bool(failed), hits, len({it.scenario_id for it in subjects}))


def _run_for(subject: _Subject, latest: dict[int, int]) -> int:
    return subject.run_id or latest.get(subject.scenario_id, 0)


def _subjects(row: Run, scenario_ids: list[int], at: datetime | None) -> Iterator[_Subject]:
    """Those with deadlines first, then the runs that have begun, then those that a trigger may start."""
    catch_up(1, scenario_ids)
    deliveries = Delivery.objects.filter(scenario_id__in=scenario_ids).exclude(status="excused").defer("card")
    runs = Run.objects.filter(scenario_id__in=scenario_ids).exclude(id=row.id)
    if at:
        deliveries = deliveries.filter(
            Q(reached_at=None) | Q(reached_at__gt=at), deadline__range=(row.listed_at, at + LOOK_AHEAD)
        )
        runs = runs.filter(
            Q(finished_at=None) | Q(finished_at__gt=at), listed_at__range=(row.listed_at - LOOK_AHEAD, at)
        )
    else:
        deliveries = deliveries.filter(Q(ended_at=None) | Q(is_current=True, reached_at=None))
        runs = runs.filter(state__in=ACTIVE_RUN_STATES)
    owed: dict[tuple[int, int | None, datetime], list[Delivery]] = {}
    for it in deliveries.order_by("deadline", "id"):
        owed.setdefault((it.scenario_id, it.run_id if it.has_run else None, it.planned_at), []).append(it)
    yield from (_Subject(*key, its) for key, its in owed.items() if key[1] != row.id)
    for run_id, scenario_id in runs.exclude(id__in=[key[1] or 0 for key in owed]).values_list(
        "id", "scenario_id"
    ):
        yield _Subject(scenario_id, run_id, None, [])
    yield from (_Subject(it, None, None, []) for it in scenario_ids if it != row.scenario_id)


def _hits(
    chain: Chain, subject: _Subject, run_id: int, names: list[str], has_failed: bool, finder: Finder
) -> Iterator[Hit]:
    root, member = chain.root, next((it for it in chain.members.values() if it.id == run_id), None)
    is_only_expected = not (subject.run_id or subject.planned_at)
    if member is None or (is_only_expected and not _only_triggered(chain, member)):
        return
    row = root.stored.row
    deliveries: list[Delivery | None] = [*subject.deliveries] or [None]
    for delivery in deliveries:
        targets = [name for it in delivery.tasks for name in root.tasks_called(it)] if delivery else []
        needed = Needs(chain).of_tasks(root, targets or root.run.tasks).tasks.get(member, {})
        if not (hit := [it for it in names if it in needed]):
            continue
        usual = usual_chains(row, chain.at, finder)
        tasks = {_to_run_again(chain, member, it) if has_failed else (member.name, it) for it in hit}
        leads = [found[not has_failed] for it in tasks if delivery and (found := usual.lead(*it, targets))]
        fix_by = delivery.deadline - timedelta(seconds=max(leads)) if delivery and leads else None
        left = (fix_by - (chain.at or timezone.now())).total_seconds() if fix_by else None
        yield Hit(row.scenario, row if row.id else None, delivery, fix_by, left)


def _only_triggered(chain: Chain, member: Member) -> bool:
    """Triggers alone lead from the member to the chain's own run."""
    reached = [chain.root.name]
    for name in reached:
        above = (it.above for it in chain.ties if it.below == name and it.kind != "wait")
        reached += [it for it in above if it not in reached]
    return member.name in reached and chain.container_of(chain.root) is None


def _to_run_again(chain: Chain, member: Member, task: str) -> tuple[str, str]:
    """A task inside another is run again with that one."""
    seen = {member}
    while (outer := chain.container_of(member)) and chain.members[outer.below] not in seen:
        member, task = chain.members[outer.below], outer.task
        seen.add(member)
    return member.name, task

"""Adds to a chain the runs that it will depend on, as its scenario's latest runs did.

No link names such a run yet. One that is triggered is found through its trigger, and any other by its time.
"""

from datetime import datetime, timedelta
from itertools import pairwise
from statistics import median

from django.db.models import QuerySet
from django.utils import timezone

from analytics.deliveries.terms import Terms
from analytics.links.chain import Chain, Member, Tie
from analytics.links.finding import FAILED, Finder
from analytics.links.loading import MOST_RUNS, ChainBuilder, is_linked
from analytics.links.overdue import mark_overdue, ticks_near, withheld
from analytics.links.usual import Usual, due_of, usual_chains
from analytics.runs.to_come import run_to_come
from monitor.documents.states import COMPLETED
from monitor.lib.cache import once_a_round
from monitor.lib.postgres import as_tuple, fetch
from monitor.models import Run
from monitor.store.read import StoredRun
from monitor.store.resolving import SKEW

NEIGHBOURS = 6
DAY = timedelta(days=1)
TIMED = """
SELECT coalesce(scheduled_for, planned_at, listed_at), id, state FROM monitor_run
WHERE scenario_id = %s AND id <> %s AND listed_at <= coalesce(%s::timestamptz, 'infinity')
    AND run_type IS DISTINCT FROM 'backfill' AND run_type IS NOT DISTINCT FROM coalesce(%s, run_type)
"""
DUE_NEAR = f"""
({TIMED} AND listed_at <= %s ORDER BY listed_at DESC LIMIT {NEIGHBOURS})
UNION ALL ({TIMED} AND listed_at > %s ORDER BY listed_at LIMIT {NEIGHBOURS})
"""


def linked_runs(
    stored: StoredRun,
    at: datetime | None = None,
    finder: Finder | None = None,
    given: StoredRun | None = None,
) -> Chain | None:
    """None for a run without links. `given` is taken for its scenario's run, whatever the times say."""
    if not is_linked(stored):
        return None
    builder = ChainBuilder(stored, finder or Finder(at))
    if any(map(_is_unfinished, builder.members.values())):
        usual = usual_chains(stored.row, at, builder.finder)
        if usual.chains:
            if strays := _strays(builder.chain(), usual):
                builder = ChainBuilder(stored, builder.finder, strays)
            _Expectation(builder, usual, given).fill()
    chain = builder.chain()
    return chain if chain.ties or chain.notes else None


def _is_unfinished(member: Member) -> bool:
    return member.run.details["state"] != "finished"


def _strays(chain: Chain, usual: Usual) -> set[int]:
    """Someone's experiment that failed does not stand for the regular run, which may still come."""
    failed = (it for it in chain.members.values() if it.name and it.run.details["state"] in FAILED)
    return {it.id for it in failed if chain.is_ad_hoc(it) and not usual.is_ad_hoc(it.name)}


class _Expectation:
    def __init__(self, builder: ChainBuilder, usual: Usual, given: StoredRun | None) -> None:
        self.builder, self.usual, self.given = builder, usual, given
        self.root = builder.members[""]
        self._found: dict[str, Member | None] = {}
        self._ticks: dict[Member, datetime] = {}  # of the runs that are only expected

    def fill(self) -> None:
        done: set[Member] = set()
        while new := [it for it in self.builder.members.values() if it not in done]:
            done.update(new)
            for member in filter(_is_unfinished, new):
                self._fill(member)
        mark_overdue(self.builder.chain(), self.usual, self._ticks)

    def _fill(self, member: Member) -> None:
        builder = self.builder
        stated = [it for it in builder.ties.values() if it.below == member.name]
        for habit in self.usual.habits_of(member.name):
            model = self.usual.model_of(habit.above)
            if habit.kind == "inside" or not (model and self._is_ahead(member, habit)):
                continue
            scenario = model.scenario
            known = (
                builder.members[it.above].scenario
                for it in stated
                if (it.kind, it.task) == (habit.kind, habit.task)
            )
            named = [
                it
                for it in builder.open_links
                if (it.below, it.task, it.target.scenario) == (member.name, habit.task, scenario)
            ]
            is_known = scenario in known
            if is_known and not named:
                continue
            # A run that a link names exactly is not stored, so no stored one may stand in for it.
            is_absent = is_known or any(it.target.is_exact for it in named)
            if outer := self.usual.container_of(habit.above):
                habit, is_absent = habit._replace(above=outer.below, above_task=outer.task), False
            if (above := self._counterpart(habit, is_absent)) and above is not member:
                builder.tie(habit._replace(above=above.name, is_inferred=not named))
                builder.open_links[:] = [it for it in builder.open_links if it not in named]

    def _is_ahead(self, member: Member, habit: Tie) -> bool:
        if not habit.task:
            return not member.has_started
        task = member.run.tasks.get(habit.task)
        return task is not None and task.state not in COMPLETED

    def _counterpart(self, habit: Tie, is_absent: bool = False) -> Member | None:
        """Today's run in the place of the one that a habit leads to."""
        builder, name = self.builder, habit.above
        if name in builder.members and not (is_absent and builder.members[name].id):
            return builder.members[name]
        model = self.usual.model_of(name)
        if name in self._found or len(builder.members) > MOST_RUNS or model is None:
            return self._found.get(name)
        self._found[name] = None  # this ends a cycle
        due = due_of(self.root) + self.usual.due_after_root(name)
        triggers = [it for it in self.usual.habits_of(name) if it.kind == "trigger"]
        stored = self._given_for(model) or (
            self._triggered_by([it for tie in triggers if (it := self._counterpart(tie))], model)
            if triggers
            else self._due_at(due, model)
        )
        if stored and not is_absent:
            found: Member | None = self._member(self._made_good(stored, habit.above_task, model))
        elif triggers or self.usual.is_ad_hoc(name):
            found = builder.add(run_to_come(model.stored, due))
        else:
            found = self._scheduled(model, due, is_absent)
        self._found[name] = found
        return found

    def _member(self, stored: StoredRun) -> Member:
        if stored.row.id not in self.builder.by_id:
            self.builder.add(stored)
            self.builder.follow([stored])
        return self.builder.by_id[stored.row.id]

    def _scheduled(self, model: Member, due: datetime, is_named: bool) -> Member | None:
        """For a run that is not where habit has it. None if its schedule has none then."""
        at = self.builder.at
        terms = Terms(model.stored.row.scenario_id, at or timezone.now())
        ticks = ticks_near(terms, due)
        if ticks == [] and not is_named:
            return None
        if ticks and (is_named or model.regular.row.planned_at):
            due = ticks[0]
        to_come = run_to_come(model.stored, due)
        if not is_named and (
            stored := self._due_at(due, model) or self._in_place_of(to_come, due - SKEW, model)
        ):
            return self._member(stored)
        member = self.builder.add(to_come)
        member.withheld = "" if at else withheld(terms, model, due, is_named)
        self._ticks |= {member: due} if ticks else {}
        return member

    def _made_good(self, stored: StoredRun, task: str, model: Member) -> StoredRun:
        if any(it["name"] == task and it["state"] == "skipped" for it in stored.document["tasks"]):
            return self._in_place_of(stored, stored.row.listed_at, model) or stored
        return self.builder.finder.repaired(stored)

    def _in_place_of(self, stored: StoredRun, since: datetime, model: Member) -> StoredRun | None:
        """The next run that has not failed, however it was started."""
        later = self._runs_of(model).filter(listed_at__range=(since, since + DAY / 2))
        later = later.exclude(id=stored.row.id).exclude(run_type="backfill").exclude(state__in=FAILED)
        ids = (
            later.exclude(date__lt=(stored.row.date or since.date()) - DAY)
            .order_by("listed_at")
            .values_list("id", flat=True)
        )
        return next(iter(self.builder.finder.load(list(ids[:1]))), None)

    def _given_for(self, model: Member) -> StoredRun | None:
        """A run that is inside a task stands for that task's run too."""
        finder = self.builder.finder
        outer = (
            [it.below for it in finder.links_of([self.given]) if it.kind == "inside"] if self.given else []
        )
        runs = [self.given, *finder.load(list(filter(None, outer)))] if self.given else []
        return next((it for it in runs if it.row.scenario_id == model.stored.row.scenario_id), None)

    def _triggered_by(self, triggers: list[Member], model: Member) -> StoredRun | None:
        finder, begun = self.builder.finder, [it for it in triggers if it.id and it.has_started]
        if not begun:
            return None
        later = self._runs_of(model).filter(listed_at__gte=max(it.run.origin for it in begun) - SKEW)
        runs = finder.load(list(later.order_by("listed_at").values_list("id", flat=True)[:NEIGHBOURS]))
        ids = {it.id for it in begun}
        own = [it.below for it in finder.links_of(runs) if it.kind == "trigger" and it.above in ids]
        return next((it for it in reversed(runs) if it.row.id in own), None)

    def _due_at(self, due: datetime, model: Member) -> StoredRun | None:
        """The run that is nearer to that time than to its scenario's one before or after."""
        given = (
            model.stored.row.scenario_id,
            self.root.id,
            self.builder.at,
            model.regular.row.run_type or None,
            due,
        )
        near = once_a_round(("due near", *given), lambda: fetch(as_tuple, DUE_NEAR, *given, *given))
        gaps = [after - before for before, after in pairwise(sorted({it[0] for it in near}))]
        reach = (
            min(timedelta(seconds=median(it.total_seconds() for it in gaps)) if gaps else DAY, 7 * DAY) / 2
        )
        within = [it for it in near if abs(it[0] - due) < reach]
        best = min(within, key=lambda it: (it[2] in FAILED, abs(it[0] - due)), default=None)
        return next(iter(self.builder.finder.load([best[1]])), None) if best else None

    def _runs_of(self, model: Member) -> QuerySet[Run]:
        runs = Run.objects.filter(scenario_id=model.stored.row.scenario_id).exclude(id=self.root.id)
        return runs.filter(listed_at__lte=self.builder.at) if self.builder.at else runs

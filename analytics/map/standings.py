"""How each scenario stands today, and the links that still hold: all that the map reads."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime
from heapq import nsmallest

from django.utils import timezone

from analytics.dashboard.cards import OLD, URGENCY
from analytics.deliveries.judging import status_of
from analytics.models import Delivery
from monitor.documents.schema import DEFAULT_NAMESPACE
from monitor.lib.postgres import Ids, as_tuple, fetch
from monitor.models import Run, Scenario
from monitor.store.current import current_run_ids, current_runs
from monitor.store.link_map import ScenarioName, ids_of, link_map
from monitor.store.teams import Team

# Two days, so that a busy scenario keeps a link that only one run a day has.
RECENT_RUNS, RECENT_TIME = 5, "2 days"
LINKS = f"""
SELECT upstream_namespace, upstream, namespace, scenario, kind, origin, upstream_task, task, id, seen_at
FROM monitor_scenariolink l
JOIN unnest(%s::text[], %s::text[]) AS w(namespace, scenario) USING (namespace, scenario)
WHERE origin <> 'runs' OR NOT EXISTS (
    SELECT FROM (
        SELECT listed_at FROM monitor_run
        WHERE scenario_id = l.stated_by_id AND listed_at > l.seen_at AND finished_at IS NOT NULL
        ORDER BY listed_at DESC LIMIT {RECENT_RUNS}
    ) later HAVING count(*) = {RECENT_RUNS} AND max(listed_at) > l.seen_at + interval '{RECENT_TIME}'
) ORDER BY id
"""
# The most urgent first. The first five need attention.
CONCERNS = ("late", "blocked", "at_risk", "error", "missed", "stale", "running", "waiting")
NEEDING_ATTENTION = 5


@dataclass(frozen=True, slots=True)
class Link:
    upstream: ScenarioName
    downstream: ScenarioName
    kind: str
    origin: str = ""
    upstream_task: str = ""
    task: str = ""
    id: int = 0
    seen_at: datetime | None = None


@dataclass(slots=True, eq=False)
class Standing:
    name: ScenarioName
    scenario: Scenario | None = None  # None if a link names it, but it is not stored
    run: Run | None = None
    deliveries: list[Delivery] = field(default_factory=list)  # the most urgent first

    @property
    def full_name(self) -> str:
        return ":".join(self.name)

    @property
    def title(self) -> str:
        if self.scenario:
            return self.scenario.title
        return self.name[1] if self.name[0] == DEFAULT_NAMESPACE else self.full_name

    @property
    def state(self) -> str:
        return "unknown" if self.run is None else "stale" if self.run.stale else self.run.state

    @property
    def is_of_an_earlier_day(self) -> bool:
        ended = self.run.finished_at if self.run else None
        return ended is not None and timezone.localdate(ended) < timezone.localdate()

    @property
    def delivery(self) -> Delivery | None:
        return self.deliveries[0] if self.deliveries else None

    @property
    def concern(self) -> str:
        """Its delivery's status or its run's state, whichever is worse."""
        statuses = [it.status for it in self.deliveries[:1] if not _is_old(it)]
        alarms = [it for it in statuses if it in CONCERNS[:NEEDING_ATTENTION]]
        return min([self.state, *alarms], key=_rank)

    @property
    def urgency(self) -> tuple[int, float, ScenarioName]:
        due = self.delivery.deadline.timestamp() if self.delivery and self.needs_attention else float("inf")
        return _rank(self.concern), due, self.name

    @property
    def needs_attention(self) -> bool:
        return _rank(self.concern) < NEEDING_ATTENTION


def links_around(*names: ScenarioName) -> list[Link]:
    """Of all that these are connected with. A link that recent runs no longer have is left out."""
    group = link_map().connected(names)
    rows = fetch(as_tuple, LINKS, *map(list, zip(*group, strict=True))) if group else []
    return [Link(row[:2], row[2:4], *row[4:]) for row in rows]


def standings(names: Collection[ScenarioName]) -> dict[ScenarioName, Standing]:
    """Also of those that are not stored."""
    now, ids = timezone.now(), Ids(ids_of(names))
    by_id = {it.id: Standing((it.namespace, it.name), it) for it in Scenario.objects.filter(ids.of("id"))}
    for run in sorted(current_runs(by_id), key=lambda it: _relevance(it, now)):
        by_id[run.scenario_id].run = run
    deliveries = list(Delivery.objects.filter(Ids(by_id).of("scenario_id"), is_current=True).defer("tasks"))
    for delivery in deliveries:
        delivery.status = status_of(delivery, now)
    for delivery in sorted(deliveries, key=lambda it: (_is_old(it), URGENCY.index(it.status), it.deadline)):
        by_id[delivery.scenario_id].deliveries.append(delivery)
    return {name: Standing(name) for name in names} | {it.name: it for it in by_id.values()}


def likely_centres(team: Team, most: int) -> set[ScenarioName]:
    """A few linked scenarios of each kind of concern, among which is the one that most needs attention."""
    links = link_map()
    linked = {name for it in links.edges for name in (it.upstream, it.downstream)}
    owed = Delivery.objects.filter(team.having(), is_current=True, status__in=CONCERNS[:NEEDING_ATTENTION])
    runs = Run.objects.filter(current_run_ids(team.scenario_ids).of("id"), state__in=CONCERNS)
    kinds = defaultdict[str, list[ScenarioName]](list)
    name_fields = "scenario__namespace", "scenario__name"
    for rows in (
        owed.order_by("deadline").values_list("status", *name_fields),
        runs.order_by(*name_fields).values_list("state", *name_fields),
    ):
        for kind, namespace, name in rows:
            kinds[kind] += [(namespace, name)] * ((namespace, name) in linked)
    kinds[""] = nsmallest(most, linked & team.names if team else linked)
    return {name for names in kinds.values() for name in names[:most]}


def _relevance(run: Run, now: datetime) -> tuple[bool, bool, datetime]:
    """A run that is queued for later does not hide how the last one went."""
    return run.state == "running" and not run.stale, run.listed_at <= now, run.listed_at


def _is_old(delivery: Delivery) -> bool:
    return delivery.status != "late" and delivery.deadline < timezone.now() - OLD


def _rank(concern: str) -> int:
    return CONCERNS.index(concern) if concern in CONCERNS else len(CONCERNS)

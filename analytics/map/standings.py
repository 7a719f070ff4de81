"""How each scenario stands today, and the links that still hold: all that the map reads."""

from dataclasses import dataclass, field
from datetime import datetime

from django.utils import timezone

from analytics.dashboard.cards import OLD, URGENCY
from analytics.deliveries.judging import status_of
from analytics.models import Delivery
from monitor.documents.schema import DEFAULT_NAMESPACE
from monitor.lib.postgres import as_tuple, fetch
from monitor.models import Run, Scenario
from monitor.store.current import current_runs
from monitor.store.link_map import ScenarioName

# Two days, so that a busy scenario keeps a link that only one run a day has.
RECENT_RUNS, RECENT_TIME = 5, "2 days"
LINKS = f"""
SELECT upstream_namespace, upstream, namespace, scenario, kind, origin, upstream_task, task, id, seen_at
FROM monitor_scenariolink l WHERE origin <> 'runs' OR NOT EXISTS (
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


def current_links() -> list[Link]:
    """Without those that the recent runs of their scenario no longer have."""
    return [Link(row[:2], row[2:4], *row[4:]) for row in fetch(as_tuple, LINKS)]


def standings(links: list[Link]) -> dict[ScenarioName, Standing]:
    """Of every scenario that is stored or that a link names."""
    now = timezone.now()
    by_id = {it.id: Standing((it.namespace, it.name), it) for it in Scenario.objects.all()}
    for run in sorted(current_runs(), key=lambda it: _relevance(it, now)):
        if run.scenario_id in by_id:
            by_id[run.scenario_id].run = run
    deliveries = list(Delivery.objects.filter(is_current=True).defer("tasks"))
    for delivery in deliveries:
        delivery.status = status_of(delivery, now)
    for delivery in sorted(deliveries, key=lambda it: (_is_old(it), URGENCY.index(it.status), it.deadline)):
        if delivery.scenario_id in by_id:
            by_id[delivery.scenario_id].deliveries.append(delivery)
    named = {name: Standing(name) for it in links for name in (it.upstream, it.downstream)}
    return named | {it.name: it for it in by_id.values()}


def _relevance(run: Run, now: datetime) -> tuple[bool, bool, datetime]:
    """A run that is queued for later does not hide how the last one went."""
    return run.state == "running" and not run.stale, run.listed_at <= now, run.listed_at


def _is_old(delivery: Delivery) -> bool:
    return delivery.status != "late" and delivery.deadline < timezone.now() - OLD


def _rank(concern: str) -> int:
    return CONCERNS.index(concern) if concern in CONCERNS else len(CONCERNS)

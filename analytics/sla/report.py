"""How a period went: attainment by milestone and by team. It reads only the deliveries of that period."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import date
from math import floor
from typing import Any

from django.conf import settings
from django.db.models import Count, FloatField, Q, QuerySet
from django.db.models.expressions import CombinedExpression
from django.db.models.functions import Cast, NullIf
from django.utils import timezone

from analytics.models import Delivery
from analytics.sla.period import Period
from monitor.lib.postgres import Ids
from monitor.lib.wording import count
from monitor.models import Milestone, Scenario


@dataclass(slots=True)
class Counts:
    met: int = 0
    missed: int = 0  # also those that are open and past their deadline
    excused: int = 0
    open: int = 0
    target: float = field(default_factory=lambda: settings.TASKER_SLA_TARGET)

    @property
    def due(self) -> int:
        return self.met + self.missed

    @property
    def attainment(self) -> float | None:
        """In percent, and never rounded up: 94.96 does not reach 95."""
        return floor(1000 * self.met / self.due) / 10 if self.due else None

    @property
    def is_below_target(self) -> bool:
        return 100 * self.met < self.target * self.due

    @property
    def status(self) -> str:
        """The worst that it holds."""
        return next((it for it in ("missed", "excused", "met", "open") if getattr(self, it)), "")


@dataclass(frozen=True, slots=True)
class MilestoneLine:
    scenario: Scenario
    milestone: str
    counts: Counts


@dataclass(frozen=True, slots=True)
class Report:
    period: Period
    deliveries: QuerySet[Delivery]
    total: Counts
    milestones: list[MilestoneLine]  # the worst first
    teams: list[tuple[str, Counts]]  # by owner; "" has the scenarios without one
    causes: list[tuple[str, int]]  # "unknown" has those that are still open

    @property
    def misses(self) -> QuerySet[Delivery]:
        """With the excused ones, the latest first."""
        listed = self.deliveries.filter(_is_a_miss() | Q(status="excused"))
        return listed.select_related("scenario").order_by("-deadline", "-id")

    @property
    def by_scenario(self) -> dict[int, tuple[Counts, bool]]:
        """Each with whether one of its milestones is below its target."""
        found = defaultdict(list)
        for line in self.milestones:
            found[line.scenario.id].append(line.counts)
        return {key: (_sum(its), any(it.is_below_target for it in its)) for key, its in found.items()}

    @property
    def headline(self) -> str:
        total, period = self.total, f"{'In' if self.period.is_a_month else 'From'} {self.period}"
        if not total.due:
            return f"{period}, no deadline {'counts yet' if self.milestones else 'was due'}."
        met = f"{total.met:,} of {count(total.due, 'deadline')} {'was' if total.met == 1 else 'were'} met"
        return f"{period}, {met}: {total.attainment:g}%."

    @property
    def verdict(self) -> str:
        judged = [it for it in self.milestones if it.counts.due]
        below = [it for it in judged if it.counts.is_below_target]
        if len(judged) == 1:
            return f"That is {'below' if below else 'within'} its target of {judged[0].counts.target:g}%."
        if not below:
            return "Every milestone has reached its target." if judged else ""
        verb = "is below its" if len(below) == 1 else "are below their"
        return f"{len(below):,} of {len(judged):,} milestones {verb} target."


def report(deliveries: QuerySet[Delivery], period: Period) -> Report:
    deliveries = deliveries.filter(date__range=(period.first, period.last))
    by_milestone = counted(deliveries, "scenario_id", "milestone")
    scenarios = (
        Scenario.objects.filter(Ids({it for it, _ in by_milestone}).of("id")).defer("changed_at").in_bulk()
    )
    own_targets = (
        Milestone.objects.filter(Ids(scenarios).of("expectation__scenario_id"))
        .exclude(target=None)
        .values_list("expectation__scenario_id", "name", "target")
    )
    for scenario_id, name, target in own_targets:
        if target is not None and (scenario_id, name) in by_milestone:
            by_milestone[scenario_id, name].target = target
    lines = [
        MilestoneLine(scenarios[scenario_id], name, it) for (scenario_id, name), it in by_milestone.items()
    ]
    teams = defaultdict(list)
    for line in lines:
        for owner in line.scenario.owners or [""]:
            teams[owner].append(line.counts)
    kinds = deliveries.filter(_is_a_miss()).values_list("cause_kind").annotate(Count("id"))
    return Report(
        period,
        deliveries,
        _sum(by_milestone.values()),
        sorted(lines, key=lambda it: (*_worst_first(it.counts), str(it.scenario), it.milestone)),
        sorted(
            ((owner, _sum(its)) for owner, its in teams.items()), key=lambda it: (*_worst_first(it[1]), it[0])
        ),
        sorted(((kind or "unknown", number) for kind, number in kinds), key=lambda it: -it[1]),
    )


def counted(deliveries: QuerySet[Delivery], *keys: str) -> dict[tuple[Any, ...], Counts]:
    kinds = {"met": Q(status="met"), "misses": _is_a_miss(), "excused": Q(status="excused"), "all": Q()}
    rows = deliveries.values_list(*keys).annotate(
        **{name: Count("id", filter=it) for name, it in kinds.items()}
    )
    return {
        tuple(key): Counts(met, missed, excused, every - met - missed - excused)
        for *key, met, missed, excused, every in rows
    }


def attainment_expression() -> CombinedExpression:
    """For sorting: the share of the deliveries that was met, and null where none was due."""
    met = Count("id", filter=Q(status="met"))
    return Cast(met, FloatField()) / NullIf(met + Count("id", filter=_is_a_miss()), 0)


def by_day(deliveries: QuerySet[Delivery]) -> dict[date, Counts]:
    return {day: it for (day,), it in counted(deliveries, "date").items()}


def _is_a_miss() -> Q:
    return Q(deadline__lt=timezone.now()) & ~Q(status__in=("met", "excused"))


def _sum(counts: Iterable[Counts]) -> Counts:
    return Counts(*map(sum, zip(*((it.met, it.missed, it.excused, it.open) for it in counts), strict=True)))


def _worst_first(counts: Counts) -> tuple[bool, float]:
    return not counts.is_below_target, 101 if counts.attainment is None else counts.attainment

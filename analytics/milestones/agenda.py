"""Which scenarios the forecaster looks at next. One that has neither changed nor fallen due costs nothing."""

import time
from collections.abc import Collection, Iterable
from datetime import datetime
from heapq import nsmallest
from math import inf
from typing import NamedTuple

from django.utils import timezone

from analytics.milestones.stored_outlooks import CLOCK_FIRST, Rank, Round, refresh
from analytics.models import StoredOutlook
from monitor.models import Scenario
from monitor.services.pool import in_pool_if_busy
from monitor.store.link_map import ScenarioName, forget_link_map, ids_of, link_map

BATCH_SECONDS, AT_ONCE = 0.3, 15
# After its cards, a scenario rests so many times as long as they took: a run that changes all the time
# must not take all of it. A long rest is cut, but never to less than a few times the cost.
REST, LONGEST_REST, LEAST_REST = 60, 3, 4
SHARED_REST = 10  # nor must many together: times as long as the cards of all that rest took
# A few scenarios are checked anyway, in turn, for a change that was never announced.
SWEEP_SECONDS, SWEPT_AT_ONCE = 60, 50


class _Rest(NamedTuple):
    until: float
    least_until: float  # for a failure or a run's end
    cost: float  # of its last cards


class Agenda:
    """It begins with every scenario, since anything may have happened while nobody led."""

    def __init__(self) -> None:
        everything = Scenario.objects.values_list("id").union(
            StoredOutlook.objects.values_list("scenario_id")
        )
        self._links, self._news = link_map(), {scenario_id for (scenario_id,) in everything}
        self._backlog: dict[int, tuple[Rank, datetime]] = {}
        self._due_at, self._stale_at = dict[int, datetime](), dict[int, datetime]()
        self._resting: dict[int, _Rest] = {}
        self._swept_up_to, self._sweep_at = 0, time.monotonic() + SWEEP_SECONDS

    def add(self, scenario_ids: Collection[int]) -> None:
        """They have changed, and so may all that they feed."""
        self._news.update(scenario_ids)
        if scenario_ids and self._links.edges:
            names = list(Scenario.objects.filter(id__in=scenario_ids).values_list("namespace", "name"))
            is_one_gone = len(names) < len(set(scenario_ids))  # and its name with it
            self._add_below({it.upstream for it in self._links.edges} if is_one_gone else names)

    def work(self, ranks: Collection[Rank]) -> dict[int, float]:
        """Gives the seconds spent on each scenario that has got new cards."""
        self._follow_the_clock()
        self._follow_the_links()
        heard, self._news = self._news, set()
        news = heard - self._resting.keys()
        news = set() if len(news) > AT_ONCE else news
        if others := heard - news:  # only ranked for now
            self._refresh(others, ranks=())
        waiting = [it for it in self._waiting() if self._backlog[it][0] in ranks]
        if not (chosen := news.union(nsmallest(AT_ONCE, waiting, key=self._backlog.__getitem__))):
            return {}
        costs = self._refresh(chosen, ranks)
        shared = SHARED_REST * sum([*costs.values(), *(it.cost for it in self._resting.values())])
        for scenario_id, cost in costs.items():
            least, now = LEAST_REST * cost, time.monotonic()
            rest = max(min(max(REST * cost, shared), LONGEST_REST), least)
            if scenario_id not in self._backlog:
                self._resting[scenario_id] = _Rest(now + rest, now + least, cost)
        return costs

    def most_urgent(self) -> Rank | None:
        return min((self._backlog[it][0] for it in self._waiting()), default=None)

    def seconds_to_spare(self) -> float:
        """Until the clock brings more work."""
        rests = [self._rest_left(it) for it in self._resting if it in self._backlog]
        moment = min([*self._due_at.values(), *self._stale_at.values()], default=None)
        return min([*rests, (moment - timezone.now()).total_seconds() if moment else inf])

    def _rest_left(self, scenario_id: int) -> float:
        rest, is_urgent = self._resting[scenario_id], self._backlog[scenario_id][0] <= Rank.ENDED
        return (rest.least_until if is_urgent else rest.until) - time.monotonic()

    def _waiting(self) -> Collection[int]:
        resting = self._backlog.keys() & self._resting.keys()
        return self._backlog.keys() - {it for it in resting if self._rest_left(it) > 0}

    def _refresh(self, scenario_ids: set[int], ranks: Collection[Rank]) -> dict[int, float]:
        done = in_pool_if_busy(_refresh, self._links.stamp, scenario_ids, list(ranks), BATCH_SECONDS)
        for scenario_id in scenario_ids:
            for plans in self._backlog, self._due_at, self._stale_at:
                plans.pop(scenario_id, None)
        self._backlog |= done.left
        self._due_at |= done.due_at
        self._stale_at |= done.stale_at
        return done.seconds

    def _follow_the_clock(self) -> None:
        now, moment = time.monotonic(), timezone.now()
        self._resting = {it: rest for it, rest in self._resting.items() if rest.until > now}
        for scenario_id in [it for it, at in self._due_at.items() if at <= moment]:
            place = Rank.ROUTINE, self._due_at.pop(scenario_id) - CLOCK_FIRST
            self._backlog[scenario_id] = min(place, self._backlog.get(scenario_id, place))
        self.add([it for it, at in self._stale_at.items() if at <= moment])
        self._stale_at = {it: at for it, at in self._stale_at.items() if at > moment}
        if now >= self._sweep_at:
            following = Scenario.objects.filter(id__gt=self._swept_up_to).order_by("id")
            swept = list(following.values_list("id", flat=True)[:SWEPT_AT_ONCE])
            self._news.update(swept)
            self._swept_up_to = swept[-1] if len(swept) == SWEPT_AT_ONCE else 0
            self._sweep_at = now + SWEEP_SECONDS

    def _follow_the_links(self) -> None:
        before, self._links = self._links, link_map()
        if before.stamp != self._links.stamp:
            ends = {name for it in set(before.edges) ^ set(self._links.edges) for name in it[:2]}
            self._news.update(ids_of(ends))
            self._add_below(ends)

    def _add_below(self, names: Iterable[ScenarioName]) -> None:
        self._news.update(ids_of({it for name in names for it in self._links.below(name)}))


def _refresh(stamp: object, scenario_ids: set[int], ranks: list[Rank], seconds: float) -> Round:
    if link_map().stamp != stamp:  # a process of the pool may not have heard of a new link yet
        forget_link_map()
    return refresh(scenario_ids, ranks, seconds)

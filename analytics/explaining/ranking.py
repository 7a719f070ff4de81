"""The slowest scenarios and tasks of a period in each order, and the task whose tuning gains the most."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from heapq import nlargest

from django.conf import settings

from analytics.explaining.tuning import gains_of
from analytics.functions.bottlenecks import (
    ScenarioBottleneck,
    TaskBottleneck,
    scenario_bottlenecks,
    task_bottlenecks,
    try_counts,
)
from analytics.functions.scope import Scope
from analytics.links.bottlenecks import TaskKey, spent_elsewhere
from monitor.lib.cache import cached
from monitor.lib.wording import INSTANT

MOST_TRIES = 4  # more count as this many
LIKELY_BY_SCORE, LIKELY_BY_TIME = 100, 20  # tasks that are checked for time that is spent in other runs

Tries = defaultdict[tuple[str | None, ...], Counter[int]]


@dataclass(frozen=True, slots=True)
class Ranking:
    scenarios: Sequence[ScenarioBottleneck]  # the longest on average first, like the tasks
    scenarios_by_score: list[ScenarioBottleneck]
    versioned: set[tuple[str, str]]
    tasks: Sequence[TaskBottleneck]
    tasks_by_score: list[TaskBottleneck]
    elsewhere: dict[TaskKey, str]  # where the time of a task really goes
    tries: Tries
    best: list[TaskBottleneck]  # one, or none
    gain: float | None
    calculated_at: datetime


def ranking(scope: Scope) -> Ranking:
    """All rows are fetched, since the highest score need not be among the longest averages."""
    scenarios, tasks = scenario_bottlenecks(scope, None), task_bottlenecks(scope, None)
    moments = scenarios.calculated_at, tasks.calculated_at
    return cached(
        ("ranking", scope, moments),
        lambda: _ranking(scope, scenarios.value, tasks.value, min(moments)),
        settings.TASKER_BOTTLENECKS_CACHE_SECONDS,
        size=lambda it: len(it.tasks),
    )


def key_of(row: TaskBottleneck) -> TaskKey:
    return row.namespace, row.scenario, row.name


def _ranking(
    scope: Scope, scenarios: Sequence[ScenarioBottleneck], tasks: Sequence[TaskBottleneck], at: datetime
) -> Ranking:
    by_score = sorted(tasks, key=lambda row: -(row.optimization_score or 0))
    elsewhere = spent_elsewhere(list(map(key_of, [*by_score[:LIKELY_BY_SCORE], *tasks[:LIKELY_BY_TIME]])))
    by_score.sort(key=lambda row: key_of(row) in elsewhere)
    tunable = [it for it in by_score if it.optimization_score and key_of(it) not in elsewhere]
    gains = gains_of(tunable, scope)
    gaining = (it for it in tunable if gains.get(key_of(it), 0) > INSTANT)
    best = nlargest(1, gaining, key=lambda it: gains[key_of(it)] * it.execution_count)
    return Ranking(
        scenarios,
        sorted(scenarios, key=lambda row: -row.bottleneck_score),
        {(row.namespace, row.scenario) for row in scenarios if row.version},
        tasks,
        by_score,
        elsewhere,
        _tries(scope),
        best,
        gains[key_of(best[0])] if best else None,
        at,
    )


def _tries(scope: Scope) -> Tries:
    tries: Tries = defaultdict(Counter)
    for it in try_counts(scope).value:
        for key in ("version", it.version), ("task", it.task):
            tries[it.namespace, it.scenario, *key][min(it.tries, MOST_TRIES)] += it.tasks
    return tries

"""The links that one scenario's recent runs suggest. They are shown, and never assumed."""

from typing import NamedTuple

from analytics.map.following import FEWEST_RUNS, LONGEST_LAG, SKEW, Following, following
from monitor.lib import cache
from monitor.lib.postgres import as_tuple, fetch
from monitor.lib.wording import duration
from monitor.store.link_map import ScenarioName

RUNS, ENDS = 30, 500  # the latest of the downstream, and of the upstream
NEAR, MOST_CANDIDATES = 200, 40
KEPT_FOR = 120  # seconds
# One that is near a run of ours several times over runs too often to tell.
CANDIDATES = f"""
WITH own AS (
    SELECT id, started_at, finished_at FROM monitor_run
    WHERE scenario_id = %s AND started_at IS NOT NULL ORDER BY listed_at DESC LIMIT {RUNS}
), near AS (
    SELECT own.id, it.* FROM own CROSS JOIN LATERAL (
        (
            SELECT scenario_id, true AS is_above FROM monitor_run WHERE finished_at
                BETWEEN own.started_at - interval '{LONGEST_LAG} s' AND own.started_at + interval '{SKEW} s'
            ORDER BY finished_at DESC LIMIT {NEAR}
        ) UNION ALL (
            SELECT scenario_id, false FROM monitor_run WHERE listed_at
                BETWEEN own.finished_at - interval '{SKEW} s' AND own.finished_at + interval '{LONGEST_LAG} s'
            ORDER BY listed_at LIMIT {NEAR}
        )
    ) it
), candidate AS (
    SELECT scenario_id, is_above FROM near WHERE scenario_id <> %s GROUP BY 1, 2
    HAVING count(DISTINCT id) >= {FEWEST_RUNS - 1} AND count(*) < 2 * count(DISTINCT id)
    ORDER BY count(DISTINCT id) DESC, 1 LIMIT {MOST_CANDIDATES}
)
SELECT s.namespace, s.name, c.is_above, array(
    SELECT date_part('epoch', finished_at) FROM monitor_run
    WHERE scenario_id = CASE WHEN c.is_above THEN s.id ELSE %s END AND finished_at IS NOT NULL
    ORDER BY listed_at DESC LIMIT {ENDS}
), array(
    SELECT date_part('epoch', started_at) FROM monitor_run
    WHERE scenario_id = CASE WHEN c.is_above THEN %s ELSE s.id END AND started_at IS NOT NULL
    ORDER BY listed_at DESC LIMIT {RUNS}
) FROM candidate c JOIN monitor_scenario s ON s.id = c.scenario_id ORDER BY 1, 2
"""


class Suggestion(NamedTuple):
    upstream: ScenarioName
    downstream: ScenarioName
    found: Following

    @property
    def evidence(self) -> str:
        hits, runs, within = self.found
        return f"began within {duration(within)} of its end in {hits} of {runs} runs"


def suggestions_for(scenario_id: int, name: ScenarioName) -> list[Suggestion]:
    """In both directions, whether or not they are linked already."""
    return cache.cached(("suggested links", scenario_id), lambda: _found(scenario_id, name), KEPT_FOR)


def _found(scenario_id: int, name: ScenarioName) -> list[Suggestion]:
    suggestions = []
    for namespace, other, is_above, ends, starts in fetch(as_tuple, CANDIDATES, *[scenario_id] * 4):
        known_since = min(ends) if len(ends) == ENDS else float("-inf")
        if found := following(sorted(ends), sorted(it for it in starts if it >= known_since)):
            above, below = ((namespace, other), name) if is_above else (name, (namespace, other))
            suggestions.append(Suggestion(above, below, found))
    return suggestions

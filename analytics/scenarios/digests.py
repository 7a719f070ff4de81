"""Keeps each scenario's usual duration and trend stored."""

import time

from django.db.models import F, QuerySet

from analytics.models import StoredDigest
from analytics.runs.reference import CANDIDATES, REGULAR
from analytics.stats.scenario import trend_in_short
from analytics.stats.window import DEFAULT_DAYS
from monitor.lib.locks import DIGESTS_LOCK
from monitor.lib.postgres import as_tuple, fetch
from monitor.lib.topics import Topic
from monitor.models import Scenario
from monitor.services.service import Service

STEP_SECONDS, REST_WHILE_BEHIND, REST, LONGEST_SLEEP = 0.2, 1, 30, 3600
BATCH = 100
ENDED = "monitor_run WHERE scenario_id = %s AND duration IS NOT NULL"
BASIS = f"""
SELECT concat_ws(' ', count(*), sum(id), sum(revision)) FROM {ENDED} AND listed_at > (
    SELECT listed_at FROM {ENDED} ORDER BY listed_at DESC LIMIT 1
) - interval '{DEFAULT_DAYS} days'
"""
SHORTEST = f"""
SELECT min(duration) FROM unnest(ARRAY[true, false]) is_regular, LATERAL (
    SELECT duration FROM {ENDED} AND state = 'finished' AND ({REGULAR} OR NOT is_regular)
    ORDER BY listed_at DESC LIMIT {CANDIDATES}
) candidates
"""


class Digester(Service):
    name, lock, topics = "keeper of trends", DIGESTS_LOCK, (Topic.SCENARIO,)
    first_after = REST

    def step(self) -> float:
        is_done = renew_digests(Scenario.objects.all(), STEP_SECONDS)
        self.least_rest = REST if is_done else REST_WHILE_BEHIND
        return LONGEST_SLEEP if is_done else 0


def renew_digests(scenarios: QuerySet[Scenario], seconds: float) -> bool:
    """At least one, and then more for as long as that. Tells whether it got through."""
    until = time.monotonic() + seconds
    outdated = scenarios.exclude(digest__scenario_changed_at=F("changed_at")).select_related("digest")
    while batch := list(outdated.order_by("changed_at")[:BATCH]):
        for scenario in batch:
            _renew(scenario)
            if time.monotonic() > until:
                return scenario is batch[-1] and len(batch) < BATCH
        if len(batch) < BATCH:
            break
    return True


def basis_of(scenario: Scenario) -> str:
    """It changes when one of its recent runs ends, is written again or is removed."""
    return fetch(str, BASIS, scenario.id, scenario.id)[0]


def _renew(scenario: Scenario) -> None:
    seen = {"scenario_changed_at": scenario.changed_at, "basis": basis_of(scenario)}
    seen["shortest_seconds"] = fetch(as_tuple, SHORTEST, scenario.id)[0][0]
    if hasattr(scenario, "digest") and scenario.digest.basis == seen["basis"]:
        StoredDigest.objects.filter(scenario=scenario, basis=seen["basis"]).update(**seen)
        return
    fields = seen | trend_in_short(scenario)._asdict()
    StoredDigest.objects.bulk_create(
        [StoredDigest(scenario_id=scenario.id, **fields)],
        update_conflicts=True,
        unique_fields=["scenario"],
        update_fields=list(fields),
    )

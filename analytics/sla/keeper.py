"""Keeps the record of deliveries current: as a service, and for a command that has no server beside it."""

import time
from collections.abc import Mapping
from math import inf
from typing import Any

from django.utils import timezone

from analytics.deliveries.record import catch_up, faults, left_unrecorded, scenarios_behind
from analytics.sla.causes import add_causes
from monitor.filters import chosen_scenarios, of_chosen_scenarios
from monitor.lib.locks import KEEPER_LOCK
from monitor.lib.postgres import as_tuple, fetch
from monitor.lib.refusals import Overloaded, Refusal
from monitor.lib.topics import Topic
from monitor.lib.wording import listing, plain
from monitor.models import Scenario
from monitor.services.pool import in_pool_if_busy
from monitor.services.service import Service

STEP_SECONDS, PAUSE_SECONDS, LONGEST_SLEEP = 0.5, 0.25, 5
NAMED = 3


class Keeper(Service):
    name, lock, longest_backoff = "keeper of deliveries", KEEPER_LOCK, 1
    topics = Topic.RUNS, Topic.SCENARIOS, Topic.EVERYTHING

    def step(self) -> float:
        began = time.thread_time()
        is_done = in_pool_if_busy(_record_for_a_while)
        # It leaves requests at least half of this process.
        self.least_rest = max(time.thread_time() - began, PAUSE_SECONDS * is_done)
        ((wake_at,),) = fetch(as_tuple, "SELECT min(wake_at) FROM analytics_tracking")
        seconds = (wake_at - timezone.now()).total_seconds() if wake_at else inf
        return min(seconds, LONGEST_SLEEP) if is_done else 0


def _record_for_a_while() -> bool:
    is_done = bring_up_to_date(STEP_SECONDS)
    for scenario_id, (_, error) in list(faults.items()):
        if scenarios_behind([scenario_id]):  # so that its heartbeat, and then an alert, tell of it
            raise Refusal(f"the deliveries of scenario {scenario_id} cannot be recorded: {error}")
    return is_done


def bring_up_to_date(seconds: float = inf) -> bool:
    """Tells whether it got through."""
    until, is_done = time.monotonic() + seconds, catch_up(seconds)
    while add_causes(5):
        if time.monotonic() > until:
            return False
    return is_done


def not_yet_recorded(query: Mapping[str, Any], seconds: float) -> list[int]:
    """Works for as long as that on the scenarios that the query names. Gives those that are left."""
    until, left = time.monotonic() + seconds, left_unrecorded(seconds, chosen_scenarios(query))
    while time.monotonic() < until and add_causes(5, of_chosen_scenarios(query)):
        pass
    return left


def require_record(query: Mapping[str, Any], seconds: float) -> None:
    """A program would take a part of the record for the whole."""
    if left := not_yet_recorded(query, seconds):
        raise Overloaded(f"{still_recording(left)}. Try again shortly, or ask for one scenario or team")


def still_recording(scenario_ids: list[int]) -> str:
    names = Scenario.objects.filter(id__in=scenario_ids[:NAMED]).order_by("name")
    which = plain(listing(list(map(str, names)), NAMED, len(scenario_ids)))
    return f"the deadlines of {which} are still being recorded"

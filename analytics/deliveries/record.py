"""Brings the record up to date with the queue of changes, and with the clock. Any process may do it."""

import logging
import time
from collections import deque
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from datetime import datetime
from math import inf

from django.db import transaction
from django.utils import timezone

from analytics.deliveries.terms import Terms
from analytics.deliveries.updating import AT_ONCE, Update
from analytics.models import Delivery, Tracking
from monitor.lib.locks import DELIVERIES_LOCK
from monitor.lib.postgres import fetch
from monitor.lib.topics import PAGES, SERVICES, publish, scenario_topics
from monitor.models import PendingChange, Run, Scenario
from monitor.services.service import OUTAGES

AFTER_A_FAULT = 60  # seconds
# Most scenarios have no deadline and no schedule, and their changes cost no more than this.
# OFFSET 0 keeps each EXISTS a look-up. Without it, PostgreSQL may hash the whole table.
BEHIND = """
WITH irrelevant AS (
    SELECT id FROM monitor_pendingchange p WHERE {among} AND (
        NOT EXISTS (SELECT FROM monitor_scenario WHERE id = scenario_id OFFSET 0) OR NOT (
            run_id = 0
            OR EXISTS (SELECT FROM analytics_tracking WHERE scenario_id = p.scenario_id OFFSET 0)
            OR EXISTS (SELECT FROM monitor_expectation WHERE scenario_id = p.scenario_id OFFSET 0)
            OR EXISTS (SELECT FROM analytics_note WHERE run_id = p.run_id OFFSET 0)
            OR EXISTS (
                SELECT FROM monitor_run WHERE id = p.run_id
                    AND (details ->> 'schedule' <> '' OR details @? '$.milestones[*].deadline') OFFSET 0
            )
        )
    )
), dropped AS (
    DELETE FROM monitor_pendingchange WHERE id = ANY (array(
        SELECT id FROM monitor_pendingchange WHERE id = ANY (array(TABLE irrelevant)) FOR UPDATE SKIP LOCKED
    ))
)
SELECT scenario_id FROM (
    SELECT scenario_id, 0 AS turn FROM analytics_tracking WHERE {among} AND wake_at <= %s
    UNION ALL SELECT scenario_id, id FROM monitor_pendingchange p
    WHERE {among} AND NOT EXISTS (SELECT FROM irrelevant WHERE id = p.id) AND NOT EXISTS (
        -- Without a deadline, the record has nothing to learn from a run until it ends or moves.
        SELECT FROM monitor_run r JOIN analytics_countedrun c ON c.run_id = r.id
        JOIN analytics_tracking t ON t.scenario_id = r.scenario_id
        WHERE r.id = p.run_id AND r.state = 'running' AND c.going_until > now()
            AND c.at = coalesce(r.scheduled_for, r.planned_at, r.started_at)
            AND t.cron = r.details ->> 'schedule' AND t.deadlines = '{{}}'
            AND NOT r.details @? '$.milestones[*].deadline'
            AND NOT EXISTS (SELECT FROM analytics_delivery WHERE scenario_id = r.scenario_id)
    )
) behind GROUP BY scenario_id ORDER BY min(turn)
"""
# Leaves out the changes of a moment ago, of which a busy console always has some.
BACKLOG = """
SELECT p.scenario_id FROM monitor_pendingchange p JOIN monitor_run r ON r.id = p.run_id
WHERE finished_at IS NOT NULL GROUP BY 1 HAVING count(*) > 1 OR min(heard_at) < now() - interval '5 seconds'
"""
# One that is being written again, or has been since it was read, stays.
DONE = """
DELETE FROM monitor_pendingchange WHERE id = ANY (array(
    SELECT id FROM monitor_pendingchange JOIN unnest(%s::bigint[], %s::integer[]) AS seen(id, writes)
    USING (id, writes) FOR UPDATE OF monitor_pendingchange SKIP LOCKED
)) RETURNING 1
"""

logger = logging.getLogger(__name__)
faults: dict[int, tuple[float, Exception]] = {}  # by scenario, when it is tried again, and why it failed


def catch_up(seconds: float = inf, scenario_ids: Collection[int] | None = None) -> bool:
    """Tells whether it got through. A long history holds up no other scenario: they take turns."""
    until, stalled = time.monotonic() + seconds, set[int]()
    while behind := [it for it in scenarios_behind(scenario_ids) if it not in stalled]:
        for scenario_id in behind:
            if not update(scenario_id):
                stalled.add(scenario_id)
            if time.monotonic() > until:
                return False
    return stalled.isdisjoint(faults)


def left_unrecorded(seconds: float, scenario_ids: Collection[int] | None = None) -> list[int]:
    """Takes in what was stored before the call, for as long as that. Gives the scenarios that are left."""
    until, owed = time.monotonic() + seconds, deque(scenarios_behind(scenario_ids))
    tried = []
    while owed and time.monotonic() < until:
        if update(scenario_id := owed.popleft()):
            owed.append(scenario_id)
        else:
            tried.append(scenario_id)
    left = [*owed, *faults.keys() & tried]
    # It gets no further with runs that another transaction is writing again.
    held_up = Tracking.objects.filter(pk__in=tried, is_behind=True).values_list("pk", flat=True)
    return scenarios_behind([*left, *(backlog(held_up) if held_up else ())]) if left or held_up else []


def scenarios_behind(among: Collection[int] | None = None) -> list[int]:
    scope = "true" if among is None else f"scenario_id = ANY ('{{{','.join(map(str, among))}}}')"
    return fetch(int, BEHIND.format(among=scope), timezone.now())


def backlog(among: Collection[int] | None) -> list[int]:
    """The scenarios with ended runs that the record has yet to take in, as after an import."""
    found = set(fetch(int, BACKLOG))
    found = found if among is None else found.intersection(among)
    return scenarios_behind(found) if found else []


def take_in(run: Run) -> None:
    """So that what is said of this run has its latest write, however long the queue is."""
    for _ in range(2):  # a new setting queues the runs that it applies to
        if not (scenarios_behind([run.scenario_id]) and update(run.scenario_id, first=run.id)):
            break


def deadlines_of(run: Run) -> dict[str, datetime]:
    """By milestone."""
    take_in(run)
    owed = Delivery.objects.filter(expected__runs__run_id=run.id).order_by("id")
    return dict(owed.values_list("milestone", "deadline"))


@contextmanager
def turn_of(scenario_id: int) -> Iterator[None]:
    """Put around every write to a scenario's deliveries."""
    with transaction.atomic():
        fetch(str, "SELECT pg_advisory_xact_lock(%s::integer, %s::integer)", DELIVERIES_LOCK, scenario_id)
        yield


def update(scenario_id: int, first: int = 0) -> bool:
    """One batch of a scenario's work, with the run `first` in it. Tells whether more is left to do now."""
    if time.monotonic() < faults.get(scenario_id, (0, None))[0]:
        return False
    faults.pop(scenario_id, None)
    try:
        return _update(scenario_id, first)
    except OUTAGES:
        raise
    except Exception as error:  # one scenario must not cost all the others their record
        logger.exception("The deliveries of scenario %s could not be recorded", scenario_id)
        faults[scenario_id] = time.monotonic() + AFTER_A_FAULT, error
        return False


def _update(scenario_id: int, first: int) -> bool:
    with turn_of(scenario_id):
        pending = PendingChange.objects.filter(scenario_id=scenario_id)
        changes = list({*pending.order_by("-id")[:AT_ONCE], *pending.filter(run_id__in=[0, first])})
        try:
            terms = Terms(scenario_id, timezone.now())
        except Scenario.DoesNotExist:
            return False
        tracking = Tracking.objects.filter(pk=scenario_id).first() or Tracking(scenario=terms.scenario)
        is_left = Update(terms, tracking).run(changes, first)
        done = fetch(int, DONE, [it.id for it in changes], [it.writes for it in changes])
        tracking.is_behind = is_left or pending.exists()
        tracking.save()
        publish(
            *scenario_topics([scenario_id]), channel=PAGES if tracking.changed_at == terms.now else SERVICES
        )
    # A change that is being written again cannot be finished now, but the rest of a long history can.
    has_advanced = len(done) == len(changes) or (len(changes) >= AT_ONCE and bool(done))
    return is_left or (has_advanced and tracking.is_behind)

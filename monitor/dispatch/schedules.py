"""Fires each tick of a schedule once. The next one is stored, in the transaction that makes the run."""

import datetime as dt
from itertools import islice, takewhile

from django.db import transaction

from monitor.dispatch.run_keys import Wanted, run_for
from monitor.dispatch.starting import create_runs
from monitor.documents.schedules import Schedule
from monitor.lib.topics import Topic, publish
from monitor.models import AppliedScenario, MissedTick, Run, Scenario
from monitor.store import audit_log

SCHEDULE, SCHEDULED = "schedule", "scheduled"  # as an initiator, and as an iteration
ASK_AGAIN = dt.timedelta(seconds=1)
GRACE = dt.timedelta(hours=1)  # the latest tick still runs if it is no later than this
CAUGHT_UP_AT_ONCE, MISSED_AT_ONCE = 5, 1000


def next_key(applied: AppliedScenario) -> str | None:
    schedule = applied.timetable
    return (
        _runs_for(applied, schedule, [applied.next_tick])[0].key if schedule and applied.next_tick else None
    )


def fire_due(now: dt.datetime) -> dt.datetime | None:
    """Gives the moment at which to call it again."""
    scheduled = AppliedScenario.objects.exclude(next_tick=None).order_by("next_tick")
    busy = [
        it.pk for it in scheduled.filter(next_tick__lte=now).select_related("scenario") if not _fire(it, now)
    ]
    moments = list(scheduled.exclude(pk__in=busy).values_list("next_tick", flat=True)[:1])
    return min(filter(None, [*moments, now + ASK_AGAIN if busy else None]), default=None)


def _runs_for(applied: AppliedScenario, schedule: Schedule, ticks: list[dt.datetime]) -> list[Wanted]:
    """An imported run is no run of ours, so where one has the key, ours is a further iteration."""
    due = [run_for(schedule, tick) for tick in ticks]
    mirrored = Run.objects.filter(scenario_id=applied.pk, dispatched=False, key__in=[it.key for it in due])
    taken = set(mirrored.values_list("key", flat=True))
    return [
        it._replace(iteration=f"{it.iteration}-{SCHEDULED}".lstrip("-")) if it.key in taken else it
        for it in due
    ]


@transaction.atomic
def _fire(seen: AppliedScenario, now: dt.datetime) -> bool:
    """False while another, such as an import, is writing the scenario: the dispatcher waits for nobody."""
    scenario = seen.scenario
    if not Scenario.objects.filter(id=scenario.id).select_for_update(no_key=True, skip_locked=True):
        return False
    applied = AppliedScenario.objects.select_for_update().filter(pk=seen.pk, next_tick__lte=now).first()
    if applied is None or applied.next_tick is None or (schedule := applied.timetable) is None:
        return True
    catching_up = applied.catch_up and not applied.paused
    later = takewhile(lambda tick: tick <= now, schedule.ticks(applied.next_tick))
    ticks = [applied.next_tick, *islice(later, (CAUGHT_UP_AT_ONCE if catching_up else MISSED_AT_ONCE) - 1)]
    applied.next_tick = next(schedule.ticks(ticks[-1]), None)
    applied.save(update_fields=["next_tick"])
    due = _runs_for(applied, schedule, ticks)
    taken = set(scenario.runs.filter(key__in=[it.key for it in due]).values_list("key", flat=True))
    on_time = (
        not applied.paused
        and now - ticks[-1] <= GRACE
        and (applied.next_tick is None or applied.next_tick > now)
    )
    starting = due if catching_up else due[-1:] if on_time else []
    if wanted := [it for it in starting if it.key not in taken]:
        create_runs(applied, wanted, SCHEDULE)
    for key in sorted(taken & {it.key for it in starting}):
        audit_log.record(SCHEDULE, "skip", f"made no run, since {key} had been started already", scenario.id)
    missed = [it for it in due[: len(due) - len(starting)] if it.key not in taken]
    MissedTick.objects.bulk_create(
        (
            MissedTick(
                scenario=scenario,
                tick=it.planned_at,
                date=it.date,
                iteration=it.iteration,
                key=it.key,
                noticed_at=None if applied.paused else now,
            )
            for it in missed
        ),
        ignore_conflicts=True,
    )
    publish(Topic.SCENARIOS)
    return True

"""Fires each tick of a schedule once. The next one is stored, in the transaction that makes the run."""

import datetime as dt
from itertools import islice, takewhile

from django.db import transaction

from monitor.dispatch import log
from monitor.dispatch.starting import Wanted, create_runs
from monitor.models import MissedTick, Program
from monitor.schedules import Schedule
from monitor.store.announcing import CHANNEL, notify
from monitor.store.names import lock_scenarios

SCHEDULE = "schedule"  # as an initiator
GRACE = dt.timedelta(hours=1)  # the latest tick still runs if it is no later than this
CAUGHT_UP_AT_ONCE, MISSED_AT_ONCE = 5, 1000


def run_for(schedule: Schedule, tick: dt.datetime) -> Wanted:
    """Where a day has several ticks, the time is the iteration."""
    local = tick.astimezone(schedule.zone)
    neighbours = (*islice(schedule.ticks(tick), 1), *islice(schedule.ticks(tick, backwards=True), 1))
    if all(it.astimezone(schedule.zone).date() != local.date() for it in neighbours):
        return Wanted(local.date(), "", tick)
    time = f"{local:%H%M%S}" if len(schedule.cron.split()) == 6 else f"{local:%H%M}"
    return Wanted(local.date(), time + "b" * local.fold, tick)  # an hour may come twice


def next_key(program: Program) -> str | None:
    schedule = program.timetable
    return run_for(schedule, program.next_tick).key if schedule and program.next_tick else None


def fire_due(now: dt.datetime) -> dt.datetime | None:
    """Gives the next tick of any scenario."""
    scheduled = Program.objects.exclude(next_tick=None).order_by("next_tick")
    for program in scheduled.filter(next_tick__lte=now).select_related("scenario"):
        _fire(program, now)
    return scheduled.values_list("next_tick", flat=True).first()


@transaction.atomic
def _fire(seen: Program, now: dt.datetime) -> None:
    scenario = seen.scenario
    lock_scenarios([(scenario.namespace, scenario.name)], scenario.is_example)
    program = Program.objects.select_for_update().filter(pk=seen.pk, next_tick__lte=now).first()
    if program is None or program.next_tick is None or (schedule := program.timetable) is None:
        return
    catching_up = program.catch_up and not program.paused
    later = takewhile(lambda tick: tick <= now, schedule.ticks(program.next_tick))
    ticks = [program.next_tick, *islice(later, (CAUGHT_UP_AT_ONCE if catching_up else MISSED_AT_ONCE) - 1)]
    program.next_tick = next(schedule.ticks(ticks[-1]), None)
    program.save(update_fields=["next_tick"])
    due = [run_for(schedule, tick) for tick in ticks]
    taken = set(scenario.runs.filter(key__in=[it.key for it in due]).values_list("key", flat=True))
    on_time = (
        not program.paused
        and now - ticks[-1] <= GRACE
        and (program.next_tick is None or program.next_tick > now)
    )
    starting = due if catching_up else due[-1:] if on_time else []
    if wanted := [it for it in starting if it.key not in taken]:
        create_runs(program, wanted, SCHEDULE)
    for key in sorted(taken & {it.key for it in starting}):
        log.record(SCHEDULE, "skip", f"made no run, since {key} had been started already", scenario.id)
    missed = [it for it in due[: len(due) - len(starting)] if it.key not in taken]
    MissedTick.objects.bulk_create(
        (
            MissedTick(
                scenario=scenario, tick=it.planned_at, date=it.date, iteration=it.iteration, key=it.key
            )
            for it in missed
        ),
        ignore_conflicts=True,
    )
    notify(CHANNEL, [log.TOPIC])

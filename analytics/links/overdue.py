"""Whether an expected run is due, and whether it should have begun by now.

Habit alone makes no run overdue: it takes a tick of its scenario's schedule, or a trigger that has ended.
"""

from datetime import datetime, timedelta

from django.utils import timezone

from analytics.deliveries.terms import Terms
from analytics.links.chain import Chain, Member
from analytics.links.needs import Needs
from analytics.links.usual import Usual
from monitor.models import Run
from monitor.store.resolving import SKEW

LEAST_SECONDS, NOTABLE_SHARE = 10, 0.05  # of the usual chain
CLOCK_CHANGE = timedelta(minutes=61)  # two scenarios may be in different zones


def ticks_near(terms: Terms, moment: datetime) -> list[datetime] | None:
    """The nearest first. None where the schedule is unknown."""
    timetable = terms.timetable
    if timetable is None:
        return None
    ticks = timetable.schedule.around(moment) if timetable.schedule else [timetable.stated_at]
    near = [it for it in ticks if it and abs(it - moment) <= CLOCK_CHANGE]
    due = [it for it in near if terms.calendar.has(it.astimezone(terms.zone).date())]
    return sorted(due, key=lambda it: abs(it - moment)) if timetable.schedule or due else None


def withheld(terms: Terms, model: Member, due: datetime, is_named: bool) -> str:
    """Why a scheduled run will not come by itself. `is_named` says that no other would do."""
    if due > terms.now or model.regular.row.run_type != "scheduled":
        return ""
    if terms.applied and terms.applied.paused:
        return "is paused"
    if terms.stated and not terms.stated.scheduled:
        return "is paused, or no longer scheduled"
    later = Run.objects.filter(scenario=terms.scenario, run_type="scheduled", listed_at__gt=due)
    is_passed_over = is_named and later.filter(planned_at__gt=due + SKEW).exists()
    return "has left out the run that this waits for" * is_passed_over


def mark_overdue(chain: Chain, usual: Usual, ticks: dict[Member, datetime]) -> None:
    now = chain.at or timezone.now()
    for member in chain.members.values():
        if not member.name or member.id or not (found := _start(chain, member, usual, ticks.get(member))):
            continue
        usually, latest = found
        least = timedelta(seconds=max(LEAST_SECONDS, NOTABLE_SHARE * usual.length))
        if now >= latest + least and (heard := _heard_until(member, now)) >= latest + least:
            member.overdue = (heard - usually).total_seconds()


def _start(
    chain: Chain, member: Member, usual: Usual, tick: datetime | None
) -> tuple[datetime, datetime] | None:
    """When it would usually have begun, and at the latest. None while what starts it has yet to end."""
    ties = [it for it in chain.ties_into(member) if not it.task]
    if Needs(chain).of_ties(ties).tasks:
        return None
    awaited = [(chain.members[it.above], it.above_task) for it in ties]
    ends = [
        above.run.moment(nodes[-1].end)
        for above, task in awaited
        for name in above.awaited(task)
        if (nodes := above.graph.of_task.get(name))
    ]
    if any(it.kind == "trigger" for it in ties):
        delay = timedelta(seconds=usual.start_after_trigger(member.name)[0])
        return (max(ends) + delay, max(ends) + 2 * delay) if ends else None
    if tick is None:
        return None
    delays = usual.start_delays(member.name)
    return max([tick + delays[(len(delays) - 1) // 2], *ends]), max([tick + delays[-1], *ends])


def _heard_until(member: Member, now: datetime) -> datetime:
    """A source that lags may have started it."""
    stated = Terms(member.stored.row.scenario_id, now).stated
    return min(now, (stated and stated.source.current_as_of) or now)

"""Finds the expected runs of a chain that should have begun by now, and why they have not."""

from datetime import datetime, timedelta

from django.db.models import Q
from django.utils import timezone

from analytics.links.chain import Chain, Member
from analytics.links.needs import Needs
from analytics.links.usual import Usual, due_of
from monitor.models import Run, Scenario
from monitor.store.resolving import SKEW

LEAST_SECONDS, NOTABLE_SHARE = 10, 0.05  # of the usual chain. A source takes a moment to tell of a start


def mark_overdue(chain: Chain, usual: Usual) -> None:
    now = chain.at or timezone.now()
    for member in chain.members.values():
        if member.name and not member.id and (due := _should_begin(chain, member, usual)):
            late = (now - due).total_seconds()
            if late >= LEAST_SECONDS and late >= NOTABLE_SHARE * usual.length:
                member.overdue = late
            if late > SKEW.total_seconds() and not (chain.at or _is_triggered(chain, member)):
                member.withheld = _withheld(member, due, usual)


def _is_triggered(chain: Chain, member: Member) -> bool:
    return any(it.kind == "trigger" for it in chain.ties_into(member))


def _should_begin(chain: Chain, member: Member, usual: Usual) -> datetime | None:
    """None while what starts it has yet to end."""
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
    if not _is_triggered(chain, member):
        return max([due_of(member), *ends])
    return max(ends) + timedelta(seconds=usual.start_after_trigger(member.name)[0]) if ends else None


def _withheld(member: Member, due: datetime, usual: Usual) -> str:
    model, scenario_id = usual.model_of(member.name), member.stored.row.scenario_id
    if model is None or model.regular.row.run_type != "scheduled":
        return ""
    is_paused = Q(applied__paused=True) | Q(source_schedule__scheduled=False)
    if Scenario.objects.filter(is_paused, id=scenario_id).exists():
        return "is paused"
    later = Run.objects.filter(scenario_id=scenario_id, run_type="scheduled", listed_at__gt=due)
    is_passed_over = later.filter(planned_at__gt=due + SKEW).exists()
    return "has left out the run that this waits for" * is_passed_over

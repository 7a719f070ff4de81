"""Creates runs of an applied scenario."""

import datetime as dt
import re
from typing import cast
from zoneinfo import ZoneInfo

from django.db import transaction
from django.utils import timezone

from monitor.dispatch import capacities
from monitor.dispatch.plans import Plan
from monitor.dispatch.run_keys import Wanted, run_for
from monitor.dispatch.targets import Targets
from monitor.documents.limits import set_limits
from monitor.documents.schedules import SECOND, Schedule
from monitor.documents.schema import MilestoneDocument, RunDocument
from monitor.documents.validation import YEARS
from monitor.lib.refusals import Refusal, quote
from monitor.lib.wording import count, listing, plain
from monitor.models import AppliedScenario, MissedTick, Scenario
from monitor.store import audit_log
from monitor.store.announcing import wake_dispatcher
from monitor.store.names import lock_scenarios
from monitor.store.write import Receipt, store

MOST_DATES, MOST_TASKS = 1000, 200_000
TIME_OF_DAY = re.compile(r"(?:([01]\d|2[0-3])([0-5]\d)([0-5]\d)?(b)?)?")  # as `run_for` writes it
ITERATION = re.compile(r"\w[\w:-]{0,49}")


def applied_scenario(scenario: Scenario) -> AppliedScenario:
    if applied := AppliedScenario.objects.filter(scenario=scenario).select_related("scenario").first():
        return applied
    raise Refusal(f"the scenario {quote(str(scenario))} is not run by this console; see `tasker apply`")


@transaction.atomic
def start_runs(
    scenario: Scenario,
    who: str,
    first: dt.date | None = None,
    last: dt.date | None = None,
    iteration: str = "",
    reason: str = "",
) -> list[Receipt]:
    """A run for each date from the first to the last. By default, for today in the scenario's zone."""
    lock_scenarios([(scenario.namespace, scenario.name)], scenario.is_example)
    applied, now = applied_scenario(scenario), timezone.now()
    today = now.astimezone(ZoneInfo(applied.timezone)).date()
    first = first or today
    days = ((last or first) - first).days + 1
    if days < 1:
        raise Refusal(f"the last date, {last}, is before the first, {first}")
    if first.year not in YEARS:
        raise Refusal(f"a date should be in the years {YEARS[0]} to {YEARS[-1]}")
    if days > MOST_DATES:
        raise Refusal(f"give at most {MOST_DATES:,} dates at once")
    if iteration and not ITERATION.fullmatch(iteration):
        raise Refusal("an iteration has up to 50 letters, digits, hyphens, underscores and colons")
    wanted = []
    for date in (first + dt.timedelta(days=day) for day in range(days)):
        is_backfill = date < today and (days > 1 or bool(applied.schedule))
        run = Wanted(date, iteration, now, "backfill" if is_backfill else "triggered")
        wanted.append(run._replace(scheduled_for=_tick_taken_by(run, applied.timetable)))
    if taken := sorted(scenario.runs.filter(key__in=[it.key for it in wanted]).values_list("key", flat=True)):
        raise Refusal(f"there is a run {plain(listing(taken))} already; another needs an iteration")
    receipts = create_runs(applied, wanted, who)
    if len(receipts) == 1:
        audit_log.record(
            who, "start", f"started the run {wanted[0].key}", scenario.id, receipts[0].id, reason=reason
        )
    else:
        text = f"started {count(days, 'run')}, from {wanted[0].key} to {wanted[-1].key}"
        audit_log.record(who, "start", text, scenario.id, reason=reason, run_ids=[it.id for it in receipts])
    return receipts


def _tick_taken_by(run: Wanted, schedule: Schedule | None) -> dt.datetime | None:
    """The schedule makes no run whose key is taken, so this one stands in for it."""
    if schedule is None or not (time := TIME_OF_DAY.fullmatch(run.iteration)):
        return None
    clock = dt.time(int(time[1] or 0), int(time[2] or 0), int(time[3] or 0), fold=bool(time[4]))
    moment = dt.datetime.combine(run.date, clock, schedule.zone).astimezone(dt.UTC)
    tick = next(schedule.ticks(moment - SECOND), None)
    return tick if tick and run_for(schedule, tick).key == run.key else None


def create_runs(applied: AppliedScenario, wanted: list[Wanted], initiator: str) -> list[Receipt]:
    """The caller holds the scenario's lock, and has seen that the keys are free."""
    plan, scenario = Plan(applied.pk, applied.version), applied.scenario
    if len(wanted) * len(plan.tasks) > MOST_TASKS:
        raise Refusal(
            f"that is over {MOST_TASKS:,} tasks; start {MOST_TASKS // len(plan.tasks):,} dates at a time"
        )
    limits = capacities.as_limits(capacities.applying_to(scenario.id, plan.file))
    milestones = [cast(MilestoneDocument, it.model_dump(exclude_none=True)) for it in plan.file.milestones]
    documents, targets = [], Targets(applied)
    for it in wanted:
        document: RunDocument = {
            "scenario": scenario.name,
            "namespace": scenario.namespace,
            "key": it.key,
            "date": it.date,
            "iteration": it.iteration,
            "version": str(plan.version),
            "run_type": it.run_type,
            "planned_at": it.planned_at,
            "initiator": initiator[:250],
            "source_system": "tasker",
            "timezone": applied.timezone,
            "tasks": [plan.document(task) for task in plan.file.tasks],
        }
        set_limits(document, limits)
        for name, awaited in plan.waits_for.items():
            document["tasks"][plan.position[name]]["waits_for"] = [
                targets.reference(its, it) for its in awaited
            ]
        if it.scheduled_for:
            document["scheduled_for"] = it.scheduled_for
        if milestones:
            document["milestones"] = milestones
        if applied.schedule:
            document["schedule"] = applied.schedule
        documents.append(document)
    receipts = store(documents, scenario.is_example, dispatched=True)
    MissedTick.objects.filter(scenario=scenario, key__in=[it.key for it in wanted]).delete()
    wake_dispatcher([receipt.id for receipt in receipts])
    return receipts

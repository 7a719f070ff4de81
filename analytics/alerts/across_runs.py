"""One cause is one alert: what an alert lists of its effects, and which alerts are only effects."""

from collections.abc import Collection
from dataclasses import replace
from datetime import datetime

from django.utils import timezone

from analytics.alerts.conditions import Condition, clock, zone_of
from analytics.links.expecting import linked_runs
from analytics.links.impact import impact
from analytics.links.impact_text import hit_text, unexamined_text
from analytics.links.needs import blocked_from_outside
from monitor.documents.states import COMPLETED
from monitor.lib.wording import count, plain
from monitor.models import Run, RunLink, Task
from monitor.store.link_map import link_map, name_of
from monitor.store.read import StoredRun, cached_run
from monitor.store.resolving import resolve, target_of, wanted_by

MOST_LISTED = 10
ALL = 0  # in place of a scenario: the installation


def effect(cause: str, victim_id: int) -> str:
    """Names what one trouble does to one scenario; or what a slow run does to one delivery."""
    return f"{cause} hits {victim_id}"


def told_by_their_tasks(runs: Collection[Run]) -> set[int]:
    """Those that ran inside a task which has failed too, or has yet to end. That task's alert names them."""
    linked = [it for it in runs if link_map().is_fed(name_of(it.scenario))]
    links = (
        list(RunLink.objects.filter(run__in=linked, field="inside").select_related("run")) if linked else []
    )
    outer = resolve([wanted_by("inside", target_of(it), it.at, it.run.scenario_id) for it in links])
    tasks = Task.objects.filter(
        run_id__in=[it.run_id or 0 for it in outer], named_task__name__in=[it.task for it in links]
    )
    telling = {
        (it.run_id, it.named_task.name)
        for it in (tasks.select_related("run", "named_task") if links else ())
        if it.failed or not (it.state in COMPLETED or it.run.stale or it.run.finished_at)
    }
    told = {
        link.run_id: it.run_id
        for link, it in zip(links, outer, strict=True)
        if (it.run_id, link.task) in telling
    }
    found: set[int] = set()  # from the outermost inwards, so that runs in a cycle speak for themselves
    while more := {it for it, by in told.items() if it not in found and (by in found or by not in told)}:
        found |= more
    return found


def with_cause_and_effects(condition: Condition, run: Run) -> Condition:
    """For a run that has failed."""
    condition = replace(condition, lists=[effect(f"run {run.id}", ALL)])
    if not link_map().is_linked(name_of(run.scenario)):
        return condition
    stored = cached_run(run)
    condition = with_cause(condition, stored)
    found = impact(stored)
    if not (found.has_failed and (found.hits or found.unexamined)):
        return condition
    zone, now = zone_of(run), timezone.now()

    def time(moment: datetime) -> str:
        return clock(moment, zone, seconds=abs((moment - now).total_seconds()) < 1200)

    lines = [f"- {hit_text(it, True, time)}" for it in found.hits[:MOST_LISTED]]
    lines += [f"- and {count(len(found.hits) - MOST_LISTED, 'more', 'more')}"] * (
        len(found.hits) > MOST_LISTED
    )
    return replace(
        condition,
        cause="\n".join(
            filter(None, [f"{condition.cause}\nDownstream, it holds up:", *lines, unexamined_text(found)])
        ),
        lists=[*condition.lists, *(effect(f"run {run.id}", it.scenario.id) for it in found.hits)],
    )


def with_cause(condition: Condition, stored: StoredRun) -> Condition:
    """Adds the task of another run that is to blame, if there is one."""
    chain = linked_runs(stored)
    blocked = blocked_from_outside(chain) if chain else {}
    if (blocker := next(iter(blocked.values()), None)) is None:
        return condition
    said = f" It said: {blocker.message}" if blocker.message else ""
    if not blocker.outermost.member.name:
        return replace(condition, cause=f"{condition.cause} {blocker.title} failed inside it.{said}")
    cause = (
        f"{condition.cause} It waits in vain, because {plain(blocker.told)}. {plain(blocker.whose)}".strip()
    )
    if any(it["state"] == "error" and it["name"] not in blocked for it in stored.document["tasks"]):
        return replace(condition, cause=cause)  # it has a failure of its own
    return replace(condition, cause=cause, effect=effect(blocker.cause, stored.row.scenario_id))

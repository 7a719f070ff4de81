"""What is expected of a scenario: its source's word, overridden by what an admin has set."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any, NotRequired

from django.utils import timezone

from monitor.documents.schema import MilestoneDocument
from monitor.documents.values import given
from monitor.lib.topics import Topic
from monitor.models import Expectation, Run, SourceSchedule
from monitor.store.announcing import announce


class AdminsMilestone(MilestoneDocument):
    since: NotRequired[str]


def milestones_of(run: Run, expectation: Expectation | None) -> list[MilestoneDocument]:
    """As they are set today. One with no tasks is of the whole run."""
    own: list[MilestoneDocument] = (run.details or {}).get("milestones", [])
    return list(
        {it["name"]: it for it in (*own, *(admins_milestones(expectation) if expectation else ()))}.values()
    )


def admins_milestones(expectation: Expectation) -> list[AdminsMilestone]:
    documents: list[Any] = [
        given(
            {
                "name": it.name,
                "tasks": it.tasks,
                "deadline": it.deadline or None,
                "timezone": it.timezone or expectation.timezone or None,
                "since": it.since and it.since.isoformat(),
            }
        )
        for it in expectation.milestones.order_by("id")
    ]
    return documents


@contextmanager
def changing(expectation: Expectation, history: bool = True) -> Iterator[None]:
    """Put around every change to a stored one. `history` applies a first deadline to past runs too."""
    before = admins_milestones(Expectation.objects.select_for_update().get(id=expectation.id))
    now = timezone.now()
    yield
    expectation.save()
    renamed = _renamed(before, admins_milestones(expectation))
    earlier = [it for version in expectation.earlier_milestones for it in version["milestones"]]
    for it in (*before, *earlier):
        it["name"] = renamed.get(it["name"], it["name"])
    for it in before:
        expectation.milestones.filter(name=it["name"]).update(since=it.get("since"))
    had, ever_had = ({it["name"] for it in its if "deadline" in it} for its in (before, earlier))
    for milestone in expectation.milestones.exclude(deadline="").exclude(name__in=had):
        milestone.since = None if history and milestone.name not in ever_had else now
        milestone.save()
    if renamed or before != admins_milestones(expectation):
        if before:
            span = {"since": expectation.milestones_since.isoformat(), "until": now.isoformat()}
            expectation.earlier_milestones.append(span | {"milestones": before, "renamed": renamed})
        expectation.milestones_since = now
    expectation.changed_at = now
    expectation.save()
    announce([], [expectation.scenario_id], topics=[Topic.EVERYTHING])


def _renamed(before: list[AdminsMilestone], after: list[AdminsMilestone]) -> dict[str, str]:
    """A new name, for the same tasks and deadline as one that has gone, is that milestone."""

    def only_in(these: list[AdminsMilestone], those: list[AdminsMilestone]) -> dict[object, str]:
        names = {it["name"] for it in those}
        return {(*it["tasks"], it.get("deadline")): it["name"] for it in these if it["name"] not in names}

    gone, new = only_in(before, after), only_in(after, before)
    return {gone[it]: new[it] for it in gone.keys() & new.keys()}


def state_schedule(
    scenario_id: int,
    source_id: int,
    scheduled: bool,
    next_run_at: datetime | None,
    cron: str,
    zone: str,
    known: bool,
) -> None:
    """For a follower. The arguments are the fields of `SourceSchedule`."""
    word = {"source_id": source_id, "scheduled": scheduled, "next_run_at": next_run_at, "cron": cron}
    word |= {"timezone": zone, "timezone_known": known}
    if not SourceSchedule.objects.filter(scenario_id=scenario_id, **word).exists():
        SourceSchedule.objects.update_or_create(scenario_id=scenario_id, defaults=word)
        announce([], [scenario_id], topics=[Topic.SCENARIOS])

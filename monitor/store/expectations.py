"""A run's milestones, schedule and zone: its source's, overridden by what an admin has set."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from zoneinfo import ZoneInfo

from django.utils import timezone

from monitor.documents.schedules import Schedule
from monitor.documents.schema import MilestoneDocument
from monitor.lib.topics import Topic
from monitor.models import AppliedScenario, Expectation, Run
from monitor.store.announcing import announce


def zone_of(run: Run, expectation: Expectation | None) -> ZoneInfo:
    return ZoneInfo((expectation and expectation.timezone) or run.timezone or "UTC")


def schedule_of(
    run: Run, expectation: Expectation | None, applied: AppliedScenario | None = None
) -> Schedule | None:
    """An applied scenario has today's schedule, and a run has the one that it was made with."""
    if applied and not (expectation and expectation.schedule):
        return None if applied.paused else applied.timetable
    cron = (expectation and expectation.schedule) or (run.details or {}).get("schedule")
    return Schedule(cron, zone_of(run, expectation)) if cron else None


def milestones_of(run: Run, expectation: Expectation | None, todays: bool = False) -> list[MilestoneDocument]:
    """A run keeps the admin's milestones as they were when the next came, so edits rewrite no history."""
    given: list[MilestoneDocument] = (run.details or {}).get("milestones", [])
    if expectation is None:
        return given
    admins = _documents(expectation)
    if (
        expectation.earlier_milestones
        and not todays
        and run.id
        and run.finished_at
        and (later := run.neighbour(later=True))
    ):
        for version in expectation.earlier_milestones:
            if (
                datetime.fromisoformat(version["since"])
                <= later.listed_at
                < datetime.fromisoformat(version["until"])
            ):
                admins = version["milestones"]
    return list({it["name"]: it for it in (*given, *admins)}.values())


@contextmanager
def changing(expectation: Expectation) -> Iterator[None]:
    """Put around every change to its milestones, once it has been saved itself."""
    before, now = _documents(expectation), timezone.now()
    yield
    if before != _documents(expectation):
        if before:
            version = {
                "since": expectation.milestones_since.isoformat(),
                "until": now.isoformat(),
                "milestones": before,
            }
            expectation.earlier_milestones.append(version)
        expectation.milestones_since = now
    expectation.changed_at = now
    expectation.save()
    announce([], [expectation.scenario_id], topics=[Topic.EVERYTHING])


def _documents(expectation: Expectation) -> list[MilestoneDocument]:
    documents: list[MilestoneDocument] = []
    for milestone in expectation.milestones.order_by("id"):
        documents.append({"name": milestone.name, "tasks": milestone.tasks})
        if milestone.deadline:
            documents[-1]["deadline"] = milestone.deadline
    return documents

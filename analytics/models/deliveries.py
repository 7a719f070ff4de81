"""The record of deadlines. Only `analytics.deliveries` writes its outcomes.

Runs are named by their ids alone, since the record outlives them.
"""

from datetime import datetime
from typing import get_args
from zoneinfo import ZoneInfo

from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models import Q
from django.utils import timezone

from monitor.documents.states import MilestoneStatus
from monitor.lib.urls import path_of
from monitor.lib.wording import duration
from monitor.models import Scenario

STATUSES = {it: it.replace("_", " ").capitalize() for it in get_args(MilestoneStatus)}
CAUSES = {
    "late_start": "Late start",
    "upstream": "Upstream",
    "failure": "Failure",
    "waiting": "Waiting",
    "slower_work": "Slower work",
}
LACKS_A_CAUSE = Q(cause=None, missed=True)


class Tracking(models.Model):
    """How far a scenario's record has been made, and from which settings."""

    scenario = models.OneToOneField(Scenario, models.CASCADE, primary_key=True, related_name="tracking")
    is_scheduled = models.BooleanField(default=False)
    cron = models.TextField(blank=True)
    timezone = models.TextField(blank=True)
    stated_at = models.DateTimeField(null=True, help_text="The next run, as its source last gave it.")
    watched_since = models.DateTimeField(null=True, help_text="What lies before this is imported history.")
    made_until = models.DateTimeField(null=True)
    pruned_until = models.DateTimeField(null=True)
    settings = models.TextField(blank=True, help_text="Changes when they do.")
    deadlines = ArrayField(models.TextField(), default=list, help_text="The admin's that are in force.")
    lacks_a_zone = models.BooleanField(default=False, help_text="A deadline waits to be told its zone.")
    latest_run_id = models.BigIntegerField(null=True, help_text="Of the runs that have most of its tasks.")
    is_behind = models.BooleanField(default=False, help_text="It has yet to take in all that is stored.")
    wake_at = models.DateTimeField(null=True, db_index=True)
    changed_at = models.DateTimeField(null=True, help_text="When a delivery was last made, moved or ended.")

    def __str__(self) -> str:
        return f"record of {self.scenario}"


class ExpectedRun(models.Model):
    """One scheduled time, whether or not a run came. A run that has no schedule brings its own."""

    scenario = models.ForeignKey(Scenario, models.CASCADE, related_name="expected_runs", db_index=False)
    planned_at = models.DateTimeField()
    usual_start = models.DateTimeField(null=True, help_text="A deadline such as 06:00 counts from this.")
    next_at = models.DateTimeField(null=True, help_text="The next scheduled time, once that is known.")
    date = models.DateField()
    is_scheduled = models.BooleanField()
    is_due = models.BooleanField(help_text="The calendar has its day.")
    is_promised = models.BooleanField(default=False, help_text="We knew of it before it came.")
    is_absent = models.BooleanField(default=False, help_text="Its time has come, and no run has since.")
    is_outdated = models.BooleanField(default=True, help_text="Its deliveries have to be worked out again.")

    class Meta:
        constraints = [models.UniqueConstraint(name="expected_once", fields=["scenario", "planned_at"])]
        indexes = [
            models.Index(name="expected_outdated", fields=["scenario"], condition=Q(is_outdated=True)),
            models.Index(name="expected_absent", fields=["scenario"], condition=Q(is_absent=True)),
        ]

    def __str__(self) -> str:
        return f"{self.scenario} at {self.planned_at}"


class CountedRun(models.Model):
    """What the record keeps of a run."""

    scenario = models.ForeignKey(Scenario, models.CASCADE, related_name="+", db_index=False)
    run_id = models.BigIntegerField(null=True, unique=True, help_text="Empty once pruned or overwritten.")
    expected = models.ForeignKey(ExpectedRun, models.SET_NULL, null=True, related_name="runs")
    at = models.DateTimeField(help_text="The time by which it is filed.")
    run_type = models.TextField(blank=True)
    is_exact = models.BooleanField(help_text="Its source gives `at` as its scheduled time.")
    date = models.DateField(null=True)
    is_small = models.BooleanField(help_text="It lacks most of the usual tasks.")
    has_failed = models.BooleanField(default=False)
    completed_at = models.DateTimeField(
        null=True, help_text="When it first ended whole, by its source's word."
    )
    going_until = models.DateTimeField(null=True, help_text="It has not ended, and goes stale then.")
    ended_at = models.DateTimeField(null=True)
    heard_at = models.DateTimeField()
    successes = models.JSONField(default=dict, help_text='When each target first succeeded; "" is the run.')
    note = models.TextField(blank=True, help_text="Its source's.")

    class Meta:
        indexes = [models.Index(name="counted_by_time", fields=["scenario", "at"])]

    def __str__(self) -> str:
        return f"run {self.run_id}"

    @property
    def is_backfill(self) -> bool:
        return self.run_type == "backfill"

    def is_going(self, now: datetime) -> bool:
        return self.going_until is not None and self.going_until > now


class Delivery(models.Model):
    """One milestone of one scenario, due at one instant."""

    scenario = models.ForeignKey(Scenario, models.CASCADE, related_name="deliveries", db_index=False)
    milestone = models.TextField()
    tasks = ArrayField(models.TextField(), help_text="None means the whole run.")
    deadline = models.DateTimeField()
    timezone = models.TextField()
    date = models.DateField(help_text="Of the deadline, in its zone.")
    expected = models.ManyToManyField(ExpectedRun, related_name="deliveries")
    planned_at = models.DateTimeField(help_text="Of the first run that is expected for it.")
    status = models.TextField(choices=STATUSES, default="waiting")
    missed = models.BooleanField(default=False, help_text="Its deadline passed first, excused or not.")
    reached_at = models.DateTimeField(null=True)
    run_id = models.BigIntegerField(null=True, db_index=True, help_text="That reached it, or came nearest.")
    ended_at = models.DateTimeField(null=True, help_text="When its outcome was recorded.")
    corrected_at = models.DateTimeField(null=True, help_text="When late data changed that outcome.")
    cause = models.TextField(null=True)
    cause_kind = models.TextField(choices=CAUSES, null=True)
    excused_by = models.TextField(blank=True)
    excuse = models.TextField(blank=True)
    has_run = models.BooleanField(default=False)
    is_stopped = models.BooleanField(default=False, help_text="Its runs have ended without it.")
    is_current = models.BooleanField(default=False, help_text="It is open, or of the latest run.")
    card = models.JSONField(null=True, help_text="The forecaster's, while it is current.")
    news_at = models.DateTimeField(null=True, db_index=True, help_text="Empty if it is only history.")
    judge_at = models.DateTimeField(null=True, help_text="When the clock alone will have changed it.")

    class Meta:
        verbose_name_plural = "deliveries"
        constraints = [
            models.UniqueConstraint(name="delivery_once", fields=["scenario", "deadline", "milestone"])
        ]
        indexes = [
            models.Index(name="delivery_by_date", fields=["date"]),
            models.Index(name="delivery_by_deadline", fields=["deadline", "id"]),
            models.Index(name="delivery_open", fields=["scenario"], condition=Q(ended_at=None)),
            models.Index(name="delivery_current", fields=["scenario"], condition=Q(is_current=True)),
            models.Index(name="delivery_without_cause", fields=["deadline"], condition=LACKS_A_CAUSE),
        ]

    def __str__(self) -> str:
        return f"{self.scenario}: “{self.milestone}” of {self.date}"

    def get_absolute_url(self) -> str:
        return path_of("delivery", self.id)

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.timezone)

    @property
    def key(self) -> str:
        """Its alerts go by this."""
        return f"{self.scenario_id} {self.deadline.timestamp():.0f} {self.milestone}"

    @property
    def outcome(self) -> str:
        if self.margin is not None:
            return f"Reached {duration(abs(self.margin))} {'late' if self.margin < 0 else 'early'}"
        return "Never reached" if self.ended_at else "Not reached yet"

    @property
    def margin(self) -> float | None:
        """Seconds to spare; negative if it came late."""
        return (self.deadline - self.reached_at).total_seconds() if self.reached_at else None


class Note(models.Model):
    """On a delivery or on a run. A run's notes show on its deliveries too."""

    delivery = models.ForeignKey(Delivery, models.CASCADE, null=True, related_name="notes")
    run_id = models.BigIntegerField(null=True, db_index=True)
    at = models.DateTimeField(default=timezone.now)
    who = models.TextField()
    text = models.TextField()

    def __str__(self) -> str:
        return f"{self.who}: {self.text}"

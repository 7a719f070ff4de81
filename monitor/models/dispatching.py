"""The scenarios that this console runs itself, their limits, and what is in flight."""

from zoneinfo import ZoneInfo

from django.contrib.postgres.fields import ArrayField
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.db.models import Q
from django.utils import timezone

from monitor.documents.schedules import Schedule
from monitor.models.runs import Scenario, choices

LARGEST = MaxValueValidator(1_000_000_000)


class Definition(models.Model):
    """One version of a scenario file. Each run keeps to the one that it began with."""

    scenario = models.ForeignKey(Scenario, models.CASCADE, related_name="definitions", db_index=False)
    version = models.IntegerField()
    path = models.TextField(help_text="Of the file. Its tasks run in that folder.")
    content = models.JSONField()
    lines = models.JSONField(default=dict, help_text="Of its settings, as the file was last applied.")
    applied_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(name="definition_version", fields=["scenario", "version"])]

    def __str__(self) -> str:
        return f"{self.scenario}, version {self.version}"


class AppliedScenario(models.Model):
    """A scenario that `tasker apply` has stored, with its present version and schedule."""

    scenario = models.OneToOneField(Scenario, models.CASCADE, primary_key=True, related_name="applied")
    version = models.IntegerField(help_text="The one that new runs get.")
    schedule = models.TextField(blank=True)
    timezone = models.TextField()
    catch_up = models.BooleanField()
    connections = models.JSONField(help_text="Those that it uses, each as it declares it, or null.")
    next_tick = models.DateTimeField(null=True)
    paused = models.BooleanField(default=False)

    class Meta:
        db_table = "monitor_program"

    def __str__(self) -> str:
        return str(self.scenario)

    @property
    def timetable(self) -> Schedule | None:
        return Schedule(self.schedule, ZoneInfo(self.timezone)) if self.schedule else None


class MissedTick(models.Model):
    scenario = models.ForeignKey(Scenario, models.CASCADE, related_name="missed_ticks", db_index=False)
    tick = models.DateTimeField()
    date = models.DateField()
    iteration = models.TextField(blank=True)
    key = models.TextField()
    noticed_at = models.DateTimeField(null=True, help_text="Empty if its scenario was paused.")

    class Meta:
        constraints = [models.UniqueConstraint(name="missed_once", fields=["scenario", "tick"])]

    def __str__(self) -> str:
        return self.key


class Capacity(models.Model):
    """A limit and a load as they are now."""

    scope = models.TextField(choices=choices(("installation", "scenario", "group", "connection")))
    scenario = models.ForeignKey(Scenario, models.CASCADE, null=True, related_name="capacities")
    name = models.TextField(blank=True)
    limit = models.IntegerField(
        null=True, blank=True, validators=[MinValueValidator(1), LARGEST], help_text="The most tasks at once."
    )
    load = models.FloatField(
        null=True,
        blank=True,
        validators=[MinValueValidator(0.001), LARGEST],
        help_text="The most that their weights may add up to.",
    )

    class Meta:
        verbose_name = "limit"
        constraints = [
            models.UniqueConstraint(name="capacity_in_scenario", fields=["scenario", "scope", "name"]),
            models.UniqueConstraint(
                name="capacity_shared", fields=["scope", "name"], condition=Q(scenario=None)
            ),
            models.CheckConstraint(name="capacity_positive", condition=Q(limit__gte=1, load__gt=0)),
        ]

    def __str__(self) -> str:
        if self.name:
            return f"{self.scope} {self.name}" + (f" of {self.scenario}" if self.scenario else "")
        return f"scenario {self.scenario}" if self.scenario else f"the {self.scope}"


class Execution(models.Model):
    """An attempt in flight. A result counts only while its row is here."""

    token = models.TextField(primary_key=True)
    attempt_id = models.BigIntegerField()
    task_id = models.BigIntegerField(unique=True)
    run_id = models.BigIntegerField()
    job = models.JSONField()
    by_worker = models.BooleanField()
    host = models.TextField(blank=True, help_text="Empty until a worker has taken it.")
    spool = models.TextField(blank=True, help_text="The folder with its files, on that host.")
    heard_at = models.DateTimeField()
    cancelled = models.BooleanField(db_default=False)
    result = models.JSONField(null=True, help_text="A worker's.")

    def __str__(self) -> str:
        return self.token


class Output(models.Model):
    attempt_id = models.BigIntegerField(primary_key=True)
    run_id = models.BigIntegerField(db_index=True)
    text = models.TextField()

    def __str__(self) -> str:
        return f"output of attempt {self.attempt_id}"


class QueueWait(models.Model):
    """Why the ready tasks of one kind are waiting now."""

    lane = models.TextField(primary_key=True)
    reason = models.TextField()
    subject = models.TextField()
    holders = models.JSONField(
        help_text="The first tasks in the way, each as its run's id, its own, and a name."
    )
    holder_count = models.IntegerField()

    class Meta:
        db_table = "monitor_holdup"

    def __str__(self) -> str:
        return self.subject


class Action(models.Model):
    """The log of what people did."""

    at = models.DateTimeField(default=timezone.now)
    who = models.TextField()
    action = models.TextField()
    scenario = models.ForeignKey(Scenario, models.CASCADE, null=True, related_name="actions")
    run_id = models.BigIntegerField(null=True, db_index=True)
    run_ids = ArrayField(
        models.BigIntegerField(), default=list, db_default=[], help_text="Of an action on several runs."
    )
    tasks = ArrayField(models.TextField(), default=list)
    text = models.TextField(help_text="What was done.")
    reason = models.TextField(blank=True)

    def __str__(self) -> str:
        return f"{self.who} {self.text}"

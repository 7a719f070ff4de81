"""What an admin expects of a scenario."""

from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.utils.timezone import now

from monitor.models.runs import Scenario


class Expectation(models.Model):
    """What an admin expects of a scenario, whoever runs it."""

    scenario = models.OneToOneField(Scenario, models.CASCADE, related_name="expectation")
    schedule = models.CharField(
        "expected schedule",
        max_length=250,
        blank=True,
        help_text="A cron line, such as 0 1 * * *. A run that has not started by then gets its cards.",
    )
    timezone = models.CharField(
        "time zone",
        max_length=100,
        blank=True,
        help_text="Of the schedule and the deadlines, such as Europe/Prague. Default: the run's own, or UTC.",
    )
    changed_at = models.DateTimeField(default=now)
    milestones_since = models.DateTimeField(default=now)
    earlier_milestones = models.JSONField(default=list, help_text="Each earlier set, with its time in force.")

    class Meta:
        verbose_name, verbose_name_plural = "scenario's milestones and schedule", "milestones and schedules"

    def __str__(self) -> str:
        return str(self.scenario)


class Milestone(models.Model):
    expectation = models.ForeignKey(Expectation, models.CASCADE, related_name="milestones", db_index=False)
    name = models.CharField(max_length=250)
    tasks = ArrayField(models.TextField(), blank=True, default=list)
    deadline = models.CharField(
        "deadline: 06:00 or +90m",
        max_length=30,
        blank=True,
        help_text="The first such time after the planned start, days later (06:00+1d), or a span from it.",
    )

    class Meta:
        unique_together = [("expectation", "name")]

    def __str__(self) -> str:
        return self.name

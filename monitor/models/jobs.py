"""Commands that report themselves, through `tasker exec` or with a ping."""

from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models import Q


class Job(models.Model):
    """One start of a command. It is an attempt, or for dbt a whole invocation, and goes with its run."""

    id = models.TextField(primary_key=True)
    way = models.TextField(help_text="By which it came: exec, dbt or ping.")
    namespace = models.TextField()
    scenario = models.TextField(help_text="As its sender named it; dbt need not.")
    task = models.TextField()
    after = ArrayField(models.TextField())
    started_at = models.DateTimeField()
    number = models.IntegerField(help_text="Of its latest report.")
    report = models.TextField(help_text="Emptied once its end is in its run.")
    manifest = models.TextField(help_text="Likewise.")
    output = models.TextField()
    reported_at = models.DateTimeField(help_text="By its own clock.")
    heard_at = models.DateTimeField()
    is_open = models.BooleanField(help_text="It has neither ended nor fallen silent.")
    is_pending = models.BooleanField(help_text="Its run has yet to show its latest report.")
    run_id = models.BigIntegerField(null=True, db_index=True)
    attempt = models.TextField(db_default="", help_text="The `source_id` of its attempts.")
    error = models.TextField(db_default="", help_text="Why its run could not be stored.")

    class Meta:
        indexes = [
            models.Index(name="job_of_scenario", fields=["scenario", "started_at"]),
            models.Index(name="job_by_way", fields=["way", "started_at"]),
            models.Index(name="job_pending", fields=["started_at"], condition=Q(is_pending=True)),
            models.Index(name="job_open", fields=["heard_at"], condition=Q(is_open=True)),
        ]

    def __str__(self) -> str:
        return self.id

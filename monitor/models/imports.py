"""The files that people have imported."""

from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.utils import timezone


class Import(models.Model):
    """One that changed something. Runs are named by their ids, and may have been removed since."""

    at = models.DateTimeField(default=timezone.now)
    who = models.TextField()
    files = ArrayField(models.TextField())
    scenarios = ArrayField(models.TextField())
    summary = models.TextField()
    own_runs = ArrayField(models.BigIntegerField(), help_text="Those that it made, or replaced.")
    extended_runs = ArrayField(models.BigIntegerField(), help_text="Those that it added to.")

    def __str__(self) -> str:
        return f"import {self.id}"


class ColumnMapping(models.Model):
    """The columns that someone chose for a table, for the next one with the same headers."""

    signature = models.TextField(primary_key=True)
    roles = ArrayField(models.TextField())

    def __str__(self) -> str:
        return self.signature

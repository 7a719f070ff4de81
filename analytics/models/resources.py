"""Resource use over time, and the console's own counters."""

from django.db import models


class Series(models.Model):
    id = models.AutoField(primary_key=True)
    source = models.TextField(help_text="The host or server that it describes.")
    name = models.TextField()
    unit = models.TextField(blank=True)
    is_example = models.BooleanField(default=False)

    class Meta:
        verbose_name_plural = "resource series"
        constraints = [models.UniqueConstraint(name="series_name", fields=["source", "name"])]

    def __str__(self) -> str:
        return f"{self.source}: {self.name}"


class Sample(models.Model):
    pk = models.CompositePrimaryKey("series_id", "at")
    series = models.ForeignKey(Series, models.CASCADE, related_name="samples", db_index=False)
    at = models.DateTimeField()
    value = models.FloatField()

    def __str__(self) -> str:
        return f"{self.value:g} at {self.at}"


class StoredCounter(models.Model):
    """A counter that all processes add to."""

    pk = models.CompositePrimaryKey("name", "label")
    name = models.TextField()
    label = models.TextField()
    value = models.FloatField()

    class Meta:
        db_table = "analytics_tally"

    def __str__(self) -> str:
        return f"{self.name} of {self.label}"

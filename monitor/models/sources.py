"""The systems that we follow or that send to us, and what is kept of them beside their runs."""

from datetime import datetime, timedelta
from typing import Literal

from django.db import models
from django.db.models import Q
from django.db.models.functions import Now
from django.utils import timezone

Status = Literal["current", "starting", "failing", "silent", "paused", "idle"]
BY_COMMAND = "sync"


class Source(models.Model):
    name = models.CharField(max_length=250)
    system = models.TextField()  # its type, in `monitor.sources.registry`
    kind = models.TextField()  # the same, unless the sync command made it
    active = models.BooleanField(default=True, help_text="It is followed, and its silence is a fault.")
    url = models.CharField("URL", max_length=1000)  # empty for one that sends to us
    public_url = models.CharField(
        "URL in a browser", max_length=1000, blank=True, help_text="For links, if it is another."
    )
    credentials = models.CharField("prefix of its variables", max_length=60)
    namespace = models.CharField(max_length=250, default="default")
    options = models.JSONField(default=dict)  # the settings that only its type has
    since = models.DateTimeField("history since", null=True, blank=True)
    poll_seconds = models.PositiveSmallIntegerField("seconds between polls", default=2)
    silent_minutes = models.PositiveIntegerField(
        "stale after minutes", default=2, help_text="Of silence. The Dashboard then says so."
    )
    changed_at = models.DateTimeField(default=timezone.now)

    contacted_at = models.DateTimeField(null=True, help_text="Its last answer, or its last event.")
    current_as_of = models.DateTimeField(null=True, help_text="We have all that happened before this.")
    delay = models.FloatField(null=True, help_text="Seconds that its last event took to get here.")
    requests = models.IntegerField(null=True, help_text="Of the last poll.")
    cursor = models.JSONField(null=True)  # where its follower goes on from
    history_until = models.DateTimeField(null=True, help_text="Runs planned after this have been read.")
    history_read = models.BooleanField(default=False)
    failing = models.BooleanField(default=False)
    error = models.TextField(blank=True)
    error_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(name="source_name", fields=["name", "kind"])]

    def __str__(self) -> str:
        return self.name

    def peers(self) -> "models.QuerySet[Source]":
        """It, and those that read the same scheduler into the same namespace. They share their runs."""
        same_link = Q(public_url=self.link) | Q(public_url="", url=self.link)
        return Source.objects.filter(same_link, system=self.system, namespace=self.namespace)

    @property
    def link(self) -> str:
        return self.public_url or self.url

    @property
    def stale(self) -> bool:
        return self.active and timezone.now() > self.silent_since + timedelta(minutes=self.silent_minutes)

    @property
    def silent_since(self) -> datetime:
        return self.current_as_of or self.changed_at

    @property
    def lag(self) -> float | None:
        if not self.url or self.current_as_of is None:
            return self.delay
        return max((timezone.now() - self.current_as_of).total_seconds(), 0)

    @property
    def status(self) -> Status:
        if not self.active:
            return "idle" if self.kind == BY_COMMAND else "paused"
        if self.failing:
            return "failing"
        return "silent" if self.stale else "current" if self.current_as_of else "starting"


class UnreadRun(models.Model):
    """A run that could not be read. It is tried again, and the others go on."""

    source = models.ForeignKey(Source, models.CASCADE, related_name="unread", db_index=False)
    scenario = models.TextField()
    key = models.TextField()
    error = models.TextField()
    failures = models.IntegerField(default=1)
    failed_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(name="unread_run", fields=["source", "scenario", "key"])]

    def __str__(self) -> str:
        return f"{self.scenario}/{self.key}"


class DagGraph(models.Model):
    """Airflow's API describes only a DAG's latest version, so each is kept when it is first seen."""

    version_id = models.TextField(primary_key=True)
    nodes = models.JSONField()

    def __str__(self) -> str:
        return self.version_id


class LineageFact(models.Model):
    """What OpenLineage events said, each thing once. A run is worked out afresh from all of its facts."""

    digest = models.UUIDField(primary_key=True)
    namespace = models.TextField()
    scenario = models.TextField()
    key = models.TextField()
    run_id = models.TextField(help_text="OpenLineage's.")
    scope = models.TextField(help_text="The names that its sender chose. Ids mean the same only within one.")
    first_at = models.DateTimeField()
    last_at = models.DateTimeField()
    data = models.TextField()

    class Meta:
        indexes = [
            models.Index(name="fact_of_run", fields=["key", "scenario"]),
            models.Index(name="fact_by_run_id", fields=["run_id"]),
        ]

    def __str__(self) -> str:
        return str(self.digest)


class DatasetUse(models.Model):
    """A task reads or writes a dataset, by its OpenLineage events. Links between scenarios follow."""

    scenario = models.ForeignKey("Scenario", models.CASCADE, related_name="+", db_index=False)
    dataset = models.UUIDField(db_index=True, help_text="A digest of its namespace and name.")
    task = models.TextField()
    writes = models.BooleanField()
    seen_on = models.DateField(help_text="Of a recent run that did so.")

    class Meta:
        constraints = [
            models.UniqueConstraint(name="dataset_use", fields=["scenario", "dataset", "task", "writes"])
        ]

    def __str__(self) -> str:
        return f"{self.task} {'writes' if self.writes else 'reads'} {self.dataset}"


class PendingEvent(models.Model):
    """An event has been taken, and its run has yet to show it."""

    namespace = models.TextField()
    scenario = models.TextField()
    key = models.TextField()
    run_id = models.TextField()
    sender = models.TextField()
    happened_at = models.DateTimeField()
    received_at = models.DateTimeField(db_default=Now())

    class Meta:
        db_table = "monitor_lineagenews"

    def __str__(self) -> str:
        return f"{self.scenario}/{self.key}"

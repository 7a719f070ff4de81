"""What happened in runs. Only `monitor.store` writes these tables."""

from datetime import datetime

from django.conf import settings
from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models import F, Q
from django.db.models.expressions import RawSQL
from django.db.models.functions import Coalesce, Now
from django.utils import timezone

from monitor.documents.mapped import with_map_label
from monitor.documents.states import ACTIVE_RUN_STATES, BLOCKING_STATES, OUTCOMES, RUN_STATES, TASK_STATES
from monitor.lib.urls import path_of

NEWEST_FIRST = ("-listed_at", "-id")
# No attempt of any other run has failed.
MAY_HAVE_FAILURES = Q(try_count__gt=F("success_count")) | Q(task_states__has_key="error")


def choices(values: tuple[str, ...]) -> list[tuple[str, str]]:
    return [(value, value.capitalize()) for value in values]


def ends_after_its_start(name: str) -> models.CheckConstraint:
    return models.CheckConstraint(
        name=f"{name}_ends_after_start", condition=Q(finished_at__gte=F("started_at"))
    )


class Scenario(models.Model):
    id = models.AutoField(primary_key=True)
    namespace = models.TextField()
    name = models.TextField()
    is_example = models.BooleanField(default=False)
    owners = ArrayField(models.TextField(), default=list, db_default=[])
    owners_set_by_admin = models.BooleanField(default=False, db_default=False)
    tags = ArrayField(models.TextField(), default=list, db_default=[])
    changed_at = models.DateTimeField(db_default=Now(), help_text="When one of its runs was last written.")

    class Meta:
        constraints = [models.UniqueConstraint(name="scenario_name", fields=["name", "namespace"])]

    def __str__(self) -> str:
        return self.name if self.namespace == "default" else self.full_name

    def get_absolute_url(self) -> str:
        return path_of(settings.SCENARIO_PAGE, self.id)

    @property
    def title(self) -> str:
        return self.name if self.is_example else str(self)

    @property
    def full_name(self) -> str:
        return f"{self.namespace}:{self.name}"


class NamedTask(models.Model):
    """What a task is in every run of its scenario. Its name is stored once, here."""

    id = models.AutoField(primary_key=True)
    scenario = models.ForeignKey(Scenario, models.PROTECT, related_name="named_tasks", db_index=False)
    name = models.TextField()
    label = models.TextField(null=True, help_text="A shorter name to show, if there is one.")

    class Meta:
        constraints = [models.UniqueConstraint(name="named_task_name", fields=["name", "scenario"])]

    def __str__(self) -> str:
        return self.label or self.name


class Run(models.Model):
    scenario = models.ForeignKey(Scenario, models.PROTECT, related_name="runs", db_index=False)
    key = models.TextField()
    date = models.DateField(null=True, help_text="The processing date.")
    date_given = models.BooleanField(help_text="If not, the date follows the start.")
    iteration = models.TextField(null=True)
    version = models.TextField(null=True)
    state = models.TextField(choices=choices(RUN_STATES))
    run_type = models.TextField(null=True, help_text="Scheduled, triggered or backfill, if its source says.")
    scheduled_for = models.DateTimeField(null=True, help_text="The scheduled time that it stands in for.")
    logical_date = models.DateTimeField(null=True, help_text="By which other runs may refer to it.")
    end_inferred = models.BooleanField(db_default=False, help_text="Its source has not said that it ended.")
    planned_at = models.DateTimeField(null=True)
    started_at = models.DateTimeField(null=True)
    finished_at = models.DateTimeField(null=True)
    observed_at = models.DateTimeField(null=True, help_text="When the source saw this state.")
    heard_at = models.DateTimeField(help_text="The last sign of life from the source.")
    stale_at = models.DateTimeField(
        null=True, help_text="When this active, mirrored run stops counting as active."
    )
    listed_at = models.GeneratedField(
        expression=Coalesce("started_at", "planned_at", "finished_at", "heard_at"),
        output_field=models.DateTimeField(),
        db_persist=True,
    )
    revision = models.IntegerField(help_text="Rises with every write.")
    initiator = models.TextField(null=True)
    # No constraint, so that a source can be deleted while its follower is writing.
    source = models.ForeignKey(
        "Source", models.SET_NULL, null=True, related_name="runs", db_constraint=False, db_index=False
    )
    source_system = models.TextField(null=True)
    timezone = models.TextField(null=True)
    dispatched = models.BooleanField(db_default=False, help_text="Run by this console, not mirrored.")
    dependencies_known = models.BooleanField()
    details = models.JSONField(null=True, help_text="Limits, groups, connections and milestones.")

    # Derived from the tasks by the write path, so that lists never read them.
    task_count = models.IntegerField()
    try_count = models.IntegerField()
    task_states = models.JSONField(help_text="How many tasks are in each state.")
    completed_count = models.IntegerField()
    success_count = models.IntegerField(help_text="Successful attempts whose length is known.")
    success_seconds = models.FloatField()
    retried = models.BooleanField(help_text="A task was tried again.")
    duration = models.FloatField(null=True, help_text="Seconds; set when the run ends, like the next two.")
    processing_time = models.FloatField(null=True)
    busy_time = models.FloatField(null=True)
    edge_count = models.IntegerField(null=True, help_text="Kept while it is active and mirrored.")

    class Meta:
        constraints = [
            models.UniqueConstraint(name="run_key", fields=["scenario", "key"]),
            models.CheckConstraint(name="run_state", condition=Q(state__in=RUN_STATES)),
            ends_after_its_start("run"),
        ]
        indexes = [
            models.Index(name="run_by_time", fields=["listed_at", "id"]),
            models.Index(name="run_of_scenario_by_time", fields=["scenario", "listed_at", "id"]),
            models.Index(name="run_by_key", fields=["key"], opclasses=["text_pattern_ops"]),
            models.Index(name="run_by_end", fields=["finished_at"]),
            models.Index(
                Coalesce("stale_at", RawSQL("'infinity'", ()), output_field=models.DateTimeField()),
                name="run_active",
                condition=Q(state__in=ACTIVE_RUN_STATES),
            ),
            models.Index(
                name="run_open_dispatched",
                fields=["scenario", "date"],
                condition=Q(dispatched=True, state__in=(*ACTIVE_RUN_STATES, "error")),
            ),
            models.Index(name="run_with_failures", fields=["listed_at"], condition=MAY_HAVE_FAILURES),
            models.Index(name="run_of_source", fields=["source"], condition=Q(source__isnull=False)),
            models.Index(
                name="run_by_logical_date",
                fields=["scenario", "logical_date"],
                condition=Q(logical_date__isnull=False),
            ),
            models.Index(name="run_by_date", fields=["date"]),
            models.Index(F("duration").desc(nulls_last=True), name="run_by_duration"),
            models.Index(name="run_by_iteration", fields=["iteration"], condition=Q(iteration__isnull=False)),
            models.Index(
                name="run_unfinished", fields=["state", "listed_at"], condition=~Q(state="finished")
            ),
        ]

    def __str__(self) -> str:
        return f"{self.scenario}/{self.key}"

    def get_absolute_url(self) -> str:
        return path_of(settings.RUN_PAGE, self.id)

    def neighbour(self, later: bool) -> "Run | None":
        """The scenario's run just before or after this one."""
        runs = Run.objects.filter(scenario_id=self.scenario_id)
        if later:
            runs = runs.filter(listed_at__gte=self.listed_at).exclude(
                listed_at=self.listed_at, id__lte=self.id
            )
            return runs.order_by("listed_at", "id").first()
        runs = runs.filter(listed_at__lte=self.listed_at).exclude(listed_at=self.listed_at, id__gte=self.id)
        return runs.order_by(*NEWEST_FIRST).first()

    @property
    def stale(self) -> bool:
        return self.stale_at is not None and self.stale_at <= timezone.now()

    @property
    def troubled(self) -> bool:
        return not BLOCKING_STATES.isdisjoint(self.task_states)

    @property
    def known_until(self) -> datetime:
        """Unfinished work is measured up to this moment."""
        return self.heard_at if self.stale else timezone.now()

    @property
    def elapsed(self) -> float | None:
        if self.state in ACTIVE_RUN_STATES and self.started_at:
            return max((self.known_until - self.started_at).total_seconds(), 0)
        return self.duration


class RunSummary(models.Model):
    """An ended run as `monitor.analysis.summary` gives it: all that figures over many runs read."""

    run = models.OneToOneField(Run, models.PROTECT, primary_key=True, related_name="summary")
    timings = models.BinaryField()
    spans = models.BinaryField()
    layout = models.JSONField(help_text="The places that the spans refer to, and the limits.")
    handover = models.FloatField()

    def __str__(self) -> str:
        return f"summary of run {self.run_id}"


class Task(models.Model):
    run = models.ForeignKey(Run, models.PROTECT, related_name="tasks", db_index=False)
    named_task = models.ForeignKey(NamedTask, models.PROTECT, related_name="tasks", db_index=False)
    position = models.IntegerField(help_text="Its place in the run's document.")
    state = models.TextField(choices=choices(TASK_STATES))
    observed_at = models.DateTimeField(null=True)
    parents = ArrayField(models.IntegerField(), help_text="The named tasks that it comes after.")
    group = models.TextField(null=True)
    connection = models.TextField(null=True)
    weight = models.FloatField()
    priority = models.IntegerField()
    retry_limit = models.IntegerField()
    retryable = models.BooleanField()
    backoff_seconds = models.IntegerField(null=True)
    details = models.JSONField(
        null=True, help_text="The rarer settings, holds, and the time of a resolution."
    )

    # Derived from the graph and the attempts, in the transaction that changes them.
    level = models.IntegerField(help_text="The longest chain from a root.")
    total_parents = models.IntegerField()
    completed_parents = models.IntegerField()
    blocked = models.BooleanField(help_text="It waits below a task that failed for good or was cancelled.")
    try_count = models.IntegerField()
    failed = models.BooleanField(help_text="It is in error, or an attempt of it failed.")
    timed_out = models.BooleanField()
    started_at = models.DateTimeField(null=True, help_text="Of its first attempt.")
    finished_at = models.DateTimeField(null=True)
    last_attempted_at = models.DateTimeField(null=True)
    last_failure_at = models.DateTimeField(null=True)
    last_duration = models.FloatField(
        null=True, help_text="Seconds of its last attempt, once that has ended."
    )
    critical_seconds = models.FloatField(
        null=True, help_text="Its retry and work on the critical path of its run, once that has ended."
    )
    children = ArrayField(
        models.IntegerField(), null=True, help_text="In an active, mirrored run, until it has completed."
    )

    class Meta:
        constraints = [
            models.UniqueConstraint(name="task_once_in_run", fields=["run", "named_task"]),
            models.CheckConstraint(name="task_state", condition=Q(state__in=TASK_STATES)),
            models.CheckConstraint(
                name="task_parents", condition=Q(completed_parents__lte=F("total_parents"))
            ),
        ]
        indexes = [
            models.Index(name="task_history", fields=["named_task", "run"]),
            models.Index(name="task_unfinished", fields=["state", "id"], condition=~Q(state="finished")),
            models.Index(name="task_failed", fields=["run"], condition=Q(failed=True)),
        ]

    def __str__(self) -> str:
        return with_map_label(str(self.named_task), (self.details or {}).get("map_label"))

    def get_absolute_url(self) -> str:
        return f"{path_of('monitor')}?run={self.run_id}&task={self.id}"

    @property
    def elapsed(self) -> float | None:
        if self.state == "running" and self.last_attempted_at and self.run.state in ACTIVE_RUN_STATES:
            return max((self.run.known_until - self.last_attempted_at).total_seconds(), 0)
        return self.last_duration


class Attempt(models.Model):
    task = models.ForeignKey(Task, models.PROTECT, related_name="attempts", db_index=False)
    queued_at = models.DateTimeField(null=True)
    started_at = models.DateTimeField(null=True)
    finished_at = models.DateTimeField(null=True)
    release_seconds = models.FloatField(null=True, help_text="How long it kept its slot after its end.")
    number = models.IntegerField()
    outcome = models.TextField(null=True, choices=choices(OUTCOMES))
    source_id = models.TextField(null=True, help_text="What its source calls it.")
    message = models.TextField(null=True)
    waits = models.JSONField(null=True, help_text="The recorded reasons why it did not start sooner.")

    class Meta:
        constraints = [
            models.UniqueConstraint(name="attempt_number", fields=["task", "number"]),
            models.CheckConstraint(name="attempt_outcome", condition=Q(outcome__in=OUTCOMES)),
            models.CheckConstraint(
                name="attempt_ends_with_outcome", condition=Q(finished_at=None) | Q(outcome__isnull=False)
            ),
            ends_after_its_start("attempt"),
        ]
        indexes = [
            models.Index(
                name="attempt_unsuccessful",
                fields=["outcome", "id"],
                condition=Q(outcome__in=[outcome for outcome in OUTCOMES if outcome != "finished"]),
            ),
        ]

    def __str__(self) -> str:
        return f"try {self.number}"

    @property
    def duration(self) -> float | None:
        return (
            (self.finished_at - self.started_at).total_seconds()
            if self.started_at and self.finished_at
            else None
        )

"""What is expected of a scenario, by an admin and by its source."""

from django.contrib.postgres.fields import ArrayField
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.utils.timezone import now

from monitor.documents.calendars import WEEKDAYS, Calendar
from monitor.models.runs import Scenario, choices

DAYS_OF_MONTH = {"first": "The first working day", "last": "The last working day"}


class Expectation(models.Model):
    """What an admin expects of a scenario, whoever runs it."""

    scenario = models.OneToOneField(Scenario, models.CASCADE, related_name="expectation")
    schedule = models.CharField(
        "expected schedule",
        max_length=250,
        blank=True,
        help_text="A cron line, such as 0 1 * * *. Empty means the source's own schedule.",
    )
    timezone = models.CharField(
        "time zone",
        max_length=100,
        blank=True,
        help_text="Of this schedule, and of deadlines that name none, such as Europe/Prague."
        " Default: the run's own, or UTC.",
    )
    weekdays = ArrayField(
        models.TextField(choices=choices(WEEKDAYS)), blank=True, default=list, db_default=[]
    )
    holidays = models.CharField(
        max_length=30,
        blank=True,
        db_default="",
        default="",
        help_text="Nothing is due on the holidays of this country, region or exchange: US, DE-BY or NYSE.",
    )
    days_off = ArrayField(
        models.DateField(), blank=True, default=list, db_default=[], help_text="As in 2027-12-24, 2027-12-31."
    )
    extra_days = ArrayField(
        models.DateField(), blank=True, default=list, db_default=[], help_text="Due, whatever the rest says."
    )
    day_of_month = models.CharField(
        "only once a month", max_length=5, choices=DAYS_OF_MONTH, blank=True, db_default="", default=""
    )
    changed_at = models.DateTimeField(default=now)
    milestones_since = models.DateTimeField(default=now)
    earlier_milestones = models.JSONField(default=list, help_text="Each earlier set, with its time in force.")

    class Meta:
        verbose_name, verbose_name_plural = "scenario's milestones and schedule", "milestones and schedules"

    def __str__(self) -> str:
        return str(self.scenario)

    @property
    def calendar(self) -> Calendar:
        return Calendar(self.weekdays, self.holidays, self.days_off, self.extra_days, self.day_of_month)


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
    timezone = models.CharField("its time zone", max_length=100, blank=True, db_default="", default="")
    target = models.FloatField(
        "SLA target, %", null=True, blank=True, validators=[MinValueValidator(1), MaxValueValidator(100)]
    )
    since = models.DateTimeField(null=True, help_text="Nothing was due before this. Empty means all history.")

    class Meta:
        unique_together = [("expectation", "name")]

    def __str__(self) -> str:
        return self.name


class SourceSchedule(models.Model):
    """What a source that we follow says of a scenario's next run."""

    scenario = models.OneToOneField(
        Scenario, models.CASCADE, primary_key=True, related_name="source_schedule"
    )
    source = models.ForeignKey("Source", models.CASCADE, db_constraint=False, related_name="+")
    scheduled = models.BooleanField(help_text="If not, it is paused, has ended, or is only ever triggered.")
    next_run_at = models.DateTimeField(null=True)
    cron = models.TextField(blank=True, help_text="Empty unless our reading of it fits the source's runs.")
    timezone = models.TextField()
    timezone_known = models.BooleanField(help_text="If not, it is one of several that fit.")

    def __str__(self) -> str:
        return f"schedule of {self.scenario}"


class PendingChange(models.Model):
    """A write that the record of deliveries has yet to take in. It is queued in the write's transaction."""

    scenario_id = models.IntegerField()
    run_id = models.BigIntegerField(help_text="0 for the scenario's settings.")
    writes = models.IntegerField(db_default=1)
    gone = models.TextField(db_default="", help_text="Empty, removed or pruned.")

    class Meta:
        constraints = [models.UniqueConstraint(name="pending_change", fields=["scenario_id", "run_id"])]

    def __str__(self) -> str:
        return f"change of run {self.run_id}"

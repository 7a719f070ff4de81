"""Alerts, who gets them, and what keeps them quiet."""

from fnmatch import fnmatchcase

from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.utils import timezone

from monitor.models import Scenario
from monitor.store.teams import Team

KINDS = {
    "milestone_at_risk": "Milestone at risk",
    "milestone_missed": "Milestone missed",
    "milestone_recovered": "Milestone recovered",
    "run_blocked": "Run blocked",
    "run_not_started": "Run not started",
    "run_starts_missed": "Scheduled starts missed",
    "run_slower": "Runs slower",
    "source_silent": "Source silent",
    "dispatcher_silent": "Dispatcher silent",
    "service_down": "Background service down",
    "many_blocked": "Many runs blocked",
    "stall": "Stall",
    "health": "Low health score",
    "slow_function": "Slow SQL function",
}


OF_A_SCENARIO = [it for it in KINDS if it.startswith(("milestone_", "run_"))]


class Alert(models.Model):
    key = models.TextField(unique=True, help_text="What it is about. The same key is never raised twice.")
    kind = models.TextField(choices=KINDS)
    subject = models.TextField(blank=True, help_text="NAMESPACE:SCENARIO, a source, or a function.")
    title = models.TextField()
    cause = models.TextField()
    page = models.TextField(help_text="The path in the console that shows it.")
    raised_at = models.DateTimeField(default=timezone.now, db_index=True)
    ended_at = models.DateTimeField(null=True)
    silenced = models.BooleanField(default=False, help_text="A silence has kept it from being sent.")
    is_example = models.BooleanField(default=False)
    troubles = ArrayField(
        models.TextField(), default=list, db_default=[], help_text="The runs and deliveries that it is about."
    )
    lists = ArrayField(
        models.TextField(),
        default=list,
        db_default=[],
        help_text="The effects on other scenarios that it names.",
    )
    effect = models.TextField(
        default="", db_default="", help_text="What it is, as its cause's alert lists it."
    )
    acknowledged_by = models.TextField(blank=True, default="", db_default="")
    acknowledged_at = models.DateTimeField(null=True)

    class Meta:
        indexes = [models.Index(name="alert_open", fields=["kind"], condition=models.Q(ended_at=None))]

    def __str__(self) -> str:
        return self.title

    @staticmethod
    def concerning(team: Team) -> models.Q:
        """A silent source or a stopped service concerns every team."""
        if not team:
            return models.Q()
        return models.Q(subject__in=list(map(":".join, team.names))) | ~models.Q(kind__in=OF_A_SCENARIO)

    @property
    def is_of_scenario(self) -> bool:
        return self.kind in OF_A_SCENARIO

    @property
    def trouble(self) -> list[str]:
        """Alerts that share one of these are about the same trouble."""
        return self.troubles or [self.key]

    @property
    def names(self) -> tuple[str, ...]:
        """A scenario also goes by its name alone."""
        return (self.subject, self.subject.partition(":")[2]) if self.is_of_scenario else (self.subject,)


class Receiver(models.Model):
    name = models.CharField(max_length=250, unique=True)
    url = models.CharField("URL", max_length=2000)
    active = models.BooleanField(default=True)
    kinds = ArrayField(models.TextField(choices=KINDS), default=list, blank=True)
    scenarios = ArrayField(
        models.CharField(max_length=510),
        default=list,
        blank=True,
        help_text="Separated by commas, as in nightly or finance:*.",
    )
    owners = ArrayField(
        models.CharField(max_length=250),
        default=list,
        db_default=[],
        blank=True,
        help_text="Separated by commas.",
    )
    tags = ArrayField(
        models.CharField(max_length=250),
        default=list,
        db_default=[],
        blank=True,
        help_text="Separated by commas.",
    )
    due_at = models.DateTimeField(default=timezone.now, help_text="Nothing is sent before this.")
    failures = models.IntegerField("failures in a row", default=0)
    error = models.TextField("last error", blank=True)
    sent_at = models.DateTimeField("last sent", null=True)

    class Meta:
        verbose_name = "alert receiver"

    def __str__(self) -> str:
        return self.name

    def wants(self, alert: Alert, scenario: Scenario | None) -> bool:
        """`scenario` is the one that the alert is about."""
        names = alert.names if alert.is_of_scenario else ()
        return (not self.kinds or alert.kind in self.kinds) and (
            not (self.scenarios or self.owners or self.tags)
            or any(fnmatchcase(name, it) for name in names for it in self.scenarios)
            or bool(scenario and ({*self.owners} & {*scenario.owners} or {*self.tags} & {*scenario.tags}))
        )


class Notification(models.Model):
    """Written with its alert, and marked only after the receiver has taken it."""

    alert = models.ForeignKey(Alert, models.CASCADE, related_name="notifications")
    receiver = models.ForeignKey(Receiver, models.CASCADE, related_name="notifications")
    sent_at = models.DateTimeField(null=True)

    class Meta:
        indexes = [
            models.Index(name="notification_due", fields=["receiver"], condition=models.Q(sent_at=None))
        ]

    def __str__(self) -> str:
        return f"{self.alert} to {self.receiver}"


class Silence(models.Model):
    kind = models.TextField(choices=KINDS, blank=True, help_text="Empty for every kind.")
    subject = models.TextField(blank=True, help_text="As an alert's. Empty for everything.")
    troubles = ArrayField(
        models.TextField(), default=list, db_default=[], help_text="Of the alert that it was set beside."
    )
    until = models.DateTimeField()
    who = models.TextField()
    reason = models.TextField(blank=True)

    def __str__(self) -> str:
        what = f"“{KINDS[self.kind]}”" if self.kind else "One incident" if self.troubles else "Every alert"
        return f"{what} of {self.subject.removeprefix('default:')}" if self.subject else what

    def covers(self, alert: Alert) -> bool:
        if self.troubles:
            return not set(self.troubles).isdisjoint(alert.trouble)
        return self.kind in ("", alert.kind) and self.subject in ("", *alert.names)


class Horizon(models.Model):
    """One row: what happened before it raises no alert."""

    at = models.DateTimeField()

    def __str__(self) -> str:
        return f"news since {self.at}"

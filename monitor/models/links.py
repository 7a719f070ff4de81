"""Links between runs, and between scenarios. They hold names, so that either end may come first."""

from django.db import models

from monitor.models.runs import Run, Scenario

KINDS = {"trigger": "starts when it ends", "wait": "needs it to have ended", "inside": "runs it in a task"}
ORIGINS = {"runs": "its runs", "source": "its source", "dataset": "a dataset", "admin": "an admin"}


class RunLink(models.Model):
    """One reference of a run's document, kept here so that the run that it names can find it."""

    run = models.ForeignKey(Run, models.PROTECT, related_name="links")
    field = models.TextField(help_text="Of the run document.")
    own_task = models.TextField()
    at = models.DateTimeField(help_text="When its own run began.")
    namespace = models.TextField()
    scenario = models.TextField()
    key = models.TextField()
    date = models.TextField()
    task = models.TextField()
    attempt = models.IntegerField(null=True)

    class Meta:
        indexes = [
            models.Index(name="link_by_key", fields=["scenario", "key", "at"]),
            models.Index(name="link_by_date", fields=["scenario", "date"], condition=~models.Q(date="")),
        ]

    def __str__(self) -> str:
        return f"{self.field} {self.scenario}"


class ScenarioLink(models.Model):
    """The upstream scenario feeds the other. One that runs inside a task counts as its upstream."""

    upstream_namespace = models.TextField()
    upstream = models.TextField()
    upstream_task = models.TextField(blank=True, default="", db_default="")
    namespace = models.TextField()
    scenario = models.TextField()
    task = models.TextField(blank=True, default="", db_default="")
    kind = models.TextField(choices=KINDS)
    origin = models.TextField(choices=ORIGINS)
    stated_by = models.ForeignKey(
        Scenario, models.CASCADE, null=True, related_name="+", help_text="Empty for an admin's."
    )
    seen_at = models.DateTimeField(null=True, help_text="When the latest run that had it began.")
    stated_at = models.DateTimeField(auto_now=True)

    class Meta:
        verbose_name, verbose_name_plural = "link between scenarios", "links between scenarios"
        constraints = [
            models.UniqueConstraint(
                name="link_of_runs",
                fields=["stated_by", "kind", "upstream_namespace", "upstream", "namespace", "scenario"],
                condition=models.Q(origin="runs"),
            )
        ]

    def __str__(self) -> str:
        return f"{self.upstream} → {self.scenario}"

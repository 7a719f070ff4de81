"""What can be worked out again at any time. So no constraint ties a run or a scenario to it."""

from typing import Any

from django.db import models

from monitor.models import Scenario
from monitor.store.versions import Version


class Versioned:
    revision: Any
    scenario_changed_at: Any

    @property
    def version(self) -> Version:
        """Of the run that it was worked out from."""
        return Version(self.revision, self.scenario_changed_at)


class StoredOutlook(Versioned, models.Model):
    """The cards of a scenario's current or latest run, or of one that is expected but absent."""

    scenario_id = models.IntegerField()
    run_id = models.BigIntegerField(help_text="For an absent run, the negative id of its `ExpectedRun`.")
    expected_at = models.DateTimeField(null=True)
    revision = models.IntegerField()
    basis = models.TextField(help_text="What else it was worked out from.")
    scenario_changed_at = models.DateTimeField()
    as_of = models.DateTimeField()
    due_at = models.DateTimeField(null=True, help_text="When the clock alone will have changed it.")
    has_deadline = models.BooleanField()
    statuses = models.JSONField(help_text="Of each card, with its deadline: enough to choose among them.")
    cards = models.JSONField()
    prediction = models.JSONField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(name="outlook_of_run", fields=["run_id", "scenario_id"])]

    def __str__(self) -> str:
        return f"outlook of run {self.run_id}"


class StoredTrial(models.Model):
    """The forecast for a past run's milestones at one point of it, against what came."""

    scenario_id = models.IntegerField(db_index=True)
    run_id = models.BigIntegerField()
    at_percent = models.IntegerField()
    basis = models.TextField()
    finished_at = models.DateTimeField()
    trials = models.JSONField()

    def __str__(self) -> str:
        return f"run {self.run_id} at {self.at_percent}%"


class StoredAdvice(Versioned, models.Model):
    run_id = models.BigIntegerField()
    goal = models.TextField(help_text="As in a URL; empty for the run's end.")
    revision = models.IntegerField(null=True)
    scenario_changed_at = models.DateTimeField(null=True)
    going = models.BooleanField(default=False, help_text="The run had not ended.")
    as_of = models.DateTimeField(db_index=True)
    asked_at = models.DateTimeField(null=True, db_index=True)  # it waits for an adviser
    urgent = models.BooleanField(db_default=False)
    claimed_at = models.DateTimeField(null=True, help_text="A process is working on it.")
    progress = models.FloatField(default=0)
    report = models.JSONField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(name="advice_for_goal", fields=["run_id", "goal"])]

    def __str__(self) -> str:
        return f"advice for run {self.run_id}"


class StoredDigest(models.Model):
    """What Stats says of a scenario, in short, so that a list of thousands can be sorted by it."""

    scenario = models.OneToOneField(
        Scenario, models.CASCADE, primary_key=True, related_name="digest", db_constraint=False
    )
    scenario_changed_at = models.DateTimeField()
    basis = models.TextField(help_text="Changes when its ended runs do.")
    usual_seconds = models.FloatField(null=True)
    shortest_seconds = models.FloatField(null=True, help_text="Of the runs that a new one is compared with.")
    trend = models.TextField(help_text="In a few words; empty with too little history.")
    change = models.FloatField(null=True, help_text="0.38 where it has become 38% slower.")

    def __str__(self) -> str:
        return f"digest of {self.scenario}"

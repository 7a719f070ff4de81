from functools import cached_property
from typing import Any

from drf_spectacular.utils import extend_schema_field, extend_schema_serializer
from rest_framework import serializers

from monitor.documents.states import RUN_STATES, TASK_STATES
from monitor.models import AppliedScenario, Attempt, NamedTask, Run, Scenario, Task, choices

RUN_STATE_CHOICES, TASK_STATE_CHOICES = choices(RUN_STATES), choices(TASK_STATES)


@extend_schema_serializer(component_name="Program")
class AppliedScenarioSerializer(serializers.ModelSerializer[AppliedScenario]):
    missed = serializers.ListField(
        source="scenario.missed_ticks.all", child=serializers.CharField(), help_text="The keys of the runs."
    )

    class Meta:
        model = AppliedScenario
        fields = ("version", "schedule", "timezone", "catch_up", "next_tick", "paused", "missed")


class ScenarioSerializer(serializers.ModelSerializer[Scenario]):
    applied = AppliedScenarioSerializer(allow_null=True, help_text="Null for one that is only mirrored.")

    class Meta:
        model = Scenario
        fields = ("id", "namespace", "name", "is_example", "owners", "owners_set_by_admin", "tags", "applied")


class RunSerializer(serializers.ModelSerializer[Run]):
    namespace = serializers.CharField(source="scenario.namespace")
    scenario = serializers.CharField(source="scenario.name")
    stale = serializers.BooleanField()
    duration = serializers.FloatField(source="elapsed", allow_null=True)
    task_states = serializers.DictField(child=serializers.IntegerField())
    url = serializers.CharField(
        source="details.url", default=None, allow_null=True, help_text="In its source."
    )
    page = serializers.CharField(source="get_absolute_url", help_text="Its URL in the console.")

    class Meta:
        model = Run
        fields = (
            *("id", "namespace", "scenario", "key", "date", "iteration", "version", "state", "stale"),
            *("planned_at", "started_at", "finished_at", "duration", "processing_time", "busy_time"),
            *("task_count", "try_count", "task_states", "dependencies_known", "initiator", "source_system"),
            *("dispatched", "url", "page"),
        )


class AttemptSerializer(serializers.ModelSerializer[Attempt]):
    duration = serializers.FloatField(allow_null=True)

    class Meta:
        model = Attempt
        fields = (
            *("id", "task", "number", "queued_at", "started_at", "finished_at", "duration", "outcome"),
            "message",
        )


class TaskSerializer(serializers.ModelSerializer[Task]):
    name = serializers.CharField(source="named_task.name")
    short_name = serializers.CharField(source="__str__")
    after = serializers.SerializerMethodField(help_text="The names of its parents.")
    duration = serializers.FloatField(source="elapsed", allow_null=True, help_text="Of its last attempt.")
    url = serializers.CharField(
        source="details.url", default=None, allow_null=True, help_text="In its source."
    )
    attempts = AttemptSerializer(many=True)

    class Meta:
        model = Task
        fields = (
            *("id", "run", "name", "short_name", "state", "blocked", "after", "level", "group"),
            *("connection", "weight", "priority", "retry_limit", "retryable", "backoff_seconds"),
            *("started_at", "finished_at", "duration", "critical_seconds", "try_count", "url", "attempts"),
        )

    @extend_schema_field(serializers.ListField(child=serializers.CharField()))
    def get_after(self, task: Task) -> list[str]:
        return [self._parent_names[parent] for parent in task.parents]

    @cached_property
    def _parent_names(self) -> dict[int, str]:
        """One query serves a whole page."""
        shown: Any = self.root.instance
        parents = {
            parent for task in (shown if isinstance(shown, list) else [shown]) for parent in task.parents
        }
        return dict(NamedTask.objects.filter(id__in=parents).values_list("id", "name"))

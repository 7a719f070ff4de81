"""Answers the sources' questions about stored runs."""

from collections.abc import Collection
from datetime import datetime

from django.db.models import Count, QuerySet

from monitor.documents.schema import RunDocument
from monitor.models import Run, Scenario
from monitor.models.runs import NEWEST_FIRST
from monitor.store.read import load_run

RUNS_SEARCHED_FOR_RETRY = 200


class StoredRuns:
    def run(self, namespace: str, scenario: str, key: str) -> RunDocument | None:
        return _document(_runs_of(namespace, scenario).filter(key=key).first())

    def zone(self, namespace: str, scenario: str, key: str) -> str | None:
        return _runs_of(namespace, scenario).filter(key=key).values_list("timezone", flat=True).first()

    def key_of_attempt(self, namespace: str, scenario: str, task: str, started_at: datetime) -> str | None:
        """Of the run that was under way at that moment, if it holds that very attempt."""
        run = _runs_of(namespace, scenario).filter(listed_at__lte=started_at).order_by(*NEWEST_FIRST).first()
        holds_it = run and run.tasks.filter(named_task__name=task, attempts__started_at=started_at).exists()
        return run.key if run and holds_it else None

    def run_to_retry(
        self,
        namespace: str,
        scenario: str | None,
        tasks: Collection[str],
        retry_id: str,
        started_at: datetime,
    ) -> RunDocument | None:
        """The run that this retry has joined already, else the latest failed one that holds its tasks."""
        scenarios = Scenario.objects.filter(namespace=namespace, named_tasks__name=min(tasks))
        scenarios = scenarios.filter(name=scenario) if scenario else scenarios
        earlier = Run.objects.filter(scenario__in=scenarios, listed_at__lte=started_at).exclude(key=retry_id)
        recent = list(earlier.order_by(*NEWEST_FIRST).values_list("id", flat=True)[:RUNS_SEARCHED_FOR_RETRY])
        runs = Run.objects.filter(id__in=recent).order_by(*NEWEST_FIRST)
        joined = runs.filter(tasks__named_task__name=min(tasks), tasks__attempts__source_id=retry_id)
        failed = runs.filter(state="error", tasks__named_task__name__in=list(tasks))
        return _document(
            joined.first() or failed.annotate(held=Count("tasks")).filter(held=len(tasks)).first()
        )


def _runs_of(namespace: str, scenario: str) -> QuerySet[Run]:
    return Run.objects.filter(scenario__namespace=namespace, scenario__name=scenario)


def _document(run: Run | None) -> RunDocument | None:
    return load_run(run.id).document if run else None

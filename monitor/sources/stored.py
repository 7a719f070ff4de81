"""Answers the sources' questions about stored runs."""

from collections.abc import Collection
from datetime import datetime

from django.db.models import Count, Q

from monitor.documents.schema import RunDocument
from monitor.models import Run
from monitor.store.lookup import NEWEST_FIRST
from monitor.store.read import load_run

RUNS_SEARCHED_FOR_RETRY = 200


class StoredRuns:
    def run(self, namespace: str, scenario: str, key: str) -> RunDocument | None:
        return _document(
            Run.objects.filter(scenario__namespace=namespace, scenario__name=scenario, key=key).first()
        )

    def run_to_retry(
        self, namespace: str, project: str, tasks: Collection[str], retry_id: str, started_at: datetime
    ) -> RunDocument | None:
        """The run that this retry has joined already, else the latest failed one that holds its tasks."""
        of_project = Q(scenario__name=project) | Q(scenario__name__startswith=f"{project} ")
        earlier = Run.objects.filter(of_project, scenario__namespace=namespace, listed_at__lte=started_at)
        recent = list(earlier.order_by(*NEWEST_FIRST).values_list("id", flat=True)[:RUNS_SEARCHED_FOR_RETRY])
        runs = Run.objects.filter(id__in=recent).order_by(*NEWEST_FIRST)
        joined = runs.filter(tasks__named_task__name=min(tasks), tasks__attempts__source_id=retry_id)
        failed = runs.filter(state="error", tasks__named_task__name__in=list(tasks))
        return _document(
            joined.first() or failed.annotate(held=Count("tasks")).filter(held=len(tasks)).first()
        )


def _document(run: Run | None) -> RunDocument | None:
    return load_run(run.id).document if run else None

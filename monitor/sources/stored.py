"""Answers the sources' questions about what is stored."""

from collections import defaultdict
from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple

from django.db.models import Count, Q, QuerySet
from django.db.models.functions import Coalesce, Greatest

from monitor.documents.schema import RunDocument
from monitor.lib.postgres import as_tuple, fetch_rows
from monitor.models import Attempt, ColumnMapping, Run, Scenario, Task
from monitor.models.runs import NEWEST_FIRST
from monitor.store.read import load_run

RUNS_SEARCHED = 200

RunName = tuple[str, str, str]  # namespace, scenario and key
Tries = dict[tuple[str, datetime], datetime | None]  # the end of each attempt, by its task and start


class RunSpan(NamedTuple):
    key: str
    start: datetime
    end: datetime
    zone: str | None


class Retry(NamedTuple):
    id: str
    tasks: Collection[str]
    started_at: datetime
    variant: str


def name_of(document: RunDocument) -> RunName:
    return document["namespace"], document["scenario"], document["key"]


class StoredRuns:
    def __init__(self, only: Collection[RunName] | None = None) -> None:
        """A file that replaces its runs must build on none of them, so it is told of `only` these."""
        self._only = only

    def run(self, namespace: str, scenario: str, key: str) -> RunDocument | None:
        return _document(self._named(namespace, scenario, key).first())

    def zone(self, namespace: str, scenario: str, key: str) -> str | None:
        return self._named(namespace, scenario, key).values_list("timezone", flat=True).first()

    def run_before(
        self, namespace: str, scenario: str, moment: datetime, but: str = "", **having: str
    ) -> RunDocument | None:
        runs = _runs_of(namespace, scenario).filter(listed_at__lt=moment, dispatched=False, **having)
        return _document(runs.exclude(key=but).order_by(*NEWEST_FIRST).first())

    def have_run_together(self, namespace: str, scenario: str, some: list[str], others: list[str]) -> bool:
        recent = _runs_of(namespace, scenario).order_by(*NEWEST_FIRST).values("id")[:RUNS_SEARCHED]
        with_some = Task.objects.filter(run_id__in=recent, named_task__name__in=some).values("run_id")
        return Task.objects.filter(run_id__in=with_some, named_task__name__in=others).exists()

    def spans(self, namespace: str, scenario: str, since: datetime, until: datetime) -> list[RunSpan]:
        runs = _runs_of(namespace, scenario).filter(dispatched=False, started_at__isnull=False)
        before = runs.filter(listed_at__lt=since).order_by(*NEWEST_FIRST).values_list("listed_at", flat=True)
        found = runs.filter(listed_at__range=(before.first() or since, until)).order_by("listed_at", "id")
        end = Coalesce("finished_at", Greatest("started_at", "heard_at"))
        return fetch_rows(RunSpan, found.values_list("key", "started_at", end, "timezone"))

    def tries(self, namespace: str, scenario: str, keys: Collection[str]) -> defaultdict[str, Tries]:
        found: defaultdict[str, Tries] = defaultdict(dict)
        if keys:
            runs = _runs_of(namespace, scenario).filter(key__in=keys)
            attempts = Attempt.objects.filter(task__run__in=runs, started_at__isnull=False)
            columns = "task__run__key", "task__named_task__name", "started_at", "finished_at"
            for key, task, start, end in fetch_rows(as_tuple, attempts.values_list(*columns)):
                found[key][task, start] = end
        return found

    def run_by_key(self, namespace: str, key: str, systems: Collection[str]) -> RunDocument | None:
        """In any scenario, for a source whose keys are never used twice."""
        runs = Run.objects.filter(scenario__namespace=namespace, key=key, source_system__in=systems)
        return _document(runs.order_by("id").first())

    def run_joined_by(self, namespace: str, scenario: str | None, retry: Retry) -> RunDocument | None:
        runs = _runs_before(namespace, scenario, retry)
        tried = runs.filter(tasks__named_task__name=min(retry.tasks), tasks__attempts__source_id=retry.id)
        return _document(tried.first())

    def run_to_retry(self, namespace: str, scenario: str | None, retry: Retry) -> RunDocument | None:
        """The latest failed run that holds its tasks."""
        alike = Q(details__variant=retry.variant) if retry.variant else Q(details__variant__isnull=True)
        failed = _runs_before(namespace, scenario, retry).filter(
            alike, state="error", tasks__named_task__name__in=list(retry.tasks)
        )
        return _document(failed.annotate(held=Count("tasks")).filter(held=len(retry.tasks)).first())

    def column_roles(self) -> dict[str, list[str]]:
        return dict(ColumnMapping.objects.values_list("signature", "roles"))

    def remember_roles(self, signature: str, roles: list[str] | None) -> None:
        ColumnMapping.objects.filter(signature=signature).delete()
        if roles:
            ColumnMapping.objects.create(signature=signature, roles=roles)

    def _named(self, namespace: str, scenario: str, key: str) -> QuerySet[Run]:
        is_told = self._only is None or (namespace, scenario, key) in self._only
        return _runs_of(namespace, scenario).filter(key=key) if is_told else Run.objects.none()


def _runs_of(namespace: str, scenario: str) -> QuerySet[Run]:
    return Run.objects.filter(scenario__namespace=namespace, scenario__name=scenario)


def _runs_before(namespace: str, scenario: str | None, retry: Retry) -> QuerySet[Run]:
    scenarios = Scenario.objects.filter(namespace=namespace, named_tasks__name=min(retry.tasks))
    scenarios = scenarios.filter(name=scenario) if scenario else scenarios
    earlier = Run.objects.filter(scenario__in=scenarios, listed_at__lte=retry.started_at).exclude(
        key=retry.id
    )
    recent = list(earlier.order_by(*NEWEST_FIRST).values_list("id", flat=True)[:RUNS_SEARCHED])
    return Run.objects.filter(id__in=recent).order_by(*NEWEST_FIRST)


def _document(run: Run | None) -> RunDocument | None:
    return load_run(run.id).document if run else None

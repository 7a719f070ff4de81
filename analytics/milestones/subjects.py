"""The runs of some scenarios that should have cards: current ones, absent ones and the next to come."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from itertools import groupby, islice
from typing import Any

from django.db.models import Q, QuerySet
from django.utils import timezone

from analytics.models import Delivery, ExpectedRun, Tracking
from monitor.documents.states import BLOCKING_STATES
from monitor.lib.composed import composed_once
from monitor.lib.postgres import Ids
from monitor.models import Expectation, QueueWait, Run
from monitor.store.current import current_runs
from monitor.store.link_map import ScenarioName, changed_at, ids_of, link_map, name_of, read_changes
from monitor.store.read import run_rows

MOST_ABSENT = 5

Key = tuple[int, int]  # a scenario and a run, as in `StoredOutlook`


@dataclass(frozen=True, slots=True)
class Subject:
    run: Run  # for an absent one, the scenario's latest
    absent: ExpectedRun | None
    settings: str
    is_owed: bool  # a delivery of it is open
    failures: list[int]  # the runs with a failed task, among its own and those above it

    @property
    def key(self) -> Key:
        return self.run.scenario_id, -self.absent.id if self.absent else self.run.id

    def is_early(self, now: datetime) -> bool:
        return bool(self.absent and self.absent.planned_at > now)

    @property
    def basis(self) -> str:
        return f"{self.failures}{self.settings} {self.run.stale}"

    def has_failures_other_than(self, basis: str | None) -> bool:
        return not basis.startswith(str(self.failures)) if basis else bool(self.failures)


def subjects_of(scenario_ids: Collection[int]) -> Iterator[Subject]:
    settings, tracking = dict(_settings_of(Ids(scenario_ids))), _tracking_of(Ids(scenario_ids))
    tracked, latest_runs = {pk: at for pk, at, _ in tracking}, {pk: run for pk, _, run in tracking}
    runs = {it.id: it for it in current_runs(scenario_ids)}
    of_deliveries = _current_deliveries(Ids(scenario_ids)) if tracked else []
    owed = {run_id for run_id, ended_at in of_deliveries if ended_at is None}
    above = _unfinished_above(runs.values())

    @cache
    def waits() -> int:
        """These begin and end with no write to the run that waits."""
        return hash(frozenset(QueueWait.objects.exclude(reason="limit").values_list("lane", "subject")))

    def subject(run: Run, absent: ExpectedRun | None = None) -> Subject:
        waiting, of = run.dispatched and not run.finished_at, run.scenario_id
        basis = f"{settings.get(of)} {tracked.get(of)} {waiting and waits()}"
        is_owed = bool(absent) or run.id in owed
        if not is_owed and run.finished_at:
            return Subject(run, absent, basis, is_owed, [])
        if link_map().is_fed(name_of(run.scenario)):
            basis += f" {changed_at(run.scenario)}"  # a change above it is as urgent as one of its own
        near = [*above.get(of, ()), *([] if absent else [run])]
        failures = sorted({it.id for it in near if not BLOCKING_STATES.isdisjoint(it.task_states)})
        return Subject(run, absent, basis, is_owed, failures)

    owing = Delivery.objects.filter(scenario_id__in=scenario_ids)
    absent = {*_absent(list(tracked), owing), *_upcoming(above, owing)} if tracked else ()
    models = {it: latest_runs[it.scenario_id] for it in absent if it.scenario_id in tracked}
    more = {*models.values(), *(run_id for run_id, _ in of_deliveries)} - runs.keys()
    known = runs | {it.id: it for it in run_rows(list(filter(None, more)))}
    read_changes(it.scenario for it in known.values())
    yield from (subject(known[it]) for it in {*runs, *(run_id for run_id, _ in of_deliveries)} if it in known)
    yield from (subject(known[model], it) for it, model in models.items() if model in known)


@composed_once
def _settings_of(scenario_ids: Ids) -> QuerySet[Expectation, tuple[int, datetime]]:
    return Expectation.objects.filter(scenario_ids.of("scenario_id")).values_list("scenario_id", "changed_at")


@composed_once
def _tracking_of(scenario_ids: Ids) -> QuerySet[Tracking, tuple[int, datetime | None, int | None]]:
    return Tracking.objects.filter(scenario_ids.of("pk")).values_list("pk", "changed_at", "latest_run_id")


@composed_once
def _current_deliveries(scenario_ids: Ids) -> QuerySet[Delivery, tuple[Any, datetime | None]]:
    current = Delivery.objects.filter(scenario_ids.of("scenario_id"), is_current=True)
    return current.exclude(run_id=None).values_list("run_id", "ended_at")


def _absent(scenario_ids: list[int], owing: QuerySet[Delivery]) -> list[ExpectedRun]:
    """Each scenario's latest absent run, and the first few that its deliveries still wait for."""
    marked = ExpectedRun.objects.filter(is_absent=True, scenario_id__in=scenario_ids)
    latest = marked.order_by("scenario", "-planned_at").distinct("scenario")
    awaited = ExpectedRun.objects.filter(
        deliveries__in=owing.filter(is_current=True, has_run=False, ended_at=None),
        planned_at__lte=timezone.now(),
    )
    by_scenario = groupby(awaited.distinct().order_by("scenario", "planned_at"), lambda it: it.scenario_id)
    return list({*latest, *(it for _, its in by_scenario for it in islice(its, MOST_ABSENT))})


def _unfinished_above(runs: Collection[Run]) -> dict[int, list[Run]]:
    """By scenario, the current runs above it that are running or have failed."""
    names = {run.scenario_id: link_map().above(name_of(run.scenario)) for run in runs}
    unfinished = defaultdict[ScenarioName, list[Run]](list)
    for run in current_runs(ids_of({name for its in names.values() for name in its})):
        unfinished[name_of(run.scenario)] += [run] * (run.state != "finished")
    return {of: [run for name in its for run in unfinished[name]] for of, its in names.items()}


def _upcoming(above: dict[int, list[Run]], owing: QuerySet[Delivery]) -> list[ExpectedRun]:
    """The next run with a deadline, of each scenario below one that is running or has failed."""
    if not link_map().edges:
        return []
    fed = [scenario_id for scenario_id, runs in above.items() if runs]
    owed = owing.filter(Q(scenario_id__in=fed) | Q(is_current=True), has_run=False, ended_at=None)
    ahead = ExpectedRun.objects.filter(deliveries__in=owed, planned_at__gt=timezone.now())
    return list(ahead.order_by("scenario", "planned_at").distinct("scenario"))

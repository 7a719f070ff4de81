"""The runs of some scenarios that should have cards: current ones, absent ones and the next to come."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from itertools import groupby, islice

from django.db.models import Q, QuerySet
from django.utils import timezone

from analytics.models import Delivery, ExpectedRun, Tracking
from monitor.models import Expectation, QueueWait, Run
from monitor.store.current import current_runs
from monitor.store.link_map import changed_at, ids_of, link_map, name_of, read_changes
from monitor.store.read import run_rows

MOST_ABSENT = 5

Key = tuple[int, int]  # a scenario and a run, as in `StoredOutlook`


@dataclass(frozen=True, slots=True)
class Subject:
    run: Run  # for an absent one, the scenario's latest
    absent: ExpectedRun | None
    settings: str
    is_owed: bool  # a delivery of it is open

    @property
    def key(self) -> Key:
        return self.run.scenario_id, -self.absent.id if self.absent else self.run.id

    def is_early(self, now: datetime) -> bool:
        return bool(self.absent and self.absent.planned_at > now)

    @property
    def basis(self) -> str:
        return f"{self.settings} {self.run.stale}"


def subjects_of(scenario_ids: Collection[int]) -> Iterator[Subject]:
    theirs = Q(scenario_id__in=scenario_ids)
    settings = dict(Expectation.objects.filter(theirs).values_list("scenario_id", "changed_at"))
    tracking = list(Tracking.objects.filter(theirs).values_list("pk", "changed_at", "latest_run_id"))
    tracked, latest_runs = {pk: at for pk, at, _ in tracking}, {pk: run for pk, _, run in tracking}
    runs = {it.id: it for it in current_runs(scenario_ids)}
    owing = Delivery.objects.filter(theirs)
    current = owing.filter(is_current=True).exclude(run_id=None).values_list("run_id", "ended_at")
    of_deliveries = list(current) if tracked else []
    owed = {run_id for run_id, ended_at in of_deliveries if ended_at is None}

    @cache
    def waits() -> int:
        """These begin and end with no write to the run that waits."""
        return hash(frozenset(QueueWait.objects.exclude(reason="limit").values_list("lane", "subject")))

    def subject(run: Run, absent: ExpectedRun | None = None) -> Subject:
        waiting, of = run.dispatched and not run.finished_at, run.scenario_id
        basis = f"{settings.get(of)} {tracked.get(of)} {waiting and waits()}"
        is_owed = bool(absent) or run.id in owed
        if (is_owed or not run.finished_at) and link_map().is_fed(name_of(run.scenario)):
            basis += f" {changed_at(run.scenario)}"  # a change above it is as urgent as one of its own
        return Subject(run, absent, basis, is_owed)

    absent = {*_absent(list(tracked), owing), *_upcoming(runs.values(), owing)} if tracked else ()
    models = {it: latest_runs[it.scenario_id] for it in absent if it.scenario_id in tracked}
    more = {*models.values(), *(run_id for run_id, _ in of_deliveries)} - runs.keys()
    known = runs | {it.id: it for it in run_rows(list(filter(None, more)))}
    read_changes(it.scenario for it in known.values())
    yield from (subject(known[it]) for it in {*runs, *(run_id for run_id, _ in of_deliveries)} if it in known)
    yield from (subject(known[model], it) for it, model in models.items() if model in known)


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


def _upcoming(runs: Collection[Run], owing: QuerySet[Delivery]) -> list[ExpectedRun]:
    """The next run with a deadline, of each scenario below one that is running or has failed."""
    links = link_map()
    if not links.edges:
        return []
    above = {run.scenario_id: links.above(name_of(run.scenario)) for run in runs}
    upstream = current_runs(ids_of({name for names in above.values() for name in names}))
    unfinished = {name_of(run.scenario) for run in upstream if run.state != "finished"}
    fed = [scenario_id for scenario_id, names in above.items() if not unfinished.isdisjoint(names)]
    owed = owing.filter(Q(scenario_id__in=fed) | Q(is_current=True), has_run=False, ended_at=None)
    ahead = ExpectedRun.objects.filter(deliveries__in=owed, planned_at__gt=timezone.now())
    return list(ahead.order_by("scenario", "planned_at").distinct("scenario"))

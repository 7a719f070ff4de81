"""What `/metrics` gives Prometheus. All of it describes the installation, whichever process answers."""

from collections import Counter
from collections.abc import Iterator, Mapping
from datetime import timedelta
from itertools import accumulate

from django.db.models import Count, Q
from django.utils import timezone
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from analytics.dashboard.cards import every_card
from analytics.functions.metrics import Performance, performance
from analytics.metrics.counter_totals import Totals, totals
from analytics.models import Alert, Delivery, Notification, Receiver
from analytics.models.alerts import KINDS
from analytics.models.deliveries import STATUSES
from monitor.dispatch import capacities
from monitor.dispatch.leadership import DispatcherService, has_leader
from monitor.dispatch.restored import is_paused
from monitor.documents.states import ACTIVE_RUN_STATES, RUN_STATES, TASK_STATES
from monitor.functions.context import active_run_ids, execution_contexts
from monitor.lib.counters import BOUNDS
from monitor.models import AppliedScenario, Heartbeat, Run, Source
from monitor.store.current import current_run_ids

Values = Mapping[tuple[str, ...], float]


class Installation(Collector):
    def collect(self) -> Iterator[Metric]:
        day = performance()
        yield from _runs(day)
        yield from _limits(day)
        yield from _milestones()
        yield from _counted(totals())
        yield from _sources_and_alerts()
        yield from _services()


def _gauge(name: str, meaning: str, labels: str, values: Values) -> Metric:
    family = GaugeMetricFamily(f"tasker_{name}", meaning, labels=labels.split())
    for key, value in values.items():
        family.add_metric(key, value)
    return family


def _runs(day: Performance) -> Iterator[Metric]:
    active = active_run_ids()
    runs, tasks = Counter[str](), Counter[str]()
    for state, task_states in Run.objects.filter(id__in=active).values_list("state", "task_states"):
        runs[state] += 1
        tasks.update(task_states)
    runs.update({it: n for it, n in day.run_statistics.by_state.items() if it not in ACTIVE_RUN_STATES})
    meaning = "Active runs, and the ended ones that began in the last 24 hours."
    yield _gauge("runs", meaning, "state", {(it,): runs[it] for it in RUN_STATES})
    yield _gauge("tasks", "Tasks of active runs.", "state", {(it,): tasks[it] for it in TASK_STATES})
    contexts = execution_contexts(active)
    yield _gauge("ready_tasks", "Tasks that may start.", "", {(): sum(it.ready_tasks for it in contexts)})
    blocked = sum(it.health_status == "blocked" for it in contexts)
    yield _gauge("blocked_runs", "Active runs that a failure has blocked.", "", {(): blocked})
    yield _gauge("health_score", "Of the last 24 hours, from 0 to 100.", "", {(): day.system_health_score})


def _limits(day: Performance) -> Iterator[Metric]:
    every: dict[tuple[str, ...], tuple[float, float]] = {
        (it.namespace, it.scenario, it.scope, it.name or "", it.lever): (it.used, it.capacity)
        for it in day.resource_utilization.limits
    }
    for it in capacities.in_use(Q()):
        row, scenario = it.capacity, it.capacity.scenario
        where = (scenario.namespace, scenario.name) if scenario else ("", "")
        for lever, used, most in ("limit", it.tasks, row.limit), ("load", it.weight, row.load):
            if most is not None:
                every[*where, row.scope, row.name, lever] = used, most
    labels = "namespace scenario scope name lever"
    yield _gauge("limit_used", "Tasks, or their weight.", labels, {key: it[0] for key, it in every.items()})
    yield _gauge("limit", "What is allowed.", labels, {key: it[1] for key, it in every.items()})


def _milestones() -> Iterator[Metric]:
    now = timezone.now()
    risks: dict[tuple[str, ...], float] = {}
    for it in every_card(current_run_ids()):
        chance = 1.0 if it.card.status == "blocked" else it.card.miss_probability
        if it.card.deadline and chance is not None and it.card.status != "excused":
            key = it.run.scenario.namespace, it.run.scenario.name, it.card.name
            risks[key] = max(chance, risks.get(key, 0))
    meaning = "From 0 to 1, for the current or latest run. It is 1 once missed, and while blocked."
    yield _gauge("milestone_miss_probability", meaning, "namespace scenario milestone", risks)
    today = Delivery.objects.filter(deadline__range=(now - timedelta(days=1), now + timedelta(days=1)))
    statuses = dict(
        today.filter(Q(deadline__lte=now) | Q(is_current=True)).values_list("status").annotate(Count("id"))
    )
    meaning = "Those that were due in the last 24 hours, and the current ones of the next 24."
    yield _gauge("deliveries", meaning, "status", {(it,): statuses.get(it, 0) for it in STATUSES})
    skipped = Count("scenario__missed_ticks", filter=Q(scenario__missed_ticks__noticed_at__isnull=False))
    scheduled = AppliedScenario.objects.exclude(schedule="").values_list(
        "scenario__namespace", "scenario__name"
    )
    missed: Values = {(namespace, name): it for namespace, name, it in scheduled.annotate(number=skipped)}
    meaning = "Scheduled starts that no dispatcher made, until they are started or dismissed."
    yield _gauge("missed_starts", meaning, "namespace scenario", missed)


def _counted(counts: Totals) -> Iterator[Metric]:
    latency = HistogramMetricFamily("tasker_function_seconds", "Calls of SQL functions.", labels=["function"])
    for function, calls in counts["calls"].items():
        within = accumulate(counts[f"calls up to {bound}"].get(function, 0) for bound in BOUNDS)
        buckets = [*zip(map(str, BOUNDS), within, strict=True), ("+Inf", calls)]
        latency.add_metric([function], buckets, counts["seconds"].get(function, 0))
    yield latency
    cache = CounterMetricFamily("tasker_cache_requests", "For cached functions.", labels=["result"])
    for result in "hit", "miss":
        cache.add_metric([result], counts["cache"].get(result, 0))
    yield cache


def _services() -> Iterator[Metric]:
    services = Heartbeat.objects.by_service()
    worst: dict[tuple[str, ...], Heartbeat] = {(name,): its[0] for name, its in services.items()}
    up: Values = {key: it.status == "working" for key, it in worst.items()}
    yield _gauge("service_up", "1 if it runs, and is neither stuck nor failing.", "service", up)
    ages: Values = {key: it.age for key, it in worst.items() if it.active}
    yield _gauge("service_heartbeat_age_seconds", "Since its last sign of life.", "service", ages)
    failures: Values = {key: it.failures for key, it in worst.items()}
    yield _gauge("service_failures", "Its failures in a row.", "service", failures)
    works = any(it.status == "working" for it in services.get(DispatcherService.name, ())) and has_leader()
    yield _gauge("dispatcher_up", "1 if a dispatcher leads, and is making progress.", "", {(): works})


def _sources_and_alerts() -> Iterator[Metric]:
    sources = {(it.name, it.kind): it for it in Source.objects.filter(active=True)}
    lags: Values = {key: lag for key, it in sources.items() if (lag := it.lag) is not None}
    yield _gauge("source_lag_seconds", "How far behind a source we are.", "source kind", lags)
    silent: Values = {key: it.stale for key, it in sources.items()}
    yield _gauge("source_silent", "1 if it has gone silent.", "source kind", silent)
    yield _gauge("paused", "1 while a restored copy waits to be resumed.", "", {(): is_paused()})
    kinds = dict(Alert.objects.filter(ended_at=None).values_list("kind").annotate(Count("id")))
    yield _gauge("alerts_open", "Alerts that still hold.", "kind", {(it,): kinds.get(it, 0) for it in KINDS})
    unsent = dict(Notification.objects.filter(sent_at=None).values_list("receiver").annotate(Count("id")))
    owed: Values = {(it.name,): unsent.get(it.id, 0) for it in Receiver.objects.filter(active=True)}
    yield _gauge("alerts_unsent", "Alerts that a receiver has yet to take.", "receiver", owed)

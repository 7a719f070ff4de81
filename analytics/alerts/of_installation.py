"""Conditions of the whole installation."""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta

from django.conf import settings
from django.db.models import Q
from django.urls import reverse
from django.utils import timezone

from analytics.alerts.across_runs import ALL, effect
from analytics.alerts.conditions import QUIET, Condition
from analytics.alerts.horizon import news_since
from analytics.functions.metrics import performance
from analytics.metrics.counter_totals import Totals, totals
from monitor.analysis.blockers import tolerated
from monitor.dispatch.leadership import DispatcherService, has_leader
from monitor.functions.context import active_run_ids, execution_contexts
from monitor.functions.readiness import readiness_batch
from monitor.lib.wording import count, duration, listing, plain
from monitor.models import AppliedScenario, Heartbeat, Run, Task
from monitor.sources.status import stale_sources
from monitor.store.read import cached_run

LOOKS_BACK, FEWEST_CALLS = 5, 3  # checks, which are a minute apart


def silences() -> Iterator[Condition]:
    for source in stale_sources():
        quiet = duration((timezone.now() - source.silent_since).total_seconds())
        why = f" The last error: {source.error}." if source.failing else ""
        cause = f"Nothing has come from it for {quiet}, so its runs may be out of date.{why}"
        title, page = f"The source {source} is silent", reverse("sources")
        yield Condition("source_silent", str(source.id), title, cause, page, source.name, again_after=QUIET)
    waiting = Run.objects.filter(id__in=active_run_ids(), dispatched=True, scenario__is_example=False).count()
    scheduled = (
        AppliedScenario.objects.filter(paused=False, scenario__is_example=False).exclude(schedule="").count()
    )
    if (waiting or scheduled) and not has_leader():
        affected = f"{count(waiting, 'run')} and {count(scheduled, 'schedule')}"
        cause = f"No task starts until one is up. That affects {affected}."
        patience = timedelta(minutes=settings.TASKER_ALERT_DISPATCHER_MINUTES)
        title, page = "No dispatcher is running", reverse("dispatcher")
        yield Condition("dispatcher_silent", "", title, cause, page, patience=patience, again_after=QUIET)


def services() -> Iterator[Condition]:
    patience = timedelta(minutes=settings.TASKER_ALERT_SERVICE_MINUTES)
    page = reverse("admin:monitor_heartbeat_changelist")
    for name, (it, *_) in Heartbeat.objects.by_service().items():
        if it.status == "stuck":
            title, cause = "is stuck", f"It has made no progress for {duration(it.age)}, in {it.process}."
        elif it.status == "failing":
            title = "keeps failing"
            cause = f"It has failed {it.failures:,} times in a row. The log of {it.process} says why."
        elif it.status != "working":
            runner = "The dispatcher's process" if name == DispatcherService.name else "`tasker background`"
            title, cause = "is not running", f"No process runs it. {runner} has stopped, or is frozen."
        else:
            continue
        title = f"The {name} {title}"
        yield Condition("service_down", name, title, cause, page, name, patience=patience, again_after=QUIET)


def stall() -> Iterator[Condition]:
    active = Run.objects.filter(id__in=active_run_ids(), scenario__is_example=False)
    runs = list(active.filter(state="running").select_related("scenario").defer("details"))
    if not runs or any(run.task_states.keys() & {"running", "held"} for run in runs):
        return
    if any(it.ready_for_execution or it.next_retry_at for it in readiness_batch(run.id for run in runs)):
        return
    since = news_since()
    yield Condition(
        "stall",
        "",
        f"{count(len(runs), 'unfinished run')} {'has' if len(runs) == 1 else 'have'} stalled",
        f"Nothing is ready, running, backing off or held in {plain(listing([str(run) for run in runs]))}.",
        f"{reverse('monitor')}?run={runs[0].id}",
        is_news=Task.objects.filter(run__in=runs, last_attempted_at__gt=since).exists(),
        patience=timedelta(minutes=settings.TASKER_ALERT_STALL_MINUTES),
        again_after=QUIET,
    )


def health() -> Iterator[Condition]:
    day, since = performance(), news_since()
    runs, score = day.run_statistics, day.system_health_score
    failed = Task.objects.filter(run_id__in=active_run_ids(), failed=True, last_failure_at__gt=since)
    troubled = Q(state="error", finished_at__gt=since) | Q(
        id__in={it for (it,) in failed.values_list("run_id")}
    )
    latest = Run.objects.filter(troubled, scenario__is_example=False).select_related("scenario")
    names = [str(run) for run in latest.order_by("-listed_at")[:3]]
    is_news, lately = bool(names), f" The latest with a failure: {plain(listing(names))}."
    page = reverse("home")
    most = settings.TASKER_ALERT_BLOCKED_PERCENT * runs.active / 100
    stopped, going_on = _blocked_runs() if runs.blocked > most else ([], 0)
    if (blocked := runs.blocked - going_on) > most:
        title = f"{blocked:,} of {count(runs.active, 'active run')} cannot go on"
        cause = f"That is more than {settings.TASKER_ALERT_BLOCKED_PERCENT:g}%.{lately}"
        found = Condition("many_blocked", "", title, cause, page, is_news=is_news, again_after=QUIET)
        yield replace(found, effect=effect(f"run {stopped[0]}", ALL)) if len(stopped) == 1 else found
    if score < settings.TASKER_ALERT_HEALTH:
        title = f"The health score is {int(score)}, under {settings.TASKER_ALERT_HEALTH:g}"
        errors = runs.by_state.get("error", 0)
        cause = f"{errors:,} of {count(runs.total, 'run')} failed in the last 24 hours.{lately}"
        yield Condition(
            "health", "", title, cause, reverse("bottlenecks"), is_news=is_news, again_after=QUIET
        )


def _blocked_runs() -> tuple[list[int], int]:
    """Also counts those that go on: the SQL functions know no trigger rules, and so call them blocked."""
    blocked = [it.run_id for it in execution_contexts(active_run_ids()) if it.health_status == "blocked"]
    runs = {
        it.id: cached_run(it).snapshot()
        for it in Run.objects.filter(id__in=blocked).select_related("scenario")
    }
    stopped = [run_id for run_id, run in runs.items() if not tolerated(run) >= set(run.stuck)]
    return stopped, len(runs) - len(stopped)


class SlowFunctions:
    """By the mean of several calls: one may have met a cold disk."""

    def __init__(self) -> None:
        self._earlier: deque[Totals] = deque(maxlen=LOOKS_BACK + 1)

    def __call__(self) -> Iterator[Condition]:
        self._earlier.append(now := totals())
        then, most = self._earlier[0], settings.TASKER_ALERT_FUNCTION_MS / 1000
        for function in now["calls"]:
            calls, seconds = (
                now[it].get(function, 0) - then[it].get(function, 0) for it in ("calls", "seconds")
            )
            if calls >= FEWEST_CALLS and seconds / calls > most:
                yield Condition(
                    "slow_function",
                    function,
                    f"The SQL function {function} takes {duration(seconds / calls)}",
                    f"That is the mean of its last {calls:,.0f} calls, and over {duration(most)}."
                    " The database may be short of memory or time, or need ANALYZE.",
                    "/metrics",
                    function,
                    again_after=timedelta(days=1),
                )

"""Conditions of single scenarios: a task or a run that has failed, and runs that have become slower."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timedelta
from urllib.parse import urlencode

from django.conf import settings
from django.db.models import Exists, OuterRef, Q
from django.urls import reverse
from django.utils import timezone

from analytics.alerts.across_runs import told_by_their_tasks, with_cause_and_effects
from analytics.alerts.conditions import Condition
from analytics.alerts.horizon import is_recent, news_since
from analytics.alerts.of_starts import troubles_of
from analytics.models import Alert
from analytics.stats.scenario import scenario_stats
from analytics.stats.window import DEFAULT_DAYS
from monitor.analysis.blockers import tolerated
from monitor.functions.context import active_run_ids
from monitor.functions.readiness import stuck_task_ids
from monitor.lib.wording import count, duration, excerpt, listing, plain
from monitor.models import Attempt, Run, Scenario, Task
from monitor.sources.traits import traits_of
from monitor.store.read import cached_run

LONGEST_MESSAGE = 300
NEWS_FOR_RUNS = 10  # an earlier step is history
TIME_FOR_A_RETRY = timedelta(minutes=10)  # for a job whose events do not say how many tries it has
NO_TASK_NAMED = "Its source says that it failed, and names no task that cannot be tried again."
JUDGED_EVERY = timedelta(minutes=10)


def failures() -> Iterator[Condition]:
    """Of every run that is running, or that ended in the last day, however many there are."""
    active = Run.objects.filter(id__in=active_run_ids(), task_states__has_key="error")
    runs = [*active.select_related("scenario").defer("details"), *_ended_with_a_failure()]
    inner, stuck = told_by_their_tasks(runs), defaultdict(list)
    runs = [it for it in runs if it.id not in inner]
    for_good = Q(id__in=stuck_task_ids(run.id for run in runs)) | Q(
        run__in=[it for it in runs if it.state == "finished"]
    )
    tasks = Task.objects.filter(for_good, state="error").select_related("named_task").defer("parents")
    for task in tasks.order_by("last_failure_at", "id"):
        stuck[task.run_id].append(task)
    keys = {run: _key(run, stuck[run.id]) for run in runs if stuck[run.id] or run.state == "error"}
    raised = Alert.objects.filter(key__in=[f"run_blocked {it}" for it in keys.values()])
    known, troubles = set(raised.values_list("key", flat=True)), troubles_of(list(keys))
    for run, key in keys.items():
        its = stuck[run.id]
        is_news = f"run_blocked {key}" not in known and (
            is_recent(run.finished_at) or (bool(its) and is_recent(its[-1].last_failure_at))
        )
        found = replace(_failed(run, its, key, is_news), troubles=troubles[run.id])
        yield with_cause_and_effects(found, run) if is_news and not found.is_over else found


def _ended_with_a_failure() -> list[Run]:
    """One is `made_good` once a later run of its date has finished."""
    since = timezone.now() - timedelta(days=1)
    later = Run.objects.filter(
        scenario=OuterRef("scenario"),
        state="finished",
        listed_at__gt=OuterRef("listed_at"),
        date=OuterRef("date"),
        iteration=None,
        scenario__applied=None,
    )
    failed = Q(state="error") & (Q(listed_at__gte=since) | Q(finished_at__gte=since))
    went_on = Q(state="finished", finished_at__gte=news_since(), task_states__has_key="error")
    runs = Run.objects.filter(failed | went_on).annotate(made_good=Exists(later))
    return list(runs.select_related("scenario").defer("details"))


def _key(run: Run, stuck: list[Task]) -> str:
    """Another failure after a retry is news again."""
    return f"{stuck[0].id} {stuck[0].last_failure_at}" if stuck else str(run.id)


def _failed(run: Run, stuck: list[Task], key: str, is_news: bool) -> Condition:
    page = stuck[0].get_absolute_url() if stuck else run.get_absolute_url()
    cause = _failure(run, stuck) if stuck and is_news else NO_TASK_NAMED
    found = Condition("run_blocked", key, f"{run} is blocked", cause, page, run.scenario, is_news)
    if run.state == "finished":
        return replace(found, title=f"{run} finished with a failed task", is_over=True)
    if vars(run).get("made_good"):
        return replace(found, title=f"{run} failed", cause=f"{cause} A later run has finished.", is_over=True)
    if (
        is_news
        and run.state == "running"
        and tolerated(cached_run(run).snapshot()) >= {it.named_task.name for it in stuck}
    ):
        found = replace(found, title=f"{run} goes on after a failed task")
    may_retry = not traits_of(run).knows_retry_limits and run.finished_at is None
    return replace(found, patience=TIME_FOR_A_RETRY) if may_retry else found


def _failure(run: Run, tasks: list[Task]) -> str:
    first, names = tasks[0], plain(listing([str(task) for task in tasks]))
    cause = f"{names} failed{', with no try left' if traits_of(run).knows_retry_limits else ''}."
    if below := Task.objects.filter(run_id=first.run_id, blocked=True).count():
        cause += f" That holds up {count(below, 'task')}."
    message = Attempt.objects.filter(task=first).order_by("-number").values_list("message", flat=True).first()
    if said := excerpt(message or "", LONGEST_MESSAGE):
        cause += f" {first} said: {said}"
    return cause


class Slowdowns:
    """Judges one scenario at a time, after a run of it has finished."""

    def __init__(self) -> None:
        self._judged: dict[int, tuple[datetime, datetime]] = {}  # when, and its latest end then

    def __call__(self) -> Iterator[Condition]:
        now = timezone.now()
        ended = Run.objects.filter(state="finished", finished_at__gt=news_since()).order_by("finished_at")
        for scenario_id, finished_at in dict(ended.values_list("scenario_id", "finished_at")).items():
            at, latest = self._judged.get(scenario_id, (now - JUDGED_EVERY, None))
            if finished_at and finished_at != latest and now - at >= JUDGED_EVERY:
                self._judged[scenario_id] = now, finished_at
                yield from _slower(Scenario.objects.get(id=scenario_id))
                return


def _slower(scenario: Scenario) -> Iterator[Condition]:
    stats = scenario_stats(scenario, DEFAULT_DAYS)
    for change in stats.changes[:1]:
        since = next(at for at, run in enumerate(stats.runs) if run.id == change.run_id)
        is_new = change.kind == "drift" or len(stats.runs) - since <= NEWS_FOR_RUNS
        # More runs may move a step by one or two, which makes it no new one.
        earlier = Alert.objects.filter(kind="run_slower", subject=scenario.full_name)
        is_new = is_new and not earlier.filter(raised_at__gte=stats.runs[since].started_at).exists()
        if is_new and change.after >= change.before * (1 + settings.TASKER_ALERT_SLOWER_PERCENT / 100):
            title = f"{scenario} now takes {duration(change.after)}, up from {duration(change.before)}"
            tasks = plain(listing([it.short_name for it in change.tasks]))
            cause = change.text + f" Look at {tasks}." * bool(tasks)
            page = f"{reverse('stats')}?{urlencode({'scenario': scenario.full_name})}"
            yield Condition("run_slower", str(change.run_id), title, cause, page, scenario, is_over=True)

"""Conditions of single scenarios: a run that cannot go on, and runs that have become slower."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timedelta
from urllib.parse import urlencode

from django.conf import settings
from django.urls import reverse
from django.utils import timezone

from analytics.alerts.conditions import Condition
from analytics.alerts.horizon import is_recent, news_since
from analytics.models import Alert
from analytics.runs.current import recent_failures
from analytics.stats.scenario import scenario_stats
from analytics.stats.window import DEFAULT_DAYS
from monitor.functions.context import active_run_ids
from monitor.functions.readiness import stuck_task_ids
from monitor.lib.wording import count, duration, excerpt, listing, plain
from monitor.models import Attempt, Run, Scenario, Task
from monitor.sources.registry import traits_of

LONGEST_MESSAGE = 300
NEWS_FOR_RUNS = 10  # an earlier step is history
TIME_FOR_A_RETRY = timedelta(minutes=10)  # for a job whose events do not say how many tries it has
JUDGED_EVERY = timedelta(minutes=10)


def blocked() -> Iterator[Condition]:
    going = Run.objects.filter(id__in=active_run_ids(), task_states__has_key="error")
    runs = [*going.select_related("scenario").defer("details"), *recent_failures(with_those_made_good=True)]
    stuck = defaultdict(list)
    tasks = Task.objects.filter(id__in=stuck_task_ids(run.id for run in runs), state="error")
    for task in tasks.select_related("named_task").defer("parents").order_by("last_failure_at", "id"):
        stuck[task.run_id].append(task)
    for run in runs:
        if stuck[run.id] or run.state == "error":
            yield _blocked(run, stuck[run.id])


def _blocked(run: Run, stuck: list[Task]) -> Condition:
    if stuck:
        key = f"{stuck[0].id} {stuck[0].last_failure_at}"  # another failure after a retry is news again
        is_news = is_recent(stuck[-1].last_failure_at) or is_recent(run.finished_at)
        cause, page = _failure(run, stuck) if is_news else "", stuck[0].get_absolute_url()
    else:
        key, is_news, page = str(run.id), is_recent(run.finished_at), run.get_absolute_url()
        cause = "Its source says that it failed, and names no task that cannot be tried again."
    found = Condition("run_blocked", key, f"{run} is blocked", cause, page, run.scenario, is_news)
    if vars(run).get("made_good"):
        return replace(found, title=f"{run} failed", cause=f"{cause} A later run has finished.", is_over=True)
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

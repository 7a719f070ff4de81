"""Where the time of a linked scenario goes, over its latest runs."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import datetime

from django.db.models import Q

from analytics.links.finding import Finder
from analytics.links.full_path import FullPath, full_path
from analytics.links.loading import chains_of
from monitor.lib.wording import TaskName
from monitor.models import RunLink, Scenario
from monitor.models.runs import NEWEST_FIRST
from monitor.store.link_map import link_map, name_of

RUNS, MOST_TASKS = 10, 15

TaskKey = tuple[str, str, str]  # a namespace, a scenario and a task


@dataclass(frozen=True, slots=True)
class Share:
    title: TaskName
    runs: int  # in which it was on the path
    seconds: float  # of its retries and work there, on average over all runs
    gain: float


def across_runs(scenario: Scenario, since: datetime) -> tuple[list[Share], int]:
    """The tasks on its full paths, those that gain the most first; and the number of runs."""
    if not link_map().is_fed(name_of(scenario)):
        return [], 0
    latest = scenario.runs.filter(state="finished", listed_at__gte=since).order_by(*NEWEST_FIRST)
    finder = Finder()
    chains = chains_of(finder.load(list(latest.values_list("id", flat=True)[:RUNS])), finder)
    paths = [path for it in chains if isinstance(path := full_path(it), FullPath)]
    if not any(it.crosses for it in paths):
        return [], 0
    titles: dict[str, TaskName] = {}
    often, seconds, gains = Counter[str](), defaultdict[str, float](float), defaultdict[str, float](float)
    for path in paths:
        often.update({it.step.task.name for it in path.links})
        for member, link in zip(path.members, path.links, strict=True):
            name, own = link.step.task.name, link.step.counted.task.name
            title = link.step.task.title
            titles.setdefault(name, TaskName(name, title.label, member.id, member.stored.task_ids[own]))
            seconds[name] += (link.step.retry + link.step.work) / len(paths)
            gains[name] += link.gain / len(paths)
    best = sorted((it for it in titles if seconds[it]), key=lambda it: (-gains[it], -seconds[it]))
    return [Share(titles[it], often[it], seconds[it], gains[it]) for it in best[:MOST_TASKS]], len(paths)


def spent_elsewhere(tasks: list[TaskKey]) -> dict[TaskKey, str]:
    """Of the sensors with a known target, and the tasks that contain a run: where their time really goes."""
    linked = [it for it in tasks if link_map().is_fed(it[:2])]
    if not linked:
        return {}
    scenarios, names = {it[1] for it in linked}, {it[2] for it in linked}
    found = {}
    inner = RunLink.objects.filter(field="inside", scenario__in=scenarios, task__in=names)
    for *key, name in inner.values_list("namespace", "scenario", "task", "run__scenario__name").distinct():
        found[key[0], key[1], key[2]] = f"runs {name}"
    is_sensor = Q(run__tasks__named_task__name__in=names, run__tasks__details__sensor=True)
    waits = RunLink.objects.filter(
        is_sensor, field="waits_for", run__scenario__name__in=scenarios, own_task__in=names
    )
    own = "run__scenario__namespace", "run__scenario__name", "own_task", "run__tasks__named_task__name"
    for namespace, scenario, task, sensor, name in waits.values_list(*own, "scenario").distinct():
        if task == sensor:
            found[namespace, scenario, task] = f"waits for {name}"
    return found

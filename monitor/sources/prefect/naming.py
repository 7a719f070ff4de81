"""Names for a run's tasks that are the same from run to run. Prefect's own end in a random suffix."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from monitor.sources.prefect.replies import TaskRun

CODE_HASH = re.compile(r"-[0-9a-f]{8}$")
OF_ONE_RUN = re.compile(r"\d{4}.?\d\d.?\d\d|\d\d:\d\d|[0-9a-f]{8}")  # a date, a time or an id
LONGEST = 240


def function_of(task: TaskRun) -> str:
    return (_without_its_suffix(task) or CODE_HASH.sub("", task.task_key))[:LONGEST]


def names_of(
    tasks: Sequence[TaskRun], children: Mapping[str, str], usually_mapped: Collection[str]
) -> dict[str, str]:
    """By id. `tasks` are in the order of their calls, and `children` has the scenario of each stand-in."""
    calls, flow_try = defaultdict[str, defaultdict[int, list[TaskRun]]](lambda: defaultdict(list)), 1
    for task in tasks:
        flow_try = max(flow_try, task.flow_run_run_count)  # each counts afresh
        calls[children.get(task.id) or function_of(task)][flow_try].append(task)
    found: dict[str, str] = {}
    for function, by_try in calls.items():
        is_mapped = function in usually_mapped or any(its[1:] for its in by_try.values())
        for its in by_try.values():
            chosen = [it.name[:LONGEST] for it in its if it.id not in children and _has_a_lasting_name(it)]
            indexes = chosen if len(set(chosen)) == len(its) else range(len(its))
            found |= {
                it.id: f"{function}[{at}]" if is_mapped else function
                for it, at in zip(its, indexes, strict=True)
            }
    return found


def _without_its_suffix(task: TaskRun) -> str:
    """Empty where the flow's author has named the call."""
    name, _, suffix = task.name.rpartition("-")
    return name if suffix == task.dynamic_key[:3] or suffix == task.dynamic_key else ""


def _has_a_lasting_name(task: TaskRun) -> bool:
    return not _without_its_suffix(task) and not OF_ONE_RUN.search(task.name)

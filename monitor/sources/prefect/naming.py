"""Names for a run's tasks that are the same from run to run. Prefect's own end in a random suffix."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence

from monitor.documents.mapped import task_name
from monitor.sources.prefect.replies import TaskRun

GENERATED = re.compile(r"(.+)-([0-9a-f]{3}|\d+)")
CODE_HASH = re.compile(r"-[0-9a-f]{8}$")
LONGEST = 480


def function_of(task: TaskRun) -> str:
    """A name that the flow's author has chosen for one run may hold that run's date."""
    generated, function = GENERATED.fullmatch(task.name), CODE_HASH.sub("", task.task_key)
    is_own = generated and (task.dynamic_key.startswith(generated[2]) or generated[1] == function)
    return (generated[1] if generated and is_own else function)[:LONGEST]


def names_of(
    tasks: Sequence[TaskRun], children: Mapping[str, str], usually_mapped: Collection[str]
) -> dict[str, str]:
    """By id. `tasks` are in the order of their calls. Each try of the flow counts afresh."""
    calls, numbered, flow_try = Counter[tuple[int, str]](), defaultdict(list), 1
    for task in tasks:
        flow_try = max(flow_try, task.flow_run_run_count)
        function = children.get(task.child_id or "") or function_of(task)
        numbered[function].append((task.id, calls[flow_try, function]))
        calls[flow_try, function] += 1
    return {
        task_id: task_name(function, index) if is_mapped else function
        for function, its in numbered.items()
        for is_mapped in [function in usually_mapped or any(index for _, index in its)]
        for task_id, index in its
    }

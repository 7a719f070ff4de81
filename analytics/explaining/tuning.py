"""The task whose tuning gains most. Time on the path does not say that: another chain may be right behind."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate

from analytics.functions.bottlenecks import TaskBottleneck
from analytics.functions.scope import Scope
from monitor.analysis.critical import CriticalPath, critical_path
from monitor.analysis.precedence import Precedence
from monitor.analysis.scheduling import Scheduling
from monitor.models import Run
from monitor.models.runs import NEWEST_FIRST
from monitor.store.read import load_runs

MOST_SCENARIOS, MOST_RUNS, MOST_TASKS = 5, 5, 2000  # the last for each scenario, beyond its latest run


def gains_of(likely: Sequence[TaskBottleneck], scope: Scope) -> dict[tuple[str, str, str], float]:
    """For the scenarios of the first of them: by how much a run ends sooner if a task takes no time."""
    gains = defaultdict[tuple[str, str, str], float](float)
    for namespace, name in list(dict.fromkeys((it.namespace, it.scenario) for it in likely))[:MOST_SCENARIOS]:
        runs = Run.objects.filter(
            scenario__namespace=namespace,
            scenario__name=name,
            listed_at__gte=scope.since,
            duration__isnull=False,
            dependencies_known=True,
            **({"version": scope.version} if scope.version else {}),
        )
        latest = list(runs.order_by(*NEWEST_FIRST).values_list("id", "task_count")[:MOST_RUNS])
        sizes = accumulate((size for _, size in latest), initial=0)
        loaded = load_runs([it for (it, _), size in zip(latest, sizes, strict=False) if size <= MOST_TASKS])
        for stored in loaded:
            path = critical_path(Scheduling(Precedence(stored.snapshot())), None)
            for link in path.links if isinstance(path, CriticalPath) else ():
                if not link.step.task.details.get("sensor"):
                    gains[namespace, name, link.step.task.name] += link.gain / len(loaded)
    return dict(gains)

"""The headline figures of a run."""

from dataclasses import dataclass

from monitor.analysis.snapshot import Snapshot, timed_attempts
from monitor.analysis.spans import joined, total


@dataclass(frozen=True, slots=True)
class Figures:
    task_count: int
    try_count: int
    processing_time: float
    busy_time: float


def figures(run: Snapshot) -> Figures:
    spans = [(start, end) for start, end, _, _ in timed_attempts(run.tasks.values())]
    return Figures(
        task_count=len(run.tasks),
        try_count=sum(len(task.attempts) for task in run.tasks.values()),
        processing_time=round(total(spans), 6),
        busy_time=round(total(joined(spans)), 6),
    )

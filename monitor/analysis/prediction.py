"""A run that is running, continued to its end as predicted, so that the same analyses can read it."""

from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from monitor.analysis.critical import CriticalPath, critical_path
from monitor.analysis.path import path_end
from monitor.analysis.precedence import Precedence
from monitor.analysis.scheduling import Scheduling
from monitor.analysis.snapshot import Attempt, Snapshot, Span, Task
from monitor.documents.states import COMPLETED
from monitor.lib.wording import Sentence


@dataclass(frozen=True, slots=True)
class Prediction:
    """Of the tasks that have yet to end and can. Times are seconds since `origin`."""

    origin: datetime
    typical: dict[str, Span]  # one run, on typical durations at today's pace
    estimates: dict[str, Span]  # each task's median start and finish, over all simulated runs
    linked: "dict[str, Prediction]" = field(default_factory=dict)  # of the runs that it waits for

    def estimate(self, name: str, now: datetime) -> tuple[datetime, datetime] | None:
        """Never in the past, though the prediction may be a few seconds old."""
        if name not in self.estimates:
            return None
        start, end = (max(self.origin + timedelta(seconds=it), now) for it in self.estimates[name])
        return start, end


def continued(run: Snapshot, prediction: Prediction) -> Snapshot:
    """The run may have moved on since the prediction, so each task is put after its parents again."""
    now, shift = run.duration, run.offset(prediction.origin)
    tasks: dict[str, Task] = {}
    ends: dict[str, float] = {}
    for name, task in run.tasks.items():
        tasks[name] = task
        if name not in prediction.typical or task.state in COMPLETED:
            continue
        start, end = (shift + it for it in prediction.typical[name])
        if task.attempts and task.attempts[-1].running:
            ends[name] = max(end, now)
            attempts = [
                *task.attempts[:-1],
                replace(task.attempts[-1], end=ends[name], outcome="finished", running=False),
            ]
        elif all(parent in ends or run.tasks[parent].state in COMPLETED for parent in task.parents):
            begins = max(start, now, *(ends.get(parent, now) for parent in task.parents))
            ends[name] = begins + end - start
            attempts = [*task.attempts, Attempt(begins, ends[name], "finished", False, {})]
        else:
            continue
        tasks[name] = replace(task, attempts=attempts)
    return replace(run, duration=max([now, *ends.values()]), tasks=tasks)


def predicted_path(future: Precedence, run: Snapshot, target: str | None) -> CriticalPath | None:
    """None where the target, or else the last task, is not one whose end is predicted."""
    if not is_predicted(future, run, target):
        return None
    path = critical_path(Scheduling(future), target)
    assert isinstance(path, CriticalPath)
    note: Sentence = [
        path.target,
        " has not finished, so its path goes on as predicted, on typical durations.",
    ]
    return replace(path, note=note, predicted_after=run.duration)


def is_predicted(future: Precedence, run: Snapshot, target: str | None) -> bool:
    end = path_end(future, target).node
    return end is not None and target in (None, end.task.name) and end.task is not run.tasks[end.task.name]

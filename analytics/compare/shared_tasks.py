"""Judges a run by the tasks that its reference also has, as when a pull request builds only some models."""

from dataclasses import dataclass

import numpy as np

from analytics.compare.causes import TaskDifference
from analytics.runs.reference import Reference
from monitor.analysis.summary import column_medians
from monitor.documents.states import SUCCESSES
from monitor.lib.wording import count
from monitor.models import Task


@dataclass(frozen=True, slots=True)
class SharedTasks:
    tasks: list[TaskDifference]  # by their labels, the largest difference first
    totals: list[float]  # their work in each run of the reference
    others: int  # of its tasks, which have no usual time

    @property
    def subject(self) -> str:
        return f"The {count(len(self.tasks), 'task').removeprefix('1 ')} that it shares with its reference"

    @property
    def note(self) -> str:
        left_out = (
            f" That leaves out {count(self.others, 'task')} with no earlier time." if self.others else ""
        )
        return (
            f"It ran other tasks than its reference, so their work is compared, not its duration.{left_out}"
        )


def shared_tasks(tasks: list[Task], reference: Reference) -> SharedTasks:
    """The tasks are in the order of the reference's columns."""
    works = np.where(reference.timings["succeeded"], reference.timings["work"], np.nan)
    usual = column_medians(works)
    worked = {
        at: it.last_duration
        for at, it in enumerate(tasks)
        if it.state in SUCCESSES and it.last_duration is not None
    }
    shared = [at for at in worked if not np.isnan(usual[at])]
    differences = [TaskDifference(str(tasks[at]), worked[at], float(usual[at]), False) for at in shared]
    totals = np.where(np.isnan(works), usual, works)[:, shared].sum(axis=1).tolist()
    return SharedTasks(sorted(differences, key=lambda it: -abs(it.more)), totals, len(worked) - len(shared))

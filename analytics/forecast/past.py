"""What the reference runs say about a run's tasks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress
from math import inf

import numpy as np
from numpy.typing import NDArray

from monitor.analysis.scheduling import LONGEST_HANDOVER
from monitor.analysis.snapshot import Snapshot
from monitor.analysis.summary import Numbers, Records, column_medians

FEW = 5


@dataclass(frozen=True)
class Past:
    names: Sequence[str]  # the run's tasks, parents first
    timings: Records  # a row for each reference run, the oldest first, and a column for each name
    handover: float = 0
    limit: float | None = None  # the one that those runs kept to, stated or inferred
    under_todays_limits: Sequence[int] = ()  # rows
    awakened: Sequence[int] = ()  # columns of the tasks that work today, and were skipped in all those runs
    longer: Mapping[int, Sequence[float]] = field(default_factory=dict)  # what overdue tasks have ever taken

    @cached_property
    def column(self) -> dict[str, int]:
        return {name: at for at, name in enumerate(self.names)}

    @cached_property
    def work(self) -> Numbers:
        """Of successful attempts alone."""
        return np.where(self.timings["succeeded"], self.timings["work"], np.nan).astype(float)

    @cached_property
    def retries(self) -> Numbers:
        """The earlier attempts and pauses of each task that succeeded in the end."""
        return np.asarray(
            np.maximum(np.nan_to_num(self.timings["end"] - self.timings["start"] - self.work), 0)
        )

    @cached_property
    def known(self) -> NDArray[np.bool_]:
        known = np.asarray((self.timings["task"] != 0).any(axis=0))
        known[list(self.awakened)] = False
        return known

    def overdue(self, run: Snapshot) -> list[tuple[float, str]]:
        """The running tasks that few of these runs outlast, with their seconds so far, the longest first."""
        running = [
            (task.attempts[-1].seconds or 0, name)
            for name, task in run.tasks.items()
            if task.state == "running" and task.attempts
        ]
        outlasting = {name: (self.work[:, self.column[name]] > seconds).sum() for seconds, name in running}
        few = min(FEW, len(self.timings) / 2)
        return sorted((it for it in running if outlasting[it[1]] < few), reverse=True)

    @cached_property
    def typical(self) -> Numbers:
        """A task that was always skipped takes no time, and a new one what the middle task does."""
        medians = column_medians(self.work)
        timed = medians[~np.isnan(medians)]
        guess = np.where(self.known, 0, np.median(timed) if len(timed) else 1)
        return np.where(np.isnan(medians), guess, medians)

    @cached_property
    def usual_start(self) -> Numbers:
        return column_medians(self.timings["start"])

    @cached_property
    def usual_end(self) -> Numbers:
        return column_medians(self.timings["end"])

    @cached_property
    def usual_sequence(self) -> tuple[dict[str, list[str]], dict[str, float]]:
        """For unknown dependencies: the task that each usually follows at once, if any, and its delay."""
        starts, ends = np.nan_to_num(self.usual_start), np.nan_to_num(self.usual_end, nan=inf)
        by_end = np.argsort(ends, kind="stable")
        parents: dict[str, list[str]] = {}
        delays = {}
        for at, before in enumerate(np.searchsorted(ends[by_end], starts, "right").tolist()):
            last, name = by_end[before - 1], self.names[at]
            follows = before > 0 and starts[last] < starts[at] and starts[at] - ends[last] <= LONGEST_HANDOVER
            parents[name] = [self.names[last]] if follows else []
            delays[name] = float(starts[at] - ends[last] if follows else starts[at])
        return parents, delays

    def parents(self, run: Snapshot) -> Mapping[str, Sequence[str]]:
        if run.dependencies_known:
            return run.parents
        return self.usual_sequence[0]

    @property
    def startup(self) -> float:
        return median_of_known(np.fmin.reduce(self.timings["start"], axis=1, initial=np.nan)) or 0

    def usual_finish(self, columns: Sequence[int]) -> float | None:
        """When the last of these tasks usually ends, in seconds since the run's start."""
        return median_of_known(np.fmax.reduce(self.timings["end"][:, columns], axis=1, initial=np.nan))


def awakened(run: Snapshot, timings: Records) -> list[int]:
    """A task that never ran before and runs now, and those after it that were skipped with it."""
    found: dict[str, int] = {}
    never_ran = np.isnan(timings["end"]).all(axis=0) & (timings["task"] != 0).any(axis=0)
    for column, (name, task) in compress(enumerate(run.tasks.items()), never_ran):
        is_timed = any(it.start is not None for it in task.attempts)
        if task.state != "skipped" and (is_timed or not found.keys().isdisjoint(task.parents)):
            found[name] = column
    return list(found.values())


def median_of_known(values: Numbers) -> float | None:
    known = values[~np.isnan(values)]
    return float(np.median(known)) if len(known) else None

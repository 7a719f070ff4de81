"""Simulates many runs side by side, where every task queues for the same slots."""

from collections import Counter
from math import inf

import numpy as np
from numpy.typing import NDArray

from analytics.forecast.simulator import Plan
from monitor.analysis.summary import Numbers

# Each step looks at every task of every run, so past these it is quicker to take the runs one by one.
FEWEST_RUNS, MOST_TASKS = 80, 300


def suits(plan: Plan, runs: int) -> bool:
    slots, tasks = plan.slots, len(plan.lane)
    is_one_queue = (
        slots and slots < tasks and slots % 1 == 0 and all(plan.needs[it].limits for it in plan.lane)
    )
    return bool(is_one_queue) and not plan.passive and runs >= FEWEST_RUNS and tasks <= MOST_TASKS


def side_by_side(plan: Plan, lengths: Numbers, delays: Numbers) -> tuple[Numbers, Numbers, NDArray[np.bool_]]:
    """A row for each run; each step starts one task in every row. Also tells which rows are exact."""
    runs, tasks = lengths.shape
    rows, queue = np.arange(runs), _Queue(plan, delays)
    admitted, starts, ends = (np.full(lengths.shape, float(plan.now)) for _ in range(3))
    ends[:, plan.running] += lengths[:, plan.running]
    for running in plan.running:
        queue.release(np.full(runs, running), ends[:, running])
    slots = int(plan.slots or 0)
    free_at = np.sort(np.hstack([np.full((runs, slots), plan.now), ends[:, plan.running]]))[:, -slots:]
    for _ in range(tasks - len(plan.running)):
        slot = free_at.argmin(axis=1)
        task, moment = queue.take(free_at[rows, slot])
        admitted[rows, task], starts[rows, task] = moment, (start := moment + plan.handover)
        free_at[rows, slot] = ends[rows, task] = end = start + lengths[rows, task]
        queue.release(task, end)
    # A task that takes no time frees its slot within the same instant, which has an order of its own.
    is_exact = (np.isfinite(ends) & (ends > admitted) & (delays >= 0)).all(axis=1) & queue.is_empty
    return starts, ends, is_exact


class _Queue:
    """Of each run, when its tasks join the queue. That is known once all their parents have started."""

    def __init__(self, plan: Plan, delays: Numbers) -> None:
        runs, tasks = delays.shape
        self._rows, self._first_come = np.arange(runs), plan.first_come
        # A spare column stands for the children that a task does not have.
        self._delays = np.pad(delays, ((0, 0), (0, 1)))
        self._open = np.tile([*plan.open_parents, -1], (runs, 1))
        self._ready, self._arrivals = np.full(self._open.shape, -inf), np.full(self._open.shape, inf)
        for task, since in plan.ready_since.items():
            self._arrivals[:, task] = np.maximum(since + delays[:, task], plan.now)
        edges = list(map(Counter[int], plan.children))
        self._widths = np.array(list(map(len, edges)))
        self._children = np.full((tasks, self._widths.max()), tasks)
        self._edges = np.zeros_like(self._children)
        for task, its in enumerate(edges):
            self._children[task, : len(its)], self._edges[task, : len(its)] = list(its), list(its.values())

    @property
    def is_empty(self) -> NDArray[np.bool_]:
        return np.asarray(np.isinf(self._arrivals).all(axis=1))

    def take(self, free_at: Numbers) -> tuple[NDArray[np.intp], Numbers]:
        """The task that gets a slot which is free from then on, and when it does."""
        task = self._arrivals.argmin(axis=1)
        moment = np.maximum(free_at, self._arrivals[self._rows, task])
        if not self._first_come:
            task = (self._arrivals <= moment[:, None]).argmax(axis=1)
        self._arrivals[self._rows, task] = inf
        return task, moment

    def release(self, task: NDArray[np.intp], end: Numbers) -> None:
        if not (width := self._widths[task].max()):
            return
        cells = self._children[task, :width] + self._rows[:, None] * self._open.shape[1]
        ready = np.maximum(self._ready.take(cells), end[:, None])
        still_open = self._open.take(cells) - self._edges[task, :width]
        self._ready.put(cells, ready)
        self._open.put(cells, still_open)
        self._arrivals.put(cells, np.where(still_open, inf, ready + self._delays.take(cells)))

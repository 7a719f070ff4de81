"""Makes a simulation wait for other runs."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace

import numpy as np

from analytics.forecast.draws import Draws
from analytics.forecast.past import Past
from analytics.forecast.plan import Setup
from analytics.forecast.simulator import Plan
from monitor.admission.admit import Needs
from monitor.analysis.summary import Numbers


@dataclass(slots=True)
class Outside:
    """Times are seconds since the run's start: one for each simulated run, and a last one that is typical."""

    begins: Numbers | None = None  # of a run that has not started
    not_before: dict[str, Numbers] = field(default_factory=dict)  # when these tasks may start
    ends: dict[str, tuple[Numbers, float]] = field(default_factory=dict)  # and what each takes after that
    waiters: set[str] = field(default_factory=set)  # whose lengths were other runs' doing

    @property
    def holds_anything(self) -> bool:
        return self.begins is not None or bool(self.not_before or self.ends)


def without_waiters(past: Past, names: Collection[str]) -> Past:
    """How long they waited says nothing about the pace of this run's own work."""
    if not names:
        return past
    timings = past.timings.copy()
    timings["succeeded"][:, [past.column[name] for name in names]] = False
    return replace(past, timings=timings)


def waiting_for(outside: Outside, setup: Setup, draws: Draws) -> tuple[Plan, Numbers, Numbers]:
    """Each wait becomes a running task that takes no slot, and is a parent of those that wait."""
    plan, lengths, delays = setup.plan, draws.lengths.copy(), draws.delays.copy()
    rows, chance = len(lengths), np.random.default_rng(2)
    open_parents, ready_since = plan.open_parents.copy(), plan.ready_since.copy()
    waits: list[tuple[list[int], Numbers]] = []

    def left(times: Numbers) -> Numbers:
        return _for_each_run(times, rows) - plan.now

    if outside.begins is not None:
        startup = max(ready_since.values(), default=plan.now) - plan.now
        waits.append((list(ready_since), left(outside.begins) + startup))
    for at, task in enumerate(setup.tasks):
        if task.name in outside.ends:
            times, rest = outside.ends[task.name]
            lengths[:, at] = rest * np.append(chance.uniform(0.5, 1.5, rows - 1), 1)
            if at in plan.running:
                # One that should have noticed long ago goes on for about as long as it is overdue.
                ahead = left(times) + lengths[:, at]
                lengths[:, at] = np.abs(ahead) * np.where(ahead < 0, chance.lognormal(0, 0.5, rows), 1)
                continue
        elif task.name in outside.not_before:
            times = outside.not_before[task.name]
        else:
            continue
        delays[:, at] = 0
        waits.append(([at], np.maximum(left(times), plan.ready_since.get(at, plan.now) - plan.now)))
    for at in (at for its, _ in waits for at in its):
        open_parents[at] += 1
        ready_since.pop(at, None)
    added = len(waits)
    longer = replace(
        plan,
        needs=[*plan.needs, Needs()],
        lane=plan.lane + [len(plan.needs)] * added,
        children=plan.children + [its for its, _ in waits],
        open_parents=open_parents + [0] * added,
        ready_since=ready_since,
        running=[*plan.running, *range(len(plan.lane), len(plan.lane) + added)],
    )
    lengths = np.column_stack([lengths, *(np.maximum(times, 0) for _, times in waits)])
    return longer, lengths, np.pad(delays, ((0, 0), (0, added)))


def start_when_ready(outside: Outside, setup: Setup, starts: Numbers, ends: Numbers) -> None:
    """A sensor is simulated from when its target has ended, but it really starts as soon as it can."""
    plan = setup.plan
    waiting = {at for at, it in enumerate(setup.tasks) if it.name in outside.ends} - set(plan.running)
    begins = (
        plan.now
        if outside.begins is None
        else np.maximum(_for_each_run(outside.begins, len(starts)), plan.now)
    )
    for at in waiting:
        starts[:, at] = np.maximum(begins, plan.ready_since.get(at, plan.now))
    for parent, children in enumerate(plan.children if waiting else ()):
        for at in waiting.intersection(children):
            starts[:, at] = np.maximum(starts[:, at], ends[:, parent])


def _for_each_run(times: Numbers, rows: int) -> Numbers:
    return np.append(times[: rows - 1], times[-1])

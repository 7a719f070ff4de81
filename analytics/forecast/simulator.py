"""Plays the rest of a run through the dispatcher's admission function."""

from bisect import insort
from dataclasses import dataclass
from heapq import heappop, heappush
from math import nan

import numpy as np

from analytics.history.noise import Numbers
from monitor.dispatch.admission import Gate, Lane, Needs, admit, occupy


@dataclass(frozen=True, slots=True)
class Plan:
    """The tasks that have yet to end and can, by number. Times are seconds since the run's start."""

    now: float  # nothing starts sooner
    handover: float  # from admission to the start of work
    capacity: dict[Gate, float]
    needs: list[Needs]
    lane: list[int]  # each task's place in `needs`
    children: list[list[int]]
    open_parents: list[int]
    ready_since: dict[int, float]  # of those that wait for no parent
    running: list[int]
    first_come: bool  # if not, the lower number starts first


def simulate(plan: Plan, lengths: list[float], delays: list[float]) -> tuple[list[float], list[float]]:
    """Gives starts and ends. A delay follows readiness; a running task's length is what it has left."""
    count, capacity, handover, children = len(lengths), plan.capacity, plan.handover, plan.children
    starts, ends, open_parents = [nan] * count, [nan] * count, plan.open_parents.copy()
    lanes = [Lane(needs) for needs in plan.needs]
    lane_of = [lanes[at] for at in plan.lane]
    queued: dict[Lane, None] = {}
    in_use: dict[Gate, float] = {}
    # An event is the end of a task, or, as ~task, its arrival in the queue.
    events = sorted((since + delays[task], ~task) for task, since in plan.ready_since.items())
    for task in plan.running:
        occupy(in_use, lane_of[task].needs, 1)
        starts[task], ends[task] = plan.now, plan.now + lengths[task]
        heappush(events, (ends[task], task))
    place, step, now = 0, count * plan.first_come, plan.now
    while events:
        now, arrived = max(events[0][0], now), []
        while events and events[0][0] <= now:
            task = heappop(events)[1]
            if task < 0:
                arrived.append(~task)
                continue
            occupy(in_use, lane_of[task].needs, -1)
            for child in children[task]:
                open_parents[child] -= 1
                if not open_parents[child]:
                    if delays[child]:
                        heappush(events, (now + delays[child], ~child))
                    else:
                        arrived.append(child)
        place += step
        for task in arrived:
            insort(lane_of[task].queue, place + task)
            queued[lane_of[task]] = None
        for lane, ticket in admit(queued, in_use, capacity)[0] if queued else ():
            del lane.queue[0]
            if not lane.queue:
                del queued[lane]
            occupy(in_use, lane.needs, 1)
            task = ticket % count
            starts[task] = now + handover
            ends[task] = end = now + handover + lengths[task]
            heappush(events, (end, task))
    return starts, ends


def simulate_each(plan: Plan, lengths: Numbers, delays: Numbers) -> tuple[Numbers, Numbers]:
    """A row for each simulated run."""
    starts, ends = np.empty_like(lengths), np.empty_like(lengths)
    for row in range(len(lengths)):
        starts[row], ends[row] = simulate(plan, lengths[row].tolist(), delays[row].tolist())
    return starts, ends

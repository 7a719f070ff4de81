"""Simulates all runs at once, for those in which no limit makes a task wait."""

import numpy as np
from numpy.typing import NDArray

from analytics.forecast.side_by_side import side_by_side, suits
from analytics.forecast.simulator import Plan, simulate
from monitor.admission.admit import Gate
from monitor.analysis.summary import Numbers

Rows = NDArray[np.bool_]


def simulate_each(plan: Plan, lengths: Numbers, delays: Numbers) -> tuple[Numbers, Numbers]:
    """A row for each simulated run, exactly as `simulate` gives it."""
    starts, ends, is_exact = _without_a_queue(plan, lengths.T, delays.T)
    if suits(plan, len(queued := np.flatnonzero(~is_exact))):
        starts[queued], ends[queued], is_exact[queued] = side_by_side(plan, lengths[queued], delays[queued])
    for row in np.flatnonzero(~is_exact):
        starts[row], ends[row] = simulate(plan, lengths[row].tolist(), delays[row].tolist())
    return starts, ends


def _without_a_queue(plan: Plan, lengths: Numbers, delays: Numbers) -> tuple[Numbers, Numbers, Rows]:
    """Takes a row for each task. Also tells in which simulated runs every task had room at once."""
    arrivals, starts, ends = (np.full(lengths.shape, float(plan.now)) for _ in range(3))
    tight, order = _tight_gates(plan), [*plan.running, *plan.ready_since]
    is_plain = not (plan.slowdown or plan.outside or any(it.avoids for it in plan.needs))
    if not is_plain or any(demand[order].sum() > plan.capacity[gate] for gate, demand in tight.items()):
        return starts.T, ends.T, np.zeros(lengths.shape[1], bool)
    open_parents, running = plan.open_parents.copy(), set(plan.running)
    for task in order:
        if task in plan.ready_since:
            arrivals[task] = np.maximum(plan.ready_since[task] + delays[task], plan.now)
        elif task not in running:
            arrivals[task] += delays[task]
        starts[task] = arrivals[task] + (0 if task in running else plan.handover)
        ends[task] = np.maximum(starts[task] + lengths[task], plan.passive.get(task, -np.inf))
        for child in plan.children[task]:
            np.maximum(arrivals[child], ends[task], out=arrivals[child])
            open_parents[child] -= 1
            order += [] if open_parents[child] else [child]
    is_a_graph = len(order) == len(set(order)) == len(lengths) and not any(open_parents)
    is_exact: Rows = np.asarray(((lengths >= 0) & (delays >= 0)).all(axis=0) & is_a_graph)
    # Arrivals come before the ends of the same instant, which errs on the side of a queue.
    moments = np.concatenate([arrivals, ends]).argsort(axis=0, kind="stable") if tight else None
    for gate, demand in tight.items():
        is_exact &= (
            np.concatenate([demand, -demand])[moments].cumsum(axis=0).max(axis=0) <= plan.capacity[gate]
        )
    return starts.T.copy(), ends.T.copy(), is_exact


def _tight_gates(plan: Plan) -> dict[Gate, Numbers]:
    """Those that cannot hold all of their tasks at once, with what each task takes."""
    by_lane: dict[Gate, Numbers] = {}
    for lane, needs in enumerate(plan.needs):
        for gate in needs.limits + needs.loads:
            taken = needs.weight if gate in needs.loads else 1
            by_lane.setdefault(gate, np.zeros(len(plan.needs)))[lane] += taken
    tasks = np.bincount(plan.lane, minlength=len(plan.needs))
    return {gate: it[plan.lane] for gate, it in by_lane.items() if it @ tasks > plan.capacity[gate]}

"""How far the simulator is off for this scenario, as where no lever describes its scheduler."""

from dataclasses import replace

import numpy as np

from analytics.forecast.past import Past
from analytics.forecast.plan import set_up
from analytics.forecast.simulator import simulate
from monitor.analysis.precedence import Precedence
from monitor.analysis.scheduling import Scheduling
from monitor.analysis.snapshot import Snapshot
from monitor.analysis.traits import Order

REPLAYS = 3


def stretch(run: Snapshot, past: Past, order: Order) -> float:
    """The real length of the latest runs over that of their replay. 1 unless they all err the same way."""
    rows = [row for row in past.under_todays_limits if (past.timings[row]["task"] != 0).all()][-REPLAYS:]
    if len(rows) < REPLAYS or not run.dependencies_known:
        return 1
    tasks = {name: replace(task, state="waiting", attempts=[]) for name, task in run.tasks.items()}
    blank = replace(run, duration=0, tasks=tasks, stuck=(), details={**run.details, "started_at": run.origin})
    setup = set_up(Scheduling(Precedence(blank)), past, order)
    columns, ratios = [past.column[task.name] for task in setup.tasks], []
    for row in rows:
        timings = past.timings[row, columns]
        lengths, delays = (
            np.nan_to_num(it).tolist() for it in (timings["end"] - timings["start"], timings["delay"])
        )
        replayed = max(simulate(setup.plan, lengths, delays)[1])
        ratios.append(float(np.nan_to_num(timings["end"]).max()) / replayed if replayed else 1)
    return min(ratios, key=lambda ratio: abs(ratio - 1)) if min(ratios) > 1 or max(ratios) < 1 else 1

"""How good the forecast is half-way through a run, and how long one takes.

The histories come from a plain first-come scheduler here, which shares no code with the simulator.
Real histories can be named instead. Each file or folder is imported as one scenario, and backtested.
"""

import sys
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from heapq import heappop, heappush
from math import exp
from pathlib import Path
from random import Random
from statistics import median
from typing import Any

from analytics.forecast.calibration import REMEMBERED_RUNS
from analytics.forecast.unqueued import simulate_each
from analytics.milestones.backtest import Score, TrackRecord, runs_to_try, scores, trials_at
from analytics.milestones.outlook import outlook
from analytics.milestones.trying import backtest
from bench.graphs import START
from bench.harness import as_lines, empty_tables, import_bytes, seconds, verdict
from bench.screens import fill
from monitor.importing.files import files_at
from monitor.importing.importer import Importer
from monitor.models import Run, Scenario
from monitor.sources.context import Options
from monitor.store.read import load_run
from tasker_site.database import database

TASKS, LIMIT, GRAPHS = 120, 6, 4
HISTORY, TRIED, REAL_RUNS = 21, 35, 150
HANDOVER, BACKOFF = 1, 60


@dataclass(frozen=True)
class Kind:
    name: str
    noise: Callable[[Random], float] = lambda chance: chance.gauss(0, 0.2)
    failure: float = 0
    factor: Callable[[int, int], float] = lambda day, task: 1


KINDS = (
    Kind("slow and fast days"),
    Kind(
        "heavy tails",
        noise=lambda chance: 0.2 * chance.gauss(0, 1) / (chance.gammavariate(1.5, 2) / 3) ** 0.5,
    ),
    Kind("retries", failure=0.05),
    Kind("a weekly rhythm", factor=lambda day, task: 1.8 if day % 7 == 1 else 1),
    Kind("a lasting slowdown", factor=lambda day, task: 1.5 if day >= HISTORY + 10 else 1),
    Kind(
        "a lasting slowdown of late tasks",
        factor=lambda day, task: 2.5 if day >= HISTORY + 10 and task > 100 else 1,
    ),
)


def one_run(kind: Kind, graph: int, day: int) -> dict[str, Any]:
    shape, chance = Random(graph), Random(f"{graph} {day}")
    parents = [shape.sample(range(max(at - 60, 0), at), 2) if at >= 20 else [] for at in range(TASKS)]
    usual, pace = [shape.lognormvariate(4.5, 0.7) for _ in parents], chance.gauss(0, 0.2)
    start, attempts = START + timedelta(days=day), [[] for _ in parents]
    queue, events, done, now, free = (
        deque(at for at in range(TASKS) if not parents[at]),
        [],
        set(),
        0.0,
        LIMIT,
    )
    while queue or events:
        while queue and free:
            at, free = queue.popleft(), free - 1
            failed = chance.random() < kind.failure and len(attempts[at]) < 2
            end = now + HANDOVER + usual[at] * kind.factor(day, at) * exp(pace + kind.noise(chance))
            times = {"started_at": now + HANDOVER, "finished_at": end}
            attempts[at].append(
                {name: (start + timedelta(seconds=it)).isoformat() for name, it in times.items()}
            )
            attempts[at][-1]["outcome"] = "error" if failed else "finished"
            heappush(events, (end, at, attempts[at][-1]["outcome"]))
        now, at, event = heappop(events)
        free += event != "backed off"
        if event == "error":
            heappush(events, (now + BACKOFF, at, "backed off"))
        elif event == "backed off":
            queue.append(at)
        else:
            done.add(at)
            queue += [child for child, its in enumerate(parents) if at in its and done.issuperset(its)]
    tasks = [
        {
            "name": f"t{at}",
            "after": [f"t{it}" for it in its],
            "backoff_seconds": BACKOFF,
            "attempts": attempts[at],
        }
        for at, its in enumerate(parents)
    ]
    return {
        "scenario": f"graph {graph}",
        "key": str(day),
        "started_at": start.isoformat(),
        "limit": LIMIT,
        "tasks": tasks,
    }


def tried(most: int, points: list[int]) -> list[Score]:
    """Of all scenarios as one."""
    judged = []
    for scenario in Scenario.objects.all():
        record = TrackRecord()
        for run in runs_to_try(scenario.id, most + REMEMBERED_RUNS):
            record.add([trial for at in points for trial in trials_at(load_run(run.id), at, simulate_each)])
        judged += [pair for run in record.runs[-most:] for pair in run]
    return scores(judged)


def line(name: str, it: Score) -> str:
    baselines = f"usual finish {it.usual_finish_error:7.1f} s, longest chain {it.longest_chain_error:7.1f} s"
    outcome = f"ratio {it.error / it.usual_finish_error:.2f}, band held {it.band_held:.0%}"
    return f"{name:34}{it.runs:4} runs: {it.error:7.1f} s; {baselines}; {outcome}"


def accuracy() -> None:
    for kind in KINDS:
        empty_tables()
        import_bytes(
            "runs.jsonl",
            as_lines(
                [one_run(kind, graph, day) for graph in range(GRAPHS) for day in range(HISTORY + TRIED)]
            ),
        )
        (score,) = tried(TRIED, [50])
        print(line(kind.name, score), flush=True)
        if kind is KINDS[0]:
            band = "met" if 0.7 <= score.band_held <= 0.9 else "MISSED"
            print(
                f"  ratio {verdict(score.error / score.usual_finish_error, 1 / 3)}, band (70 to 90%: {band})"
            )


def real_history(path: str) -> None:
    empty_tables()
    Importer(files_at([path], None), Options(scenario="real")).store("bench")
    found = backtest(Scenario.objects.get().id, REAL_RUNS)
    for it in found.scores:
        ratio = it.error / min(it.usual_finish_error, it.longest_chain_error)
        print(
            line(f"{Path(path).stem}, at {it.at_percent}%", it),
            f"{ratio:.2f} of the better",
            verdict(ratio, 1.05),
        )
    for it in found.warnings:
        warned = f"{it.warned} of {it.misses} misses, {it.notice:.0f} s ahead"
        print(f"Warning by {it.rule}: {warned}; {it.false} false in {it.runs - it.misses}", flush=True)


def speed() -> None:
    for tasks in 2000, 10_000:
        fill(tasks)
        run_id = Run.objects.get(state="running").id
        start = Run.objects.get(id=run_id).started_at
        for when, at in ("at its start", start), ("half done", None):
            taken = median(
                seconds(lambda at=at, run_id=run_id: outlook(load_run(run_id), at, simulate_each))
                for _ in range(5)
            )
            print(f"{tasks:,} tasks, {when}: {taken:.2f} s {verdict(taken, 1) if tasks == 2000 else ''}")


if __name__ == "__main__":
    with database():
        if sys.argv[1:]:
            for path in sys.argv[1:]:
                real_history(path)
        else:
            accuracy()
            speed()

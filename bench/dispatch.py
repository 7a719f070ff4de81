"""The dispatcher's hand-over and throughput, beside bare xargs and, given its environment, a real Airflow 3.

Usage: python -m bench.dispatch [AIRFLOW_VENV]
"""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, timedelta
from functools import partial
from itertools import count, pairwise
from pathlib import Path
from statistics import median, quantiles
from typing import Any

from bench import airflow
from bench.harness import seconds, sql, verdict
from monitor.dispatch.actions import cancel_run
from monitor.dispatch.files.applying import apply_files
from monitor.dispatch.leadership import has_leader
from monitor.dispatch.starting import start_runs
from monitor.models import Execution, Run, Scenario
from tasker_site.database import database
from tests.history import repeat, store_old_runs

CHAIN, TRIVIAL, CROWD = 200, 3000, 10_000
ITERATIONS = count()


def applied(folder: Path, name: str, tasks: list[dict[str, Any]], **more: Any) -> Scenario:
    (folder / f"{name}.yaml").write_text(json.dumps({"scenario": name, "tasks": tasks, **more}))
    apply_files([folder / f"{name}.yaml"], "bench")
    return Scenario.objects.get(name=name)


def until(condition: Any) -> None:
    while not condition():
        time.sleep(0.1)


def run_to_its_end(scenario: Scenario) -> Run:
    (receipt,) = start_runs(scenario, "bench", iteration=str(next(ITERATIONS)))
    until(Run.objects.filter(id=receipt.id, state="finished").exists)
    return Run.objects.get(id=receipt.id)


@contextmanager
def dispatching() -> Iterator[None]:
    with subprocess.Popen(
        [sys.executable, "-m", "tasker_site", "dispatch"], stdout=subprocess.DEVNULL
    ) as process:
        try:
            until(has_leader)
            yield
        finally:
            process.terminate()


def chain(group: str | None = None) -> list[dict[str, Any]]:
    """Each task notes the time, so a gap also holds the start of its shell and of `date`."""
    return [
        {
            "name": f"t{n}",
            "shell": "date +%s.%N >> times",
            "after": [f"t{n - 1}"][:n],
            "group": group,
            "priority": 1,
        }
        for n in range(CHAIN)
    ]


def gaps(folder: Path) -> tuple[float, float]:
    times = list(map(float, (folder / "times").read_text().split()))
    (folder / "times").unlink()
    between = [after - before for before, after in pairwise(times)]
    return median(between), quantiles(between, n=20)[-1]


def handover(folder: Path, scenario: Scenario) -> tuple[float, float]:
    sql("VACUUM ANALYZE")
    sql("CHECKPOINT")
    rounds = []
    for _ in range(3):
        run_to_its_end(scenario)
        rounds.append(gaps(folder))
    return sorted(rounds)[1]


def say(name: str, measured: tuple[float, float], plain: float | None = None, most: float = 0) -> None:
    ratio = f", {measured[0] / plain:.2f}× {verdict(measured[0] / plain, most)}" if plain else ""
    print(
        f"{name:56}median {measured[0] * 1000:7.1f} ms, p95 {measured[1] * 1000:7.1f} ms{ratio}", flush=True
    )


def with_idle_runs(folder: Path, scenario: Scenario, plain: float) -> None:
    """Each has failed once, and backs off for a day."""
    tasks = [
        {"name": "a", "shell": "false", "backoff_seconds": 86400},
        {"name": "b", "shell": "true", "after": ["a"]},
    ]
    idle = applied(folder, "idle", tasks)
    for batch in range(CROWD // 1000):
        first = date(1980, 1, 1) + timedelta(days=1000 * batch)
        start_runs(idle, "bench", first, first + timedelta(days=999))
    until(lambda: idle.runs.filter(task_states__has_key="error").count() == CROWD)
    say(f"with {CROWD:,} idle active runs", handover(folder, scenario), plain, 2)


def with_a_queue(folder: Path, plain: float) -> None:
    """In the chain's own run, behind a group's limit."""
    crowd = [{"name": f"q{n}", "shell": "sleep 600", "group": "slow"} for n in range(CROWD + 1)]
    scenario = applied(folder, "queued", [*crowd, *chain()], groups={"slow": {"limit": 1}})
    (receipt,) = start_runs(scenario, "bench")
    until(Run.objects.filter(id=receipt.id, completed_count=CHAIN).exists)
    say(f"with {CROWD:,} tasks queued behind a limit", gaps(folder), plain, 4)
    cancel_run(Run.objects.get(id=receipt.id), "bench")
    until(lambda: not Execution.objects.exists())


def backfill(folder: Path) -> None:
    """Each date waits for the one before."""
    scenario = applied(folder, "backfill", [{"name": "a", "shell": "true", "multiday": "in_order"}])

    def run(dates: int) -> None:
        first = date(2000, 1, 1)
        last = start_runs(scenario, "bench", first, first + timedelta(dates - 1), str(next(ITERATIONS)))[-1]
        until(Run.objects.filter(id=last.id, state="finished").exists)

    run(100)
    few, many = (median(seconds(partial(run, dates)) for _ in range(3)) for dates in (100, 1000))
    ratio = many / few
    print(f"in_order backfill: 100 dates {few:.2f} s, 1,000 {many:.2f} s, {ratio:.1f}× {verdict(ratio, 10)}")


def trivial_rate(scenario: Scenario) -> float:
    return median(TRIVIAL / run_to_its_end(scenario).duration for _ in range(3))


def ours(folder: Path) -> tuple[tuple[float, float], float]:
    scenario = applied(folder, "chain", chain())
    say("hand-over", plain := handover(folder, scenario))
    rate, in_a_shell = (
        trivial_rate(
            applied(folder, name, [{"name": f"t{n}", "shell": it} for n in range(TRIVIAL)], limit=32)
        )
        for name, it in {"wide": "/bin/true", "scripted": "/bin/true $TASKER_DATE"}.items()
    )
    bare = TRIVIAL / seconds(
        lambda: subprocess.run(["xargs", "-P32", "-n1", "/bin/true"], input=b"x\n" * TRIVIAL, check=True)
    )
    print(f"trivial tasks a second: {rate:.0f}, or {in_a_shell:.0f} in a shell; xargs {bare:.0f}", flush=True)
    backfill(folder)
    if "--quick" not in sys.argv:
        with_a_queue(folder, plain[0])
        store_old_runs(1000)
        repeat(Run.objects.filter(dispatched=False), 999, days_apart=2)
        say(f"with {Run.objects.count():,} runs of history", handover(folder, scenario), plain[0], 2)
        with_idle_runs(folder, scenario, plain[0])
    return plain, rate


def main() -> None:
    venv = next((Path(it) for it in sys.argv[1:] if not it.startswith("--")), None)
    with tempfile.TemporaryDirectory() as name:
        theirs = {
            tuned: airflow.measure(venv, Path(name, f"airflow-{tuned}"), tuned)
            for tuned in (False, True)
            if venv
        }
        with dispatching():
            (middle, p95), rate = ours(Path(name))
    for tuned, it in theirs.items():
        title = "Airflow, idle sleep turned down" if tuned else "Airflow"
        say(f"{title}, by its database", it.recorded_gaps)
        say(f"{title}, by the tasks' clocks", it.gaps)
        print(f"  {it.rate:.1f} trivial tasks a second")
        ratios = it.recorded_gaps[0] / middle, it.recorded_gaps[0] / p95, rate / it.rate
        print(
            "  its recorded median is {:.0f}× ours, {:.0f}× our p95; we start {:.0f}× as many".format(*ratios)
        )
        if not tuned:
            print(
                "  targets 80, 40 and 100:",
                *(
                    "met" if it >= least else "MISSED"
                    for it, least in zip(ratios, (80, 40, 100), strict=True)
                ),
            )


if __name__ == "__main__":
    with database():
        main()

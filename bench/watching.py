"""What `tasker exec` costs a command and a large dbt build, and how soon a node's end shows.

Usage: python -m bench.watching [DBT_VENV [NODES]]
"""

import shutil
import subprocess
import sys
import threading
import time
from pathlib import Path
from statistics import median, quantiles

from django.db import connection

from bench import HOME
from bench.dbt import console_and_warehouse
from bench.harness import sql, verdict
from monitor.lib import tasker_exec
from tests.processes import TASKER, until

ROUNDS, PAIRS, WIDTH = 30, 2, 50
ENDED = """
SELECT n.name, date_part('epoch', clock_timestamp() - t.finished_at) FROM monitor_task t
JOIN monitor_namedtask n ON n.id = t.named_task_id WHERE t.run_id = %s AND t.state = 'finished'
"""


def seconds(command: list[str], environment: dict[str, str], folder: Path | None = None) -> float:
    began = time.perf_counter()
    subprocess.run(command, env=environment, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - began


def of_commands(remote: dict[str, str]) -> None:
    local = {"PATH": remote["PATH"], "TASKER_HOME": HOME.name}
    wrappers = {
        "tasker exec, to this installation": ([TASKER, "exec"], local),
        "tasker exec, by URL": ([TASKER, "exec"], remote),
        "the module alone, by URL": ([sys.executable, tasker_exec.__file__], remote),
    }
    for command in ["true"], ["sleep", "0.5"]:
        for name, (wrapper, environment) in wrappers.items():
            bare, alone, wrapped = [], [], []
            for _ in range(ROUNDS):
                until(lambda: not sql("SELECT 1 FROM monitor_job WHERE is_pending OR is_open"))
                time.sleep(0.4)  # for the console's own work on the last one
                bare.append(seconds([sys.executable, "-c", "pass"], environment))
                alone.append(seconds(command, environment))
                wrapped.append(seconds([*wrapper, "--scenario", "bench", "--", *command], environment))
            added, python = median(wrapped) - median(alone), median(bare)
            print(
                f"{' '.join(command)}: {name}: adds {added * 1000:.0f} ms, {added / python:.1f}× Python's"
                f" {python * 1000:.0f} ms {verdict(added / python, 3)}",
                flush=True,
            )


def large_project(nodes: int) -> Path:
    """Layers of views that do nothing, so that all the time is dbt's own: the worst case for the ratio."""
    project = Path(HOME.name, "large")
    shutil.copytree(
        Path(__file__).with_name("shop") / "dbt", project, ignore=shutil.ignore_patterns("models")
    )
    (project / "models").mkdir()
    for number in range(nodes):
        parents = {number - WIDTH, number // WIDTH * WIDTH - 1} if number >= WIDTH else set()
        refs = "".join(f"-- {{{{ ref('m{it}') }}}}\n" for it in sorted(parents))
        (project / f"models/m{number}.sql").write_text(f"{refs}select 1 as id\n")
    return project


def watch_lags(lags: dict[str, float], stop: threading.Event) -> None:
    while not stop.wait(0.1):
        if runs := sql("SELECT run_id FROM monitor_job WHERE way = 'dbt' AND is_open AND run_id IS NOT NULL"):
            lags |= {name: lag for name, lag in sql(ENDED, runs[0][0]) if name not in lags}
    connection.close()


def of_dbt(environment: dict[str, str], nodes: int) -> None:
    project, build = large_project(nodes), ["dbt", "build", "--threads", "4"]
    seconds(build, environment, project)
    json_log = environment | {"DBT_LOG_FORMAT_FILE": "json"}
    alone, logging, watched = [], [], []
    for _ in range(PAIRS):
        alone.append(seconds(build, environment, project))
        logging.append(seconds(build, json_log, project))
        watched.append(seconds([TASKER, "exec", "--", *build], environment, project))
        until(lambda: not sql("SELECT 1 FROM monitor_job WHERE is_pending OR is_open"))
    print(f"{nodes:,} nodes alone: {[round(it, 1) for it in alone]} s")
    for name, times in {"with dbt's JSON log": logging, "watched": watched}.items():
        slower = 100 * (sum(times) / sum(alone) - 1)
        print(f"{name}: {[round(it, 1) for it in times]} s, {slower:+.1f}% {verdict(slower, 2)}", flush=True)
    lags, stop = dict[str, float](), threading.Event()
    threading.Thread(target=watch_lags, args=[lags, stop]).start()
    seconds([TASKER, "exec", "--", *build], environment, project)
    stop.set()
    p95 = quantiles(lags.values(), n=20)[-1]
    print(
        f"A node's end is stored after {median(lags.values()):.2f} s; p95 {p95:.2f} s,"
        f" longest {max(lags.values()):.2f} s {verdict(max(lags.values()), 2)}"
    )


if __name__ == "__main__":
    with console_and_warehouse(Path(sys.argv[1] if sys.argv[1:] else "")) as (_, reporting):
        if sys.argv[1:]:
            of_dbt(reporting, int(sys.argv[2]) if sys.argv[2:] else 2000)
        else:
            of_commands(reporting)

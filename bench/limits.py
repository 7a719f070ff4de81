"""Input of ten times the usual size, and past each stated limit, under a cap on memory and time."""

import json
import os
import resource
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

import httpx
from django.conf import settings

from bench.graphs import run_document
from bench.harness import server_process, serving
from monitor.lib.refusals import MAX_EDGES, MAX_FILE_BYTES, MAX_REQUEST_BYTES, MAX_TASKS
from tasker_site.database import database
from tests.processes import TASKER

MOST_BYTES, MOST_SECONDS = 2 * 2**30, 60
LARGE = 20_000


def capped() -> None:
    resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))
    resource.setrlimit(resource.RLIMIT_CPU, (MOST_SECONDS, MOST_SECONDS))


def csv_of(tasks: int) -> str:
    times = "2026-03-14T01:00:00Z,2026-03-14T01:00:09Z"
    return "scenario,run,task,start,end\n" + "".join(f"csv,1,t{n},{times}\n" for n in range(tasks))


def cases(folder: Path) -> Iterator[tuple[str, list[object], str]]:
    """Each with a part of the refusal that it should get, if any."""

    def file(name: str, content: object) -> Path:
        (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))
        return folder / name

    def run(tasks: list[dict]) -> Path:
        return file("past.json", {"scenario": "past", "key": "1", "tasks": tasks})

    large = run_document(LARGE)
    yield f"import {LARGE:,} tasks", ["import", file("large.json", large)], ""
    for command in ["explain"], ["whatif", "--limit", "64"], ["advise"], ["export"]:
        yield f"{command[0]} them", [*command, large["scenario"]], ""
    yield f"import a CSV of {LARGE:,} tasks", ["import", file("large.csv", csv_of(LARGE))], ""
    yield f"import {MAX_TASKS:,} tasks", ["import", file("most.json", run_document(MAX_TASKS))], ""
    yield "one task more", ["import", run([{"name": f"t{n}"} for n in range(MAX_TASKS + 1)])], "at most"
    yield "a CSV of one more", ["import", file("past.csv", csv_of(MAX_TASKS + 1))], "at most"
    roots = [f"r{n}" for n in range(1000)]
    children = [{"name": f"t{n}", "after": roots} for n in range(MAX_EDGES // 1000 + 1)]
    yield "too many edges", ["import", run([{"name": it} for it in roots] + children)], "at most"
    os.truncate(file("huge.csv", csv_of(9)), MAX_FILE_BYTES + 1)
    yield "a file over 1 GB", ["import", folder / "huge.csv"], "GB"


def main() -> None:
    for name, arguments, refusal in cases(settings.TASKER_HOME):
        began, command = time.perf_counter(), [TASKER, *map(str, arguments)]
        child = subprocess.Popen(
            command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, preexec_fn=capped
        )
        said, (_, status, used) = child.stderr.read(), os.wait4(child.pid, 0)
        as_expected = refusal in said and "Traceback" not in said if refusal else not status
        outcome = ("refused" if refusal else "done") if as_expected else f"FAILED: {said[-200:]}"
        print(
            f"{name:32}{time.perf_counter() - began:5.1f} s {used.ru_maxrss / 1024:5.0f} MiB  {outcome}",
            flush=True,
        )
    with serving() as server:
        httpx.get(f"{server}/health/live", trust_env=False, timeout=60)
        began, before = time.perf_counter(), server_process().memory_info().rss
        body = (bytes(10**6) for _ in range(MAX_REQUEST_BYTES // 10**6 + 1))
        status = httpx.post(f"{server}/api/v1/runs/", content=body, trust_env=False).status_code
        took = time.perf_counter() - began
        more = (server_process().memory_info().rss - before) / 2**20
        print(f"{'a request over 200 MB':32}{took:5.1f} s {more:+5.0f} MiB  status {status}")


if __name__ == "__main__":
    with database():
        main()

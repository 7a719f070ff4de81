"""Follows a real scheduler through a pipeline, and holds what is stored against what that says itself.

Usage: python -m bench.schedulers airflow|dagster|prefect VENV [RECORDING]

The virtual environment has that scheduler, and for Airflow psycopg2-binary and asyncpg. With a file's name,
it also saves there what the tests replay.
"""

import gzip
import json
import os
import re
import sys
import threading
import time
from importlib import import_module
from pathlib import Path
from statistics import fmean, median, quantiles
from typing import Any

from django.db import connection

from bench import HOME
from bench.harness import serving, sql
from bench.schedulers.truth import Truth
from monitor.models import Attempt, Run, RunLink, SourceSchedule
from monitor.sources.following import sync_once
from monitor.sources.reading_logs import log_of
from monitor.sources.registry import FOLLOWERS
from monitor.store.read import load_run
from tasker_site.database import database
from tests.builders import saved_source

ENDS = "SELECT id, date_part('epoch', now() - finished_at) FROM monitor_attempt WHERE finished_at > %s"
SETTLED = 14  # seconds, in which the last poll comes, and its overlap passes


def watch(lags: dict[int, float], polls: dict[object, int], stop: threading.Event) -> None:
    (since,) = sql("SELECT now()")[0]
    while not stop.wait(0.1):
        lags |= {attempt: lag for attempt, lag in sql(ENDS, since) if attempt not in lags}
        polls |= sql("SELECT current_as_of, requests FROM monitor_source WHERE requests > 0")
    connection.close()


def ours(namespace: str) -> dict[str, Truth]:
    found = {}
    for run in Run.objects.filter(scenario__namespace=namespace):
        tasks = load_run(run.id).document["tasks"]
        found[f"{run.scenario.name}/{run.key}"] = Truth(
            run.state,
            {it["name"]: (it["state"], len(it["attempts"])) for it in tasks},
            {(parent, it["name"]) for it in tasks for parent in it.get("own_after", it["after"])},
        )
    return found


def compare(truth: dict[str, Truth], namespace: str) -> bool:
    stored = ours(namespace)
    different = [name for name, it in truth.items() if stored.get(name) != it]
    for name in different:
        print(f"  {name}: it has {truth[name]}, and we have {stored.get(name)}")
    tries = sum(count for it in truth.values() for _, count in it.tasks.values())
    edges = sum(len(it.edges) for it in truth.values())
    print(
        f"Read {namespace}: {len(truth)} runs, {tries} tries and {edges} edges; {len(different)} runs differ"
    )
    return not different


def show_the_rest() -> None:
    attempts = Attempt.objects.filter(task__run__scenario__namespace="live").order_by("started_at")
    for it in attempts.filter(outcome="error"):
        log = log_of(it)
        line = log.lines[log.error_at] if log.error_at is not None else None
        print(f"  {it.task.named_task.name} failed: {it.message!r}; its log has that at {line!r}")
    for it in attempts.exclude(waits=None):
        for wait in (one for one in it.waits if one["reason"] == "limit"):
            print(f"  {it.task.named_task.name} waited for {wait['subject']}, held by {wait['tasks']}")
    for it in RunLink.objects.filter(namespace="live"):
        runs = Run.objects.filter(scenario__namespace="live", scenario__name=it.scenario, key=it.key)
        print(f"  {it.run.scenario.name} {it.field} {it.scenario} {it.task} {it.date or runs.exists()}")
    for it in SourceSchedule.objects.filter(scheduled=True, scenario__namespace="live"):
        print(f"  {it.scenario.name} runs at {it.cron!r} in {it.timezone}, next at {it.next_run_at}")


def save(recording: dict[str, Any], file: Path, venv: Path) -> None:
    text = json.dumps(recording, separators=(",", ":"))
    for place, neutral in (
        (venv, "/opt/venv"),
        (HOME.name, "/opt/home"),
        (Path.cwd(), "/opt/shop"),
        (sys.base_prefix, "/usr"),
    ):
        text = text.replace(str(place), neutral)
    text = re.sub(r"(\.\./)+[\w/]*bench/", "bench/", text).replace(os.uname().nodename, "worker")
    file.write_bytes(gzip.compress(text.encode(), mtime=0))


def main(name: str, venv: Path, file: Path | None) -> bool:
    (home := Path(HOME.name, name)).mkdir()
    with import_module(f"bench.schedulers.{name}").running(venv, home) as scheduler:
        os.environ |= scheduler.secrets
        with serving():
            source = saved_source(system=name, url=scheduler.url, namespace="live")
            lags, polls, stop = dict[int, float](), dict[object, int](), threading.Event()
            threading.Thread(target=watch, args=[lags, polls, stop], daemon=True).start()
            scheduler.work()
            truth = scheduler.truth()
            time.sleep(SETTLED)
            stop.set()
        sync_once(saved_source("later", name, url=scheduler.url, namespace="afterwards"), lambda _: None)
        is_alike = all([compare(truth, "live"), compare(truth, "afterwards")])
        show_the_rest()
        follower = FOLLOWERS[name](source, time.sleep, lambda _: None)
        for _ in range(2):
            follower.poll()
        p95, each = quantiles(lags.values(), n=20)[-1], list(polls.values())
        print(f"A try's end is stored after {median(lags.values()):.1f} s; p95 {p95:.1f} s, of {len(lags)}")
        print(f"A poll takes {fmean(each):.1f} requests on average, and {source.requests} when idle")
        if file:
            save(scheduler.recording(), file, venv)
    return is_alike


if __name__ == "__main__":
    with database():
        alike = main(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]) if sys.argv[3:] else None)
    sys.exit(not alike)

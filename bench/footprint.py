"""Start-up, idle memory and page loads, beside an Airflow 3 from the virtual environment that is named."""

import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

import httpx
import psutil
from django.conf import settings
from playwright.sync_api import sync_playwright

from bench import airflow
from bench.harness import admin_session, chromium, memory, server_process, serving, verdict
from monitor.models import Run
from tasker_site.database import database
from tests.processes import TASKER

TASKS, IDLE_SECONDS, LOADS = 2000, 20, 3
ANYONE = {"AIRFLOW_USERNAME": "admin", "AIRFLOW_PASSWORD": "any"}  # this Airflow lets everyone in
DAG = f"""
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG

with DAG("big", schedule=None, is_paused_upon_creation=False, max_active_tasks={TASKS}):
    tasks = [EmptyOperator(task_id=f"step_{{n:04}}") for n in range({TASKS})]
    for n, task in enumerate(tasks[1:], 1):
        tasks[(n - 1) // 50] >> task
"""


def page_load(address: str, shown: str, cookies: list[dict]) -> float:
    """In a browser with an empty cache, until a task is on the screen."""
    with sync_playwright() as playwright:
        browser, times = playwright.chromium.launch(executable_path=chromium()), []
        for _ in range(LOADS):
            with browser.new_context() as context:
                context.add_cookies(cookies)
                page, began = context.new_page(), time.perf_counter()
                page.goto(address, wait_until="commit")
                page.locator(shown).first.wait_for(timeout=120_000, state="attached")
                times.append(time.perf_counter() - began)
    return median(times)


def main(venv: Path) -> None:
    session, home = admin_session(), settings.TASKER_HOME / "airflow"
    for idle in 0, IDLE_SECONDS:  # the first start prepares the static files, as Airflow's migrates
        began = time.perf_counter()
        with serving() as server:
            httpx.get(f"{server}/health/ready", trust_env=False, timeout=60).raise_for_status()
            our_start = time.perf_counter() - began
            time.sleep(idle)
            our_size = memory(server_process())
    (home / "dags").mkdir(parents=True)
    with airflow.running(
        venv,
        home,
        triggerer=True,
        CORE__SIMPLE_AUTH_MANAGER_ALL_ADMINS="True",
        DAG_PROCESSOR__REFRESH_INTERVAL="5",
    ) as it:
        time.sleep(IDLE_SECONDS)
        their_size = memory(*psutil.Process().children())
        print(
            f"Start-up: {our_start:.1f} s against {it.start_up:.1f} s,",
            f"{our_start / it.start_up:.2f}",
            verdict(our_start / it.start_up, 0.25),
        )
        print(
            f"Idle: {our_size:.0f} MiB against {their_size:.0f},",
            f"{our_size / their_size:.2f}",
            verdict(our_size / their_size, 0.25),
            flush=True,
        )
        (home / "dags/big.py").write_text(DAG)
        it.run("big")
        subprocess.run(
            [TASKER, "sync", "airflow", it.url],
            env=os.environ | ANYONE,
            check=True,
            stdout=subprocess.DEVNULL,
        )
        run_id, key = Run.objects.values_list("id", "key").get()
        theirs = page_load(f"{it.url}/dags/big/runs/{key}", "text=step_", [])
    with serving() as server:
        cookies = [{"name": settings.SESSION_COOKIE_NAME, "value": session, "url": server}]
        for name, page, shown in (
            ("Monitor", f"/monitor/?run={run_id}", "text=step_"),
            ("Run page, with its timeline drawn", f"/runs/{run_id}/", ".timeline-chart .trace"),
        ):
            ours = page_load(server + page, shown, cookies)
            print(f"{name}: {ours:.1f} s against Airflow's run page's {theirs:.1f} s, {ours / theirs:.2f}")


if __name__ == "__main__":
    with database():
        main(Path(sys.argv[1]))

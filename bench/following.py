"""Follows a real Airflow by REST and by OpenLineage at once, and holds both against its database.

Usage: python -m bench.following AIRFLOW_VENV
"""

import json
import os
import secrets
import shutil
import sys
import threading
import time
from collections import Counter, defaultdict
from pathlib import Path
from statistics import median, quantiles

import httpx
from django.contrib.auth.models import User
from django.db import connection

from analytics.explaining.explanation import explain
from bench import HOME
from bench.airflow import Airflow, running
from bench.harness import serving, sql
from monitor.accounts.models import Token
from monitor.documents.mapped import instance_of, task_name
from monitor.models import Run
from monitor.store.read import load_run
from tasker_site.database import database
from tests.builders import saved_source

DAG = "warehouse_nightly"
CHANNELS = {"default": "REST", "events": "OpenLineage"}
STATES = {"success": "finished", "failed": "error", "skipped": "skipped", "upstream_failed": "waiting"}
TRIES = """
    SELECT task_id, map_index, try_number, state, end_date, operator FROM task_instance_history
    WHERE dag_id = %s AND run_id = %s
    UNION ALL SELECT task_id, map_index, try_number, state, end_date, operator FROM task_instance
    WHERE dag_id = %s AND run_id = %s ORDER BY 3
"""
ENDS = """
    SELECT s.namespace, a.id, extract(epoch FROM clock_timestamp() - a.finished_at)::float8
    FROM monitor_attempt a JOIN monitor_task t ON t.id = a.task_id JOIN monitor_run r ON r.id = t.run_id
    JOIN monitor_scenario s ON s.id = r.scenario_id WHERE a.finished_at IS NOT NULL AND s.name = %s
"""


class Watcher(threading.Thread):
    """Notes how long after its end each try is first seen here, and what each poll cost."""

    def __init__(self) -> None:
        super().__init__(daemon=True)
        self.lags, self.polls, self.stopped = defaultdict(dict), {}, threading.Event()

    def run(self) -> None:
        while not self.stopped.wait(0.05):
            for namespace, attempt, lag in sql(ENDS, DAG):
                self.lags[namespace].setdefault(attempt, lag)
            self.polls |= sql("SELECT current_as_of, requests FROM monitor_source WHERE requests > 0")
        connection.close()


def run_dags(airflow: Airflow, api: httpx.Client) -> None:
    def trigger(dag: str, key: str, **more: object) -> None:
        api.post(
            f"/dags/{dag}/dagRuns", json={"dag_run_id": key, "logical_date": None, **more}
        ).raise_for_status()

    def until_idle() -> None:
        airflow.until("SELECT WHERE NOT EXISTS (SELECT FROM dag_run WHERE state IN ('queued', 'running'))")

    airflow.until("SELECT FROM serialized_dag HAVING count(DISTINCT dag_id) = 3")
    for name, slots in ("warehouse", 3), ("ledger", 2):
        api.post("/pools", json={"name": name, "slots": slots}).raise_for_status()
    for dag in DAG, "hog", "awkward":
        api.patch(f"/dags/{dag}", json={"is_paused": False}).raise_for_status()
    trigger("awkward", "odd")
    until_idle()
    for key, more in (
        ("plain", {"logical_date": "2026-03-14T02:00:00Z"}),
        ("broken", {"conf": {"break_finance": True}}),
    ):
        trigger(DAG, key, **more)
        until_idle()
    trigger(DAG, "cleared")
    until_idle()
    clear = {"dag_run_id": "cleared", "task_ids": ["transform.facts.sales"], "include_downstream": True}
    api.post(
        f"/dags/{DAG}/clearTaskInstances", json=clear | {"dry_run": False, "only_failed": False}
    ).raise_for_status()
    until_idle()


def differences(airflow: Airflow, api: httpx.Client, dag: str, key: str, namespace: str) -> list[str]:
    run = Run.objects.get(scenario__namespace=namespace, scenario__name=dag, key=key)
    tasks = {task["name"]: task for task in load_run(run.id).document["tasks"]}
    states, tries = {}, defaultdict(list)
    for task, index, number, state, _, operator in airflow.rows(TRIES, dag, key, dag, key):
        states[task_name(task, index)] = STATES[state]
        if number and not (namespace == "events" and operator == "EmptyOperator"):
            tries[task_name(task, index)].append((str(number), "error" if state == "failed" else "finished"))
    ((state,),) = airflow.rows("SELECT state FROM dag_run WHERE dag_id = %s AND run_id = %s", dag, key)
    graph = api.get(f"/dags/{dag}/tasks").json()["tasks"]
    both = {
        "state": (STATES[state], run.state),
        "task states": (states, {name: it["state"] for name, it in tasks.items()}),
        "tries": (
            tries,
            {
                name: [(a["id"], a["outcome"]) for a in it["attempts"]]
                for name, it in tasks.items()
                if it["attempts"]
            },
        ),
        "edges": (
            {(it["task_id"], child) for it in graph for child in it["downstream_task_ids"]},
            {
                (instance_of(parent)[0], instance_of(name)[0])
                for name, it in tasks.items()
                for parent in it["after"]
            },
        ),
    }
    return [
        f"{what}: Airflow has {theirs}, we have {ours}"
        for what, (theirs, ours) in both.items()
        if theirs != ours
    ]


def report(airflow: Airflow, api: httpx.Client, watcher: Watcher) -> bool:
    alike = True
    for dag, key in airflow.rows("SELECT dag_id, run_id FROM dag_run ORDER BY id"):
        found = [
            f"{CHANNELS[it]}: {text}" for it in CHANNELS for text in differences(airflow, api, dag, key, it)
        ]
        runs = Run.objects.filter(scenario__name=dag, key=key).order_by("scenario__namespace")
        by_rest, by_events = ([it.step.task for it in explain(load_run(run.id)).path.links] for run in runs)
        path = [it.name for it in by_rest if it.attempts[-1].end - it.attempts[-1].start > 0.001]
        same = "the same path" if path == [it.name for it in by_events] else "ANOTHER PATH by OpenLineage"
        print(
            f"{dag}/{key}: {runs[0].task_count} tasks, {len(found)} differences, {same}", *found, sep="\n  "
        )
        alike &= not found
    for namespace, channel in CHANNELS.items():
        lags = list(watcher.lags[namespace].values())
        spread = f"median {median(lags):.2f} s, p95 {quantiles(lags, n=20)[-1]:.2f} s, most {max(lags):.2f} s"
        print(f"From a try's end until it is stored, by {channel}: {spread}, of {len(lags)}")
    requests = Counter(watcher.polls.values())
    mean = sum(watcher.polls.values()) / len(watcher.polls)
    print(
        f"Requests per poll: mean {mean:.2f} of {len(watcher.polls)} polls; {dict(sorted(requests.items()))}"
    )
    return alike


def main(venv: Path) -> bool:
    home, passwords = (
        Path(HOME.name, "airflow"),
        {"admin": secrets.token_hex(), "reader": secrets.token_hex()},
    )
    shutil.copytree(Path(__file__).with_name("dags"), home / "dags")
    (home / "simple_auth_manager_passwords.json.generated").write_text(json.dumps(passwords))
    os.environ |= {"AIRFLOW_USERNAME": "reader", "AIRFLOW_PASSWORD": passwords["reader"]}
    auth = {"type": "api_key", "apiKey": Token.issue(User.objects.create_superuser("lineage"))}
    with serving() as server:
        transport = {
            "type": "http",
            "url": server,
            "endpoint": "api/v1/lineage?namespace=events",
            "auth": auth,
        }
        options = {"OPENLINEAGE__TRANSPORT": json.dumps(transport)}
        options["CORE__SIMPLE_AUTH_MANAGER_USERS"] = "admin:admin,reader:viewer"
        with running(venv, home, triggerer=True, **options) as airflow, httpx.Client(trust_env=False) as api:
            account = {"username": "admin", "password": passwords["admin"]}
            token = api.post(f"{airflow.url}/auth/token", json=account).json()["access_token"]
            api.base_url, api.timeout = f"{airflow.url}/api/v2", 60
            api.headers["Authorization"] = f"Bearer {token}"
            saved_source(name="bench", url=airflow.url)
            (watcher := Watcher()).start()
            run_dags(airflow, api)
            time.sleep(6)  # for the last poll
            watcher.stopped.set()
            watcher.join()
            return report(airflow, api, watcher)


if __name__ == "__main__":
    with database():
        alike = main(Path(sys.argv[1]))
    sys.exit(not alike)

"""A real Airflow 2 or 3 with the pipeline, and what its database says of its runs."""

import json
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import httpx

from bench import airflow
from bench.schedulers.processes import PIPELINES
from bench.schedulers.truth import Truth
from monitor.documents.mapped import task_name

DAGS = "mail", "marts", "nightly", "audit"
STATES = {"success": "finished", "failed": "error", "upstream_failed": "waiting"}
TASKS = "SELECT task_id, map_index, state, try_number FROM task_instance WHERE dag_id = %s AND run_id = %s"


class Airflow:
    def __init__(self, real: airflow.Airflow, password: str) -> None:
        self.real, self.url = real, real.url
        self.secrets = {"AIRFLOW_USERNAME": "reader", "AIRFLOW_PASSWORD": password}
        self.api = httpx.Client(
            base_url=f"{real.url}/api/v1", auth=("reader", password), trust_env=False, timeout=60
        )
        if self.api.get("/version").is_success:
            user = (
                "-u",
                "reader",
                "-p",
                password,
                "-r",
                "Viewer",
                "-f",
                "A",
                "-l",
                "Reader",
                "-e",
                "a@example.com",
            )
            real.command("users", "create", *user)
        else:
            token = self.api.post(f"{real.url}/auth/token", json={"username": "reader", "password": password})
            self.api.base_url, self.api.auth = f"{real.url}/api/v2", None
            self.api.headers["Authorization"] = f"Bearer {token.json()['access_token']}"

    def work(self) -> None:
        self.real.until("SELECT FROM serialized_dag HAVING count(DISTINCT dag_id) = %s", len(DAGS))
        self.real.command("pools", "set", "dwh", "1", "The warehouse")
        self.real.command("dags", "unpause", "--treat-dag-id-as-regex", "--yes", ".*")
        self._until_ended(4)
        self.real.command("dags", "trigger", "nightly", "--run-id", "broken", "--conf", '{"broken": true}')
        self._until_ended(5)

    def truth(self) -> dict[str, Truth]:
        found = {}
        for dag, key, state in self.real.rows("SELECT dag_id, run_id, state FROM dag_run"):
            rows = self.real.rows(TASKS, dag, key)
            children = {
                it["task_id"]: it["downstream_task_ids"] for it in self._get(f"dags/{dag}/tasks")["tasks"]
            }
            found[f"{dag}/{key}"] = Truth(
                STATES[state],
                {task_name(task, index): (STATES[its], tries) for task, index, its, tries in rows},
                {
                    (task_name(*a[:2]), task_name(*b[:2]))
                    for a in rows
                    for b in rows
                    if b[0] in children[a[0]]
                },
            )
        return found

    def recording(self) -> dict[str, Any]:
        """Of an Airflow 2, by path."""
        paths = ["version", "dags", "pools", "datasets", "dags/~/dagRuns", "dags/~/dagRuns/~/taskInstances"]
        paths += [f"dags/{dag}/{what}" for dag in DAGS for what in ("details", "tasks")]
        found = {path: self._get(path) for path in paths}
        for row in found["dags/~/dagRuns/~/taskInstances"]["task_instances"]:
            run = f"dags/{row['dag_id']}/dagRuns/{row['dag_run_id']}"
            task, found[f"{run}/upstreamDatasetEvents"] = (
                f"{run}/taskInstances/{row['task_id']}",
                self._get(f"{run}/upstreamDatasetEvents"),
            )
            for path in f"{task}/tries", f"{task}/xcomEntries/trigger_run_id":
                if (reply := self.api.get(path)).is_success:
                    found[path] = reply.json()
            for path in (f"{task}/logs/{it + 1}" for it in range(row["try_number"]) if row["map_index"] < 0):
                found[path] = self.api.get(path, params={"full_content": True}).text
        return found

    def _get(self, path: str) -> Any:
        return self.api.get(path).raise_for_status().json()

    def _until_ended(self, runs: int) -> None:
        self.real.until("SELECT FROM dag_run WHERE end_date IS NOT NULL HAVING count(*) >= %s", runs)


@contextmanager
def running(venv: Path, home: Path) -> Iterator[Airflow]:
    (home / "dags").mkdir()
    shutil.copy(PIPELINES / "airflow_dags.py", home / "dags")
    password = secrets.token_hex()
    (home / "simple_auth_manager_passwords.json.generated").write_text(json.dumps({"reader": password}))
    options = {"CORE__SIMPLE_AUTH_MANAGER_USERS": "reader:viewer", "CORE__PARALLELISM": "6"}
    with airflow.running(
        venv, home, API__AUTH_BACKENDS="airflow.api.auth.backend.basic_auth", **options
    ) as real:
        yield Airflow(real, password)

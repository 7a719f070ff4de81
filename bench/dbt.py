"""Real dbt through each way in, beside the artifacts of the same invocation. It takes about 4 minutes.

Usage: python -m bench.dbt DBT_VENV [FOLDER]

The virtual environment needs dbt-core, dbt-postgres and openlineage-dbt. With a folder, it also saves
there what the tests replay.
"""

import gzip
import json
import os
import re
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import httpx
import psutil
from django.conf import settings
from django.contrib.auth.models import User

from bench import HOME
from bench.harness import serving, sql
from monitor.accounts.models import Token
from tasker_site.cluster import PORT, ROLE, Cluster
from tasker_site.database import database
from tests.processes import TASKER, until

CASES = {
    "good": ("build", {}),
    "failed": ("build", {"DIVISOR": "0"}),
    "retried": ("retry", {}),
    "interrupted": ("build", {"FCT_SECONDS": "60"}),
}
WAYS = {
    "exec": lambda namespace: [TASKER, "exec", "--namespace", namespace, "--", "dbt"],
    "structured": lambda _: ["dbt-ol", "--consume-structured-logs"],
    "plain": lambda _: ["dbt-ol"],
}
SLEEPING = (
    "SELECT 1 FROM pg_stat_activity WHERE query LIKE '%%pg_sleep(60)%%' AND now() - query_start > '2 s'"
)


@contextmanager
def console_and_warehouse(venv: Path) -> Iterator[tuple[httpx.Client, dict[str, str]]]:
    """Gives a client of a real server, and the environment in which dbt reports to it."""
    with database(), serving() as server:
        sql("CREATE DATABASE warehouse")
        token = Token.issue(User.objects.create_superuser("dbt"))
        environment = {
            "PATH": f"{venv}/bin:{os.environ['PATH']}",
            "HOME": HOME.name,
            "TASKER_HOME": f"{HOME.name}/worker",
            "WAREHOUSE_HOST": str(Cluster(settings.TASKER_HOME).socket_folder),
            "WAREHOUSE_PORT": str(PORT),
            "WAREHOUSE_USER": ROLE,
            "TASKER_URL": server,
            "TASKER_TOKEN": token,
        }
        headers = {"Authorization": f"Bearer {token}"}
        with httpx.Client(base_url=f"{server}/api/v1/", headers=headers, timeout=120) as api:
            yield api, environment


def invoke(project: Path, way: str, case: str, environment: dict[str, str]) -> list[Any]:
    """Gives the events that it has sent."""
    (command, variables), events = CASES[case], project / "events.jsonl"
    shutil.rmtree(project / "logs", ignore_errors=True)
    events.write_text("")
    http = {"type": "http", "url": environment["TASKER_URL"], "endpoint": f"api/v1/lineage?namespace={way}"}
    transports = {
        "console": http | {"auth": {"type": "api_key", "apiKey": environment["TASKER_TOKEN"]}},
        "file": {"type": "file", "log_file_path": str(events), "append": True},
    }
    (project / "openlineage.yml").write_text(
        json.dumps({"transport": {"type": "composite", "transports": transports}})
    )
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(
        [*WAYS[way](way), command], cwd=project, env=environment | variables, **quiet
    ) as it:
        if case == "interrupted":  # dbt alone: a Ctrl-C would end dbt-ol before it could send anything
            until(lambda: sql(SLEEPING))
            (dbt,) = (child for child in psutil.Process(it.pid).children() if child.name() == "dbt")
            dbt.send_signal(signal.SIGINT)
    return [json.loads(line) for line in events.read_text().splitlines()]


def upload(api: httpx.Client, project: Path, namespace: str) -> None:
    files = [
        ("files", (it, (project / "target" / it).read_bytes()))
        for it in ("run_results.json", "manifest.json")
    ]
    api.post("imports/", files=files, data={"namespace": namespace}).raise_for_status()


def answer(api: httpx.Client, namespace: str) -> dict[str, Any]:
    def runs_once_ended() -> list[Any]:
        found = api.get("runs/", params={"namespace": namespace}).json()["results"]
        return found if all(it["state"] != "running" for it in found) else []

    until(lambda: not sql("SELECT 1 FROM monitor_job WHERE is_pending OR is_open"))
    runs = until(runs_once_ended)
    path = api.get(f"runs/{runs[0]['id']}/explain/").json()["critical_path"] or {"tasks": []}
    advice = api.get(f"runs/{runs[0]['id']}/advice/").json().get("advice") or [{"text": "none"}]
    return {
        "runs": [(it["scenario"], it["state"]) for it in runs],
        # A test takes a tenth of a second here, so which of two ended last is chance.
        "path": [it["name"].split(".")[2] for it in path["tasks"] if it["name"].startswith("model.")],
        "advice": advice[0]["text"].partition(":")[0],
    }


def recording(project: Path, way: str, events: list[Any]) -> dict[str, Any]:
    manifest, results = (
        json.loads((project / "target" / it).read_text()) for it in ("manifest.json", "run_results.json")
    )
    log = (project / "logs/dbt.log").read_text().splitlines() if way == "exec" else []
    return {
        "manifest": manifest | {"macros": {}, "docs": {}},
        "results": results,
        "log": [it for it in map(json.loads, log) if not it["info"]["name"].startswith(("SQL", "Conn"))],
        "events": [
            it for it in events if not it["job"]["name"].endswith(tuple(f".sql.{n}" for n in range(2, 10)))
        ],
    }


def main(venv: Path, folder: Path | None) -> None:
    with console_and_warehouse(venv) as (api, environment):
        for way in WAYS:
            project, recorded = Path(HOME.name, way), {}
            shutil.copytree(Path(__file__).with_name("shop") / "dbt", project)
            for case in CASES:
                events = invoke(project, way, case, environment)
                upload(api, project, f"artifacts of {way}")
                own, theirs = answer(api, way), answer(api, f"artifacts of {way}")
                differences = [
                    f"{key} {own[key]}, against {theirs[key]}" for key in own if own[key] != theirs[key]
                ]
                said = "; ".join(differences) or f"the same: {' → '.join(own['path'])}. {own['advice']}"
                print(f"{way}, {case}: {said}", flush=True)
                recorded[case] = recording(project, way, events)
            if folder:
                text = json.dumps(recorded).replace(str(project), "/opt/shop").replace(HOME.name, "/opt")
                text = re.sub(r"/[\w./-]*/lib/python", "/opt/lib/python", text)
                text = text.replace(environment["WAREHOUSE_HOST"], "warehouse")
                (folder / f"{way}.json.gz").write_bytes(gzip.compress(text.encode(), mtime=0))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]) if sys.argv[2:] else None)

"""Runs four linked DAGs and a dbt project for real, and judges what the console says of the report.

One Airflow feeds two namespaces. One follows it by REST alone, with dbt's artifacts uploaded, and the other
by events alone, with dbt-ol. It takes about 10 minutes.

Usage: python -m bench.estate AIRFLOW_VENV DBT_VENV
"""

import json
import os
import secrets
import shlex
import shutil
import socket
import subprocess
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx
from django.conf import settings
from django.contrib.auth.models import User
from django.db import connection

from analytics.explaining.explanation import explain
from analytics.models import Alert, Delivery
from bench import HOME
from bench.airflow import Airflow, running
from bench.harness import serving, sql, verdict
from monitor.accounts.models import Token
from monitor.lib.wording import plain
from monitor.models import Attempt, Run, UnreadRun
from monitor.store.read import load_run
from tasker_site.cluster import PORT, ROLE, Cluster
from tasker_site.database import database
from tests.builders import saved_source

CHANNELS = {"default": "REST", "events": "OpenLineage"}
SPARE, SLOWER, MOST_SECONDS = 25, 45, 5  # the deadline's margin, a slow cycle's delay, the time to block
USUAL = {"ORDERS_SECONDS": 3, "FCT_SECONDS": 1, "DIVISOR": 1}
HEALTHY, SLOW_INGEST, SLOW_MODEL, FAILURE = (0, 1, 2, 3), 4, 6, 8  # the minutes at which the cycles start
CHANGES = {
    SLOW_INGEST: {"ORDERS_SECONDS": USUAL["ORDERS_SECONDS"] + SLOWER},
    SLOW_MODEL: {"FCT_SECONDS": USUAL["FCT_SECONDS"] + SLOWER},
    FAILURE: {"DIVISOR": 0},
}
CYCLES = *HEALTHY, *CHANGES
END = "SELECT end_date FROM task_instance WHERE task_id = %s AND start_date >= %s AND state = %s ORDER BY 1"


class Watcher(threading.Thread):
    """Notes when each delivery changes its status, by its namespace and its planned start."""

    def __init__(self) -> None:
        super().__init__(daemon=True)
        self.changes, self.stopped = defaultdict(list), threading.Event()

    def run(self) -> None:
        rows = Delivery.objects.values_list("scenario__namespace", "planned_at", "status")
        while not self.stopped.wait(0.1):
            for namespace, planned_at, status in rows.all():
                seen = self.changes[namespace, planned_at]
                if not seen or seen[-1][1] != status:
                    seen.append((now(), status))
        connection.close()

    def first(self, namespace: str, start: datetime, *statuses: str) -> datetime | None:
        return next((at for at, status in self.changes[namespace, start] if status in statuses), None)


@dataclass
class Estate:
    airflow: Airflow
    console: httpx.Client
    home: Path
    variables: dict[str, object]
    first: datetime

    def start_of(self, cycle: int) -> datetime:
        return self.first + timedelta(minutes=cycle)

    def prepare(self, cycle: int) -> None:
        """Each task reads its settings as it starts."""
        time.sleep(max((self.start_of(cycle) - now()).total_seconds() - 1, 0))
        write_settings(self.home, self.variables | CHANGES.get(cycle, {}))

    def end_of(self, task: str, cycle: int, state: str = "success") -> datetime:
        self.airflow.until(END, task, self.start_of(cycle), state)
        return self.airflow.rows(END, task, self.start_of(cycle), state)[0][0]

    def set_deadline(self, seconds: int) -> None:
        milestone = {"name": "Report sent", "tasks": ["send_report"], "deadline": f"+{seconds}s"}
        for namespace in CHANNELS:
            query = {"scenario": f"{namespace}:reporting"}
            reply = self.console.patch("/deadlines/", params=query, json={"milestones": [milestone]})
            assert reply.is_success, reply.text


def now() -> datetime:
    return datetime.now(UTC)


def write_settings(home: Path, variables: dict[str, object]) -> None:
    lines = [f"export {name}={shlex.quote(str(it))}\n" for name, it in variables.items()]
    (home / "settings.new").write_text("".join(lines))
    (home / "settings.new").replace(home / "settings.sh")


@contextmanager
def estate(airflow_venv: Path, dbt_venv: Path, server: str) -> Iterator[Estate]:
    home, files = Path(HOME.name, "estate"), Path(__file__).with_name("shop")
    shutil.copytree(files, home, ignore=shutil.ignore_patterns("shop.py"))
    token = Token.issue(User.objects.create_superuser("estate"))
    passwords = {"reader": os.environ["AIRFLOW_PASSWORD"]}
    (home / "simple_auth_manager_passwords.json.generated").write_text(json.dumps(passwords))
    endpoint = "api/v1/lineage?namespace=events"
    variables = USUAL | {
        "PATH": f"{dbt_venv}/bin:{os.environ['PATH']}",
        "WAREHOUSE_HOST": Cluster(settings.TASKER_HOME).socket_folder,
        "WAREHOUSE_PORT": PORT,
        "WAREHOUSE_USER": ROLE,
        "OPENLINEAGE_URL": server,
        "OPENLINEAGE_ENDPOINT": endpoint,
        "OPENLINEAGE_API_KEY": token,
    }
    write_settings(home, variables)
    sql("CREATE DATABASE warehouse")
    # So that the first cycle is like the others.
    warm_up = ["sh", "-c", ". ../settings.sh; dbt --quiet build"]
    subprocess.run(warm_up, cwd=home / "dbt", env={"HOME": str(home)}, check=True)
    transport = {
        "type": "http",
        "url": server,
        "endpoint": endpoint,
        "auth": {"type": "api_key", "apiKey": token},
    }
    headers = {"Authorization": f"Bearer {token}"}
    with socket.socket() as no_log_server:
        no_log_server.bind(("127.0.0.1", 0))  # it refuses, so the API server reads the logs from their files
        options = {
            "OPENLINEAGE__TRANSPORT": json.dumps(transport),
            "CORE__SIMPLE_AUTH_MANAGER_USERS": "reader:viewer",
            "CORE__HOSTNAME_CALLABLE": "loopback.hostname",
            "CORE__PARALLELISM": "6",
            "LOGGING__WORKER_LOG_SERVER_PORT": str(no_log_server.getsockname()[1]),
            "DAG_PROCESSOR__REFRESH_INTERVAL": "5",
        }
        with (
            running(airflow_venv, home, **options) as airflow,
            httpx.Client(
                base_url=f"{server}/api/v1", headers=headers, trust_env=False, timeout=60
            ) as console,
        ):
            first = (now() + timedelta(seconds=75)).replace(second=0, microsecond=0)
            minutes = ",".join(map(str, sorted((first.minute + it) % 60 for it in CYCLES)))
            plan = {"cron": f"{minutes} * * * *", "start": first.isoformat()}
            (home / "dags/plan.json").write_text(json.dumps(plan))
            shutil.copy(files / "dags/shop.py", home / "dags")
            airflow.until("SELECT FROM serialized_dag HAVING count(DISTINCT dag_id) = 4")
            saved_source(name="estate", url=airflow.url)
            yield Estate(airflow, console, home, variables, first)


def run_cycles(it: Estate, watcher: Watcher) -> None:
    took = (it.end_of("send_report", 0) - it.first).total_seconds()
    it.set_deadline(deadline := round(took) + SPARE)
    print(f"The first cycle took {took:.0f} s, so the report is due after {deadline} s.", flush=True)
    for cycle in CHANGES:
        it.prepare(cycle)
    limit = it.end_of("dbt_build", FAILURE, "failed") + timedelta(seconds=30)
    while now() < limit and not all(
        watcher.first(name, it.start_of(FAILURE), "blocked") for name in CHANNELS
    ):
        time.sleep(0.1)
    time.sleep(MOST_SECONDS)  # for its alerts


def diagnosis(it: Estate, namespace: str, cycle: int) -> str:
    runs = Run.objects.filter(scenario__namespace=namespace, scenario__name="reporting")
    return plain(explain(load_run(runs.get(planned_at=it.start_of(cycle)).id)).diagnosis[0])


def judge(it: Estate, watcher: Watcher, namespace: str) -> Iterator[tuple[bool, str]]:
    alerts = Alert.objects.filter(subject__startswith=f"{namespace}:", raised_at__lt=it.start_of(SLOW_INGEST))
    titles = [alert.title for alert in alerts]
    yield not titles, f"alerts in {len(HEALTHY)} healthy cycles: {len(titles)} {titles or ''}"
    for cycle, what, cause in (SLOW_INGEST, "ingest", "extract_orders"), (SLOW_MODEL, "model", "fct_orders"):
        sentence = diagnosis(it, namespace, cycle)
        yield cause in sentence, f"slow {what}: {sentence}"

    start, ingested = it.start_of(SLOW_INGEST), it.end_of("extract_orders", SLOW_INGEST)
    warned = watcher.first(namespace, start, "at_risk", "late")
    when = f"after {(warned - start).total_seconds():.0f} s" if warned else "never"
    yield (
        bool(warned and warned < ingested),
        f"slow ingest: at risk {when}; extract_orders ended after {(ingested - start).total_seconds():.0f} s",
    )

    start, failed = it.start_of(FAILURE), it.end_of("dbt_build", FAILURE, "failed")
    if (blocked := watcher.first(namespace, start, "blocked")) is None:
        yield False, "failure: the report was never blocked"
        return
    lag = (blocked - failed).total_seconds()
    model = Attempt.objects.filter(task__named_task__name="model.shop.fct_margin", outcome="error").first()
    since_model = (
        f", and {(blocked - model.finished_at).total_seconds():.1f} s after the model" if model else ""
    )
    yield (
        lag <= MOST_SECONDS,
        f"failure: blocked {lag:.1f} s after the task failed {verdict(lag, MOST_SECONDS)}{since_model}",
    )
    sentence = diagnosis(it, namespace, FAILURE)
    yield "fct_margin" in sentence, f"failure: {sentence}"


def report(it: Estate, watcher: Watcher) -> bool:
    is_right = True
    for namespace, channel in CHANNELS.items():
        print(f"\nBy {channel}:")
        for is_met, line in judge(it, watcher, namespace):
            print(f"  {'ok    ' if is_met else 'MISSED'} {line}")
            is_right &= is_met
        for cycle in CYCLES:
            start = it.start_of(cycle)
            steps = [
                f"{status} {(at - start).total_seconds():.0f}"
                for at, status in watcher.changes[namespace, start]
            ]
            print(f"  the delivery of minute {cycle}, by seconds: {', '.join(steps)}")
    print("\nAll alerts, by seconds since the first cycle:")
    for alert in Alert.objects.order_by("raised_at"):
        at = (alert.raised_at - it.first).total_seconds()
        print(f"  {at:4.0f} {alert.subject}: {alert.title}. {alert.cause}")
    for run in UnreadRun.objects.all():
        print(f"Not read: {run}: {run.error}")
    return is_right and not UnreadRun.objects.exists()


def main(airflow_venv: Path, dbt_venv: Path) -> bool:
    os.environ |= {"AIRFLOW_USERNAME": "reader", "AIRFLOW_PASSWORD": secrets.token_hex()}
    with serving() as server, estate(airflow_venv, dbt_venv, server) as it:
        (watcher := Watcher()).start()
        try:
            run_cycles(it, watcher)
        finally:
            watcher.stopped.set()
            watcher.join()
        return report(it, watcher)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    with database():
        is_right = main(*(Path(it).absolute() for it in sys.argv[1:]))
    sys.exit(not is_right)

"""A real Airflow on loopback, from a virtual environment of its own, on the benchmark's PostgreSQL."""

import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from statistics import median, quantiles

import httpx
import psycopg
from django.conf import settings

from bench.harness import sql
from bench.schedulers.processes import free_port, patiently, started
from tasker_site.cluster import PORT, ROLE, Cluster

CHAIN, TRIVIAL = 40, 300
DAGS = """
from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG, chain

with DAG("chain", schedule=None, is_paused_upon_creation=False):
    chain(*(BashOperator(task_id=f"t{{n}}", bash_command="date +%s.%N >> {times}") for n in range({chain})))
with DAG("wide", schedule=None, is_paused_upon_creation=False, max_active_tasks=32):
    for n in range({trivial}):
        BashOperator(task_id=f"t{{n}}", bash_command="/bin/true")
"""


@dataclass
class Airflow:
    venv: Path
    environment: dict[str, str]
    database: str
    url: str
    start_up: float = 0

    def command(self, *arguments: str) -> None:
        subprocess.run(
            [self.venv / "bin/airflow", *arguments], env=self.environment, check=True, capture_output=True
        )

    def rows(self, query: str, *arguments: object) -> list[tuple]:
        with psycopg.connect(self.database) as connection:
            return connection.execute(query, arguments).fetchall()

    def until(self, query: str, *arguments: object) -> None:
        deadline = time.monotonic() + 900
        while not self.rows(query, *arguments):
            assert time.monotonic() < deadline, f"Airflow's logs are in {self.environment['AIRFLOW_HOME']}"
            time.sleep(1)

    def run(self, dag: str) -> list[tuple]:
        """Gives each task's start and end."""
        self.until("SELECT FROM serialized_dag WHERE dag_id = %s", dag)
        self.command("dags", "trigger", dag)
        self.until("SELECT FROM dag_run WHERE dag_id = %s AND state IN ('success', 'failed')", dag)
        assert self.rows("SELECT FROM dag_run WHERE dag_id = %s AND state = 'success'", dag)
        return self.rows("SELECT start_date, end_date FROM task_instance WHERE dag_id = %s ORDER BY 1", dag)


@dataclass(frozen=True)
class Figures:
    gaps: tuple[float, float]  # the median and the p95
    recorded_gaps: tuple[float, float]
    rate: float


@contextmanager
def running(venv: Path, home: Path, triggerer: bool = False, **more: str) -> Iterator[Airflow]:
    """Its DAGs are in `home/dags`."""
    name, cluster = home.name.lower().replace("-", "_"), Cluster(settings.TASKER_HOME)
    sql(f"CREATE DATABASE {name}")
    port, is_version_2 = free_port(), any(venv.glob("lib/*/site-packages/apache_airflow-2.*"))
    options = {
        "DATABASE__SQL_ALCHEMY_CONN": f"postgresql+psycopg2://{ROLE}@/{name}?host={cluster.socket_folder}&port={PORT}",
        "CORE__EXECUTOR": "LocalExecutor",
        "CORE__LOAD_EXAMPLES": "False",
        "CORE__EXECUTION_API_SERVER_URL": f"http://127.0.0.1:{port}/execution/",
        "API__HOST": "127.0.0.1",
        "API__PORT": str(port),
        "API__BASE_URL": f"http://127.0.0.1:{port}",
        **more,
    }
    if is_version_2:
        webserver = {"WEB_SERVER_HOST": "127.0.0.1", "WEB_SERVER_PORT": str(port), "WORKERS": "1"}
        options |= {f"WEBSERVER__{key}": it for key, it in webserver.items()}
    environment = {"PATH": f"{venv}/bin:{os.environ['PATH']}", "HOME": str(home), "AIRFLOW_HOME": str(home)}
    environment |= {"DO_NOT_TRACK": "1", "SCARF_ANALYTICS": "false"} | {
        f"AIRFLOW__{key}": it for key, it in options.items()
    }
    database = psycopg.conninfo.make_conninfo(cluster.conninfo, dbname=name)
    airflow = Airflow(venv, environment, database, options["API__BASE_URL"])
    airflow.command("db", "migrate")
    with ExitStack() as stack:
        began = time.perf_counter()
        parts = [["webserver"]] if is_version_2 else [["api-server"], ["dag-processor"]]
        for part in ["scheduler", *["triggerer"] * triggerer]:
            parts.append([part, "--skip-serve-logs"])
        for part in parts:
            stack.enter_context(started([venv / "bin/airflow", *part], environment))
        version = f"{airflow.url}/api/v{1 if is_version_2 else 2}/version"
        patiently(lambda: httpx.get(version, trust_env=False).is_success, 0.1)
        airflow.start_up = time.perf_counter() - began
        yield airflow


def measure(venv: Path, home: Path, tuned: bool) -> Figures:
    (home / "dags").mkdir(parents=True)
    (home / "dags/bench.py").write_text(DAGS.format(times=home / "times", chain=CHAIN, trivial=TRIVIAL))
    with running(
        venv, home, **({"SCHEDULER__SCHEDULER_IDLE_SLEEP_TIME": "0.01"} if tuned else {})
    ) as airflow:
        recorded = [
            (after[0] - before[1]).total_seconds() for before, after in pairwise(airflow.run("chain"))
        ]
        wide = airflow.run("wide")
    own = [after - before for before, after in pairwise(map(float, (home / "times").read_text().split()))]
    rate = len(wide) / (max(end for _, end in wide) - wide[0][0]).total_seconds()
    return Figures(*((median(gaps), quantiles(gaps, n=20)[-1]) for gaps in (own, recorded)), rate)

"""The pages, the API and the admin on a short history and on a million runs."""

import sys
from statistics import median

from django.contrib.auth.models import User
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext

from bench.graphs import run_document
from bench.harness import as_lines, import_bytes, seconds, sql
from monitor.models import Run, Task
from tasker_site.database import database
from tests.history import repeat

ROUNDS = 9
SEED_RUNS = 1000


def addresses() -> dict[str, str]:
    run = Run.objects.get(task_count=2000)
    task = run.tasks.order_by("-level")[0]
    return {
        "Monitor": "/monitor/",
        "Monitor, one scenario": "/monitor/?scenario=sparse+6",
        "Monitor, a state with no run": "/monitor/?run_state=error",
        "Monitor, a key that no run has": "/monitor/?key_prefix=absent",
        "Monitor, a date": "/monitor/?date=2026-03-15",
        "Monitor, longest first": "/monitor/?run_sort=-duration",
        "panel with a path, 2,000 tasks": f"/monitor/?run={run.id}&task={task.id}&path=1",
        "run page, 2,000 tasks": f"/runs/{run.id}/",
        "API, runs": "/api/v1/runs/",
        "API, a run's tasks": f"/api/v1/runs/{run.id}/tasks/",
        "API, a run's attempts": f"/api/v1/attempts/?run={run.id}",
        "admin, runs": "/admin/monitor/run/",
        "admin, a run by key": "/admin/monitor/run/?q=sparse+6/run-7",
        "admin, tasks": "/admin/monitor/task/",
        "admin, tasks in error": "/admin/monitor/task/?state__exact=error",
        "admin, tasks by name": "/admin/monitor/task/?q=build_table_001999",
        "admin, attempts": "/admin/monitor/attempt/",
    }


def measure(client: Client, address: str) -> tuple[float, int]:
    with CaptureQueriesContext(connection) as queries:
        assert client.get(address).status_code == 200
    count = len(queries)
    return median(seconds(lambda: client.get(address)) for _ in range(ROUNDS)), count


def main(runs: int) -> None:
    history = [run_document(6, number=number) for number in range(SEED_RUNS)]
    import_bytes("runs.jsonl", as_lines([*history, run_document(2000, number=SEED_RUNS)]))
    client, pages = Client(SERVER_NAME="localhost"), addresses()
    client.force_login(User.objects.create_superuser("bench"))
    sql("VACUUM ANALYZE")
    short = {name: measure(client, address) for name, address in pages.items()}
    repeat(Run.objects.filter(task_count=6), runs // SEED_RUNS - 1, days_apart=5)
    sql("VACUUM ANALYZE")
    sql("CHECKPOINT")
    print(f"{SEED_RUNS:,} runs against {Run.objects.count():,}, with {Task.objects.count():,} tasks")
    for name, address in pages.items():
        (before, few), (after, many) = short[name], measure(client, address)
        times = f"{before * 1000:5.0f} ms {after * 1000:5.0f} ms {after / before:5.1f}×"
        print(f"{name:32}{times}  {few} and {many} queries")


if __name__ == "__main__":
    with database():
        main(int(sys.argv[1]) if sys.argv[1:] else 1_000_000)

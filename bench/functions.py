"""The SQL functions, on 10,000 and on 1,000,000 runs of history."""

import sys
import time
from statistics import median

import psycopg
from django.db import connection

from bench.graphs import run_document
from bench.harness import as_lines, empty_tables, import_bytes, sql, verdict
from monitor.models import Run
from tasker_site.database import database
from tests.history import repeat, store_last_day, store_old_runs

DAY, ACTIVE, SEED = 3000, 1000, 1000
SMALL = 10_000
SECONDS_FOR_EACH = 1.5


def build_history(runs: int) -> None:
    empty_tables()
    store_old_runs(SEED)
    repeat(Run.objects.all(), (runs - DAY) // SEED - 1, days_apart=1 / 3)
    store_last_day(DAY, ACTIVE)
    sql("VACUUM ANALYZE")
    sql("CHECKPOINT")


def connect(name: str) -> psycopg.Connection:
    db = psycopg.connect(**connection.get_connection_params() | {"dbname": name}, autocommit=True)
    # Left to itself, the planner makes the plain query slower, which would flatter the functions.
    db.execute("SET jit = off; SET max_parallel_workers_per_gather = 0; SET enable_seqscan = off")
    return db


def medians(*queries: tuple[psycopg.Connection, str]) -> list[float]:
    """Milliseconds until all rows have arrived, undecoded. The queries take turns, to share any noise."""
    times: list[list[float]] = [[] for _ in queries]
    deadline = time.perf_counter() + SECONDS_FOR_EACH
    while time.perf_counter() < deadline or len(times[0]) < 12:
        for (db, query), its_times in zip(queries, times, strict=True):
            began = time.perf_counter()
            result = db.pgconn.exec_(query.encode())
            its_times.append(1000 * (time.perf_counter() - began))
            assert result.ntuples, (query, result.error_message)
    return [median(its_times[1:]) for its_times in times]


def array(db: psycopg.Connection, query: str) -> str:
    return f"'{{{','.join(str(row[0]) for row in db.execute(query))}}}'::bigint[]"


def cases(db: psycopg.Connection) -> dict[str, tuple[str, str, float | None]]:
    """Each function's call, the plain query that it is held against, and the ratio allowed."""
    active = array(db, "SELECT id FROM tasker_active_runs")
    day = array(db, "SELECT id FROM monitor_run WHERE listed_at > now() - interval '24 hours'")
    ((one,),) = db.execute("SELECT max(id) - 500 FROM tasker_active_runs")
    of_one = f"SELECT * FROM monitor_task WHERE run_id = {one}"
    of_active, of_day = (f"SELECT * FROM monitor_task WHERE run_id = ANY({ids})" for ids in (active, day))
    return {
        "1 readiness, one run": (f"get_step_readiness_status({one})", of_one, 2.5),
        "2 readiness, 1,000 runs": (f"get_step_readiness_status_batch({active})", of_active, 3),
        "3 context, one run": (f"get_task_execution_context({one})", of_one, 2.5),
        "4 context, 1,000 runs": (f"get_task_execution_contexts_batch({active})", of_active, 1.5),
        "5 levels, one run": (f"calculate_dependency_levels({one})", of_one, None),
        "6 system metrics": ("get_analytics_metrics_v01(now() - interval '24 hours')", of_day, 3),
        "7 slowest runs": ("get_slowest_tasks_v01()", of_day, 3),
        "8 slowest tasks": ("get_slowest_steps_v01()", of_day, 3),
        "9 trends": ("function_based_analytics_metrics()", of_day, 3),
        "10 scenario bottlenecks": ("function_based_slowest_tasks()", of_day, 3),
        "11 task bottlenecks": ("function_based_slowest_steps()", of_day, 3),
    }


def compare_histories(small: psycopg.Connection, large: psycopg.Connection) -> None:
    small_cases = cases(small)
    for name, (call, plain, most) in cases(large).items():
        short, long, baseline = medians(
            (small, f"SELECT * FROM {small_cases[name][0]}"), (large, f"SELECT * FROM {call}"), (large, plain)
        )
        print(
            f"{name:25}{short:6.2f} ms, {long:6.2f} ms: {long / short:.2f}× {verdict(long / short, 1.5)};"
            f" SELECT * {baseline:5.2f} ms: {long / baseline:.2f}×"
            f" {verdict(long / baseline, most) if most else ''}"
        )


def compare_batches(db: psycopg.Connection) -> None:
    repeat(Run.objects.filter(state="running"), 49, days_apart=0)
    sql("VACUUM ANALYZE")
    for size in (50, 500, 5000, 50_000):
        ids = array(db, f"SELECT id FROM tasker_active_runs ORDER BY id LIMIT {size}")
        functions = "get_step_readiness_status_batch", "get_task_execution_contexts_batch"
        ready, context = medians(*((db, f"SELECT * FROM {function}({ids})") for function in functions))
        print(
            f"{size:>6,} active runs: readiness {ready:6.1f} ms ({1000 * ready / size:.0f} µs a run),"
            f" context {context:6.1f} ms ({1000 * context / size:.0f} µs a run)"
        )


def compare_levels(db: psycopg.Connection) -> None:
    for shape in ("chain", "full layers"):
        runs = import_bytes(
            "runs.jsonl", as_lines([run_document(size, shape) for size in (1000, 10_000)])
        ).runs
        few, many = medians(*((db, f"SELECT * FROM calculate_dependency_levels({run.id})") for run in runs))
        print(f"levels, {shape}: 1,000 tasks {few:.2f} ms, 10,000 tasks {many:.2f} ms: {many / few:.1f}×")


def main(runs: int) -> None:
    build_history(SMALL)
    connection.close()
    connection.close_pool()
    with connect("template1") as db:
        db.execute("CREATE DATABASE small TEMPLATE postgres")
    build_history(runs)
    print(f"{SMALL:,} runs against {Run.objects.count():,}")
    with connect("small") as small, connect("postgres") as large:
        compare_histories(small, large)
        compare_batches(large)
        compare_levels(large)


if __name__ == "__main__":
    with database():
        main(int(sys.argv[1]) if sys.argv[1:] else 1_000_000)

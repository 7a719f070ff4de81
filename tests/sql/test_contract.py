"""What holds for all eleven functions."""

import re

import pytest
from django.core.management import call_command
from django.db import transaction

from monitor.lib.postgres import as_tuple, fetch
from monitor.models import Run
from tests.builders import ROOT, execute, rows, rows_read_so_far
from tests.history import repeat, store_last_day, store_old_runs

pytestmark = pytest.mark.django_db

READINESS = (
    "workflow_step_id bigint, task_id bigint, named_step_id integer, name text, current_state text,"
    " dependencies_satisfied boolean, retry_eligible boolean, ready_for_execution boolean,"
    " last_failure_at timestamptz, next_retry_at timestamptz, total_parents integer,"
    " completed_parents integer,"
    " attempts integer, retry_limit integer, backoff_request_seconds integer, last_attempted_at timestamptz"
)
CONTEXT = (
    "task_id bigint, named_task_id integer, status text, total_steps bigint, pending_steps bigint,"
    " in_progress_steps bigint, completed_steps bigint, failed_steps bigint, ready_steps bigint,"
    " execution_status text, recommended_action text, completion_percentage numeric, health_status text"
)
SINGLE = "since_timestamp limit_count namespace_filter task_name_filter version_filter"
SIGNATURES = {
    "get_step_readiness_status": ("input_task_id step_ids", READINESS),
    "get_step_readiness_status_batch": ("input_task_ids", READINESS),
    "get_task_execution_context": ("input_task_id", CONTEXT),
    "get_task_execution_contexts_batch": ("input_task_ids", CONTEXT),
    "calculate_dependency_levels": ("input_task_id", "workflow_step_id bigint, dependency_level integer"),
    "get_analytics_metrics_v01": (
        "since_timestamp",
        "active_tasks_count integer, total_namespaces_count integer, unique_task_types_count integer,"
        " system_health_score numeric, task_throughput integer, completion_count integer,"
        " error_count integer,"
        " completion_rate numeric, error_rate numeric, avg_task_duration numeric, avg_step_duration numeric,"
        " step_throughput integer, analysis_period_start text, calculated_at text",
    ),
    "get_slowest_tasks_v01": (
        SINGLE,
        "task_id, task_name, namespace_name, version, duration_seconds, step_count, completed_steps,"
        " error_steps, created_at, completed_at, initiator, source_system",
    ),
    "get_slowest_steps_v01": (
        SINGLE,
        "workflow_step_id, task_id, step_name, task_name, namespace_name, version, duration_seconds,"
        " attempts, created_at, completed_at, retryable, step_status",
    ),
    "function_based_analytics_metrics": (
        "start_date hours",
        "system_health_score numeric, performance_trends json, task_statistics json, processing_times json,"
        " resource_utilization json, cache_metadata json",
    ),
    "function_based_slowest_tasks": (
        "namespace_filter task_name_filter version_filter hours limit_count",
        "task_name, namespace_name, version, avg_duration_ms, execution_count, failure_rate, retry_rate,"
        " p95_duration_ms, bottleneck_score",
    ),
    "function_based_slowest_steps": (
        "task_name_filter namespace_filter version_filter hours limit_count",
        "step_name, task_name, namespace_name, avg_duration_ms, execution_count, retry_rate, timeout_rate,"
        " p95_duration_ms, dependency_impact, optimization_score",
    ),
}
MANUAL = (ROOT / "docs/reference/sql.md").read_text()


@pytest.fixture
def calls():
    store_old_runs(20)
    store_last_day(30, active=10)
    active = list(Run.objects.filter(state="running").values_list("id", flat=True))
    arguments = {"input_task_id": active[5], "input_task_ids": f"ARRAY{active}"}
    return [f"{name}({arguments.get(names.split()[0], '')})" for name, (names, _) in SIGNATURES.items()]


def results(calls, schema=""):
    found = [fetch(as_tuple, f"SELECT * FROM {schema}{call}") for call in calls]
    found[8][0][4].pop("database_connections")  # other tests' servers come and go
    return found


@pytest.mark.parametrize("name", SIGNATURES)
def test_the_signature_is_the_public_one_and_the_function_is_stable(name):
    (found,) = rows(
        "SELECT provolatile, proargnames[1:pronargs] AS arguments, pg_get_function_result(oid) AS result"
        " FROM pg_proc WHERE proname = %s",
        name,
    )
    arguments, columns = SIGNATURES[name]
    result = (
        found["result"].replace("timestamp with time zone", "timestamptz")[len("TABLE(") : -1].split(", ")
    )
    assert (found["provolatile"], found["arguments"]) == ("s", arguments.split())
    assert all(f"{it} ".startswith(f"{want} ") for it, want in zip(result, columns.split(", "), strict=True))
    assert all(f"`{column.split()[0]}`" in MANUAL for column in result)


def test_they_work_for_the_manuals_read_only_role_in_any_zone_and_search_path(calls):
    before = results(calls)
    assert all(before)
    execute(re.search(r"```sql\n(CREATE ROLE.*?)```", MANUAL, re.DOTALL)[1])
    with transaction.atomic():
        execute("SET LOCAL ROLE reporting; SET LOCAL transaction_read_only = on; SET LOCAL search_path = ''")
        execute("SET LOCAL TIME ZONE 'Pacific/Chatham'")
        assert results(calls, "public.") == before
        assert not rows("SELECT has_table_privilege('public.auth_user', 'SELECT') AS may")[0]["may"]
        transaction.set_rollback(True)


def test_the_manuals_queries_run(calls):
    queries = re.findall(r"```sql\n((?:--.*?\n)?SELECT.*?)```", MANUAL, re.DOTALL)
    assert len(queries) >= 5
    for query in queries:
        assert rows(query), query


@pytest.mark.parametrize(
    "call",
    [
        *(f"{name}({argument})" for name in list(SIGNATURES)[0:5:2] for argument in ("-1", "NULL")),
        *(
            f"{name}({argument})"
            for name in list(SIGNATURES)[1:4:2]
            for argument in ("'{}'", "'{-1,NULL}'", "NULL")
        ),
        *(
            f"{name}({argument})"
            for name in SIGNATURES
            if "slowest" in name
            for argument in (
                "namespace_filter => 'x'",
                "task_name_filter => '%'",
                "version_filter => ''",
                "limit_count => -1",
            )
        ),
        "function_based_slowest_tasks(hours => 0)",
        "function_based_slowest_steps(hours => -5)",
    ],
)
def test_what_matches_nothing_gives_no_rows_and_no_error(calls, call):
    assert rows(f"SELECT * FROM {call}") == []


@pytest.mark.parametrize("hours", ["NULL", "2147483647"])
def test_a_window_without_a_bound_is_all_history(calls, hours):
    assert rows("SELECT task_throughput FROM get_analytics_metrics_v01(NULL)") == [{"task_throughput": 50}]
    assert len(rows("SELECT * FROM get_slowest_tasks_v01(NULL, NULL)")) == 50
    assert rows(
        f"SELECT sum(execution_count) FROM function_based_slowest_tasks(NULL, NULL, NULL, {hours}, NULL)"
    ) == [{"sum": 40}]
    assert (
        rows(f"SELECT * FROM function_based_analytics_metrics(NULL, {hours})")[0]["task_statistics"]["total"]
        == 50
    )


def rows_read(call):
    rows(f"SELECT * FROM {call}")  # planning looks into the indexes too
    before = rows_read_so_far()
    rows(f"SELECT * FROM {call}")
    return rows_read_so_far() - before


def test_a_long_history_adds_nothing_to_what_they_read(calls):
    calls += [f"{name}(task_name_filter => 'scenario 1')" for name in SIGNATURES if "slowest" in name]
    calls += [
        "tasker_trends(NULL, 'scenario 1', NULL, now() - interval '1 day', now())",
        "tasker_try_counts(NULL, NULL, NULL, 24)",
    ]
    old = Run.objects.filter(key__regex=r"^old \d+$")
    execute("ANALYZE")
    short = {call: rows_read(call) for call in calls}
    repeat(old, 250, days_apart=1)
    for statistics in ("outdated", "fresh"):
        long = {call: rows_read(call) for call in calls}
        # A scan of the history would read 5,000 runs or 30,000 tasks.
        assert {call: read for call, read in long.items() if read > 1.5 * short[call] + 100} == {}, statistics
        execute("ANALYZE")


def definitions():
    return rows(
        "SELECT proname AS name, prosrc AS text FROM pg_proc WHERE pronamespace = 'public'::regnamespace"
        " UNION ALL SELECT viewname, definition FROM pg_views WHERE schemaname = 'public' ORDER BY 1"
    )


def test_the_migrations_install_every_file_and_go_back_and_forth_over_stored_runs(calls):
    installed, before = definitions(), results(calls)
    latest = {it.stem.rpartition("_v")[0]: it.read_text() for it in sorted((ROOT / "sql").iterdir())}
    assert {it["name"].removesuffix("_v01") for it in installed} == latest.keys()
    assert next(it["text"] for it in installed if it["name"] == "tasker_trends") in latest["tasker_trends"]
    execute("SET CONSTRAINTS ALL IMMEDIATE")
    call_command("migrate", "monitor", "0001", verbosity=0)
    assert definitions() == []
    call_command("migrate", verbosity=0)
    assert (definitions(), results(calls)) == (installed, before)
    call_command("migrate", "monitor", "zero", verbosity=0)
    call_command("migrate", verbosity=0)
    assert definitions() == installed

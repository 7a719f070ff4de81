from monitor.lib import counters
from tests.builders import at, save, saved_source, since_start, task
from tests.forecasting import refresh_outlooks
from tests.metrics import scrape

NAME = 'odd "name" \\ {x}'


def test_metrics_describe_runs_limits_milestones_functions_and_sources(viewer):
    start = since_start(minutes=5)
    milestone = {"name": "M", "tasks": ["c"], "deadline": "+1m"}
    tasks = task("a", (start,)), task("b"), task("c", after="a")
    save(*tasks, scenario=NAME, limit=3, started_at=at(start), milestones=[milestone])
    save(task("a", (start, start + 1, "error"), retry_limit=1), state="running")
    save(task("a", (start, start + 1)), key="2")
    saved_source(name="events", system="openlineage", delay=1.5)
    while refresh_outlooks():
        pass
    counters.take()
    scrape(viewer)
    found = scrape(viewer)
    expected = {
        ("runs", "running"): 2,
        ("runs", "finished"): 1,
        ("tasks", "running"): 1,
        ("tasks", "waiting"): 2,
        ("ready_tasks",): 1,
        ("blocked_runs",): 1,
        ("limit", "limit", "", "default", NAME, "run"): 3,
        ("limit_used", "limit", "", "default", NAME, "run"): 1,
        ("milestone_miss_probability", "M", "default", NAME): 1,
        ("source_lag_seconds", "openlineage", "events"): 1.5,
        ("cache_requests_total", "hit"): 1,
        ("cache_requests_total", "miss"): 1,
        ("function_seconds_count", "get_task_execution_contexts_batch"): 2,
        ("dispatcher_up",): 0,
    }
    assert {key: found.get(key) for key in expected} == expected

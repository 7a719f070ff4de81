from datetime import timedelta

import pytest

from analytics.functions.bottlenecks import scenario_bottlenecks, task_bottlenecks
from analytics.functions.metrics import performance, system_metrics
from analytics.functions.scope import Scope
from analytics.functions.slowest import slowest_runs, slowest_tasks
from tests.builders import HOUR, START, at, database_now, save, task

pytestmark = pytest.mark.django_db


@pytest.fixture
def now(db):
    return int(database_now())


def test_an_empty_window_is_healthy_and_has_no_averages():
    metrics, figures = system_metrics(), performance()
    assert (
        metrics.system_health_score,
        metrics.completion_rate,
        metrics.error_rate,
        metrics.avg_run_duration,
    ) == (1, 0, 0, None)
    assert (
        figures.system_health_score,
        figures.processing_times.runs.p95_ms,
        figures.run_statistics.blocked_rate,
    ) == (100, None, 0)
    assert system_metrics(START).analysis_period_start == "2026-03-14T01:00:00.000000Z"


def test_a_run_counts_as_active_whenever_it_started_until_it_goes_stale(now):
    save(task("a", (now - 50 * HOUR,)), key="heard")
    save(task("a", (now - 50 * HOUR,)), key="silent", heard_at=at(now - 49 * HOUR))
    assert (
        system_metrics().running_count,
        system_metrics().run_throughput,
        performance().run_statistics.active,
    ) == (1, 0, 1)
    assert [round(run.duration_seconds / HOUR) for run in slowest_runs(Scope(hours=60))] == [50, 1]


def test_a_failed_run_is_measured_to_its_end(now):
    save(task("a", (now - 600, now - 500, "error"), retry_limit=1), task("b", after="a"), initiator="cron")
    (run,) = slowest_runs(Scope())
    assert (run.duration_seconds, run.task_count, run.error_tasks, run.initiator) == (100, 2, 1, "cron")


def test_the_slowest_tasks_are_the_completed_ones_that_started_in_the_window(now):
    save(
        task("too early", (now - 30 * HOUR, now - 2 * HOUR)),
        task("retried", (now - 900, now - 500, "error"), (now - 400, now - 300)),
        task("failed", (now - 900, now - 100, "error")),
        task("running", (now - 900,)),
        task("skipped", state="skipped"),
    )
    assert [(it.name, it.duration_seconds, it.attempts, it.status) for it in slowest_tasks(Scope())] == [
        ("retried", 100, 2, "complete")
    ]


def test_trends_are_counted_back_from_the_end_of_a_window_in_the_past():
    for key, hours in enumerate([-1, 0, 3, 5.5, 6]):
        save(task("a", (hours * HOUR, hours * HOUR + 10)), key=str(key))
    figures = performance(START, hours=6)
    assert [trend.throughput for trend in figures.performance_trends.values()] == [1, 2, 4]
    assert (figures.run_statistics.total, figures.processing_times.runs.max_ms) == (3, 10_000)


def test_what_is_blocked_and_what_is_in_use_now(now):
    limits = {"limit": 4, "connections": {"dwh": {"limit": 2, "load": 10}}}
    running = task("a", (now - 9,), connection="dwh", weight=3), task("b", (now - 9,))
    save(*running, **limits)
    save(*running, task("c", (now - 9, now - 8, "error"), retry_limit=1), key="2", **limits)
    figures = performance()
    assert (figures.run_statistics.active, figures.run_statistics.blocked_rate) == (2, 50)
    assert [(it.name, it.lever, it.used, it.capacity) for it in figures.resource_utilization.limits] == [
        ("dwh", "limit", 2, 4),
        ("dwh", "load", 6, 20),
        (None, "limit", 4, 8),
    ]
    connections = figures.resource_utilization.database_connections
    assert 1 <= connections.used <= connections.maximum
    assert figures.cache_metadata.calculated_at - (START + timedelta(seconds=now)) < timedelta(seconds=1)


def test_unknown_dependencies_give_no_score_and_a_run_of_the_future_is_no_bottleneck(now):
    save(task("big", (now - 900, now - 1)), dependencies_known=False)
    save(task("later", (now + 900, now + 9000)), key="2")
    assert [
        (it.name, it.dependency_impact, it.optimization_score) for it in task_bottlenecks(Scope()).value
    ] == [("big", None, None)]


def test_a_long_task_that_never_delays_anything_scores_nothing(now):
    start = now - HOUR
    save(
        task("long", (start, start + 90)),
        task("a", (start, start + 60)),
        task("b", (start + 60, start + 100), after="a"),
        namespace="n",
    )
    scope = Scope(namespace="n", name="nightly")
    assert [
        (it.name, it.dependency_impact, round(it.optimization_score)) for it in task_bottlenecks(scope).value
    ] == [
        ("long", 0, 0),
        ("a", 100, 100),
        ("b", 100, 67),
    ]
    assert [it.bottleneck_score for it in scenario_bottlenecks(scope).value] == [100]

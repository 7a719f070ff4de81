"""The functions beside a plain model of their rules, on random runs."""

from datetime import timedelta
from statistics import mean, quantiles

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from analytics.explaining.explanation import explain
from monitor.documents.states import RUN_STATES, TASK_STATES
from monitor.models import Run
from monitor.store.removal import remove_runs
from tests.builders import HOUR, START, database_now, rows, save, task

pytestmark = pytest.mark.django_db

STATUS = {"waiting": "pending", "held": "pending", "running": "in_progress", "resolved": "resolved_manually"}
STATUS |= dict.fromkeys(("finished", "warning", "skipped"), "complete") | {
    "error": "error",
    "cancelled": "cancelled",
}
DONE = ("complete", "resolved_manually")


@st.composite
def standing_tasks(draw):
    """Name, parents, state, attempts as (seconds since its end, outcome), and settings."""
    tasks = []
    for number in range(draw(st.integers(0, 6))):
        ages = sorted(draw(st.sets(st.sampled_from([0, 1, 3, 7, 15, 29, 31, 500]), max_size=6)), reverse=True)
        attempts = [
            (age, draw(st.sampled_from(["error", "error", "timeout", "lost", "finished", "cancelled"])))
            for age in ages
        ]
        levers = {
            "retry_limit": st.integers(0, 8),
            "retryable": st.booleans(),
            "backoff_seconds": st.sampled_from([0, 2, 600]),
        }
        parents = draw(st.sets(st.sampled_from([it[0] for it in tasks]), max_size=3)) if tasks else set()
        state = draw(st.sampled_from([*TASK_STATES, "error", "error", "waiting"]))
        tasks.append(
            (f"t{number}", parents, state, attempts, draw(st.fixed_dictionaries({}, optional=levers)))
        )
    return tasks


def model_readiness(tasks, run_state, now):
    status = {name: STATUS[state] for name, _, state, _, _ in tasks}
    for name, parents, state, attempts, levers in tasks:
        failures = [
            now - timedelta(seconds=age)
            for age, outcome in attempts
            if outcome in ("error", "timeout", "lost")
        ]
        last = now - timedelta(seconds=attempts[-1][0]) if attempts else None
        try_left = len(attempts) < levers.get("retry_limit", 3) and (
            levers.get("retryable", True) or not attempts
        )
        backoff_end = now
        if failures[-1:] == [last] and status[name] in ("pending", "error"):
            backoff_end = last + timedelta(seconds=levers.get("backoff_seconds", min(2 ** len(attempts), 30)))
        completed = sum(status[parent] in DONE for parent in parents)
        eligible = try_left and backoff_end <= now
        yield {
            "name": name,
            "current_state": status[name],
            "dependencies_satisfied": completed == len(parents),
            "retry_eligible": eligible,
            "ready_for_execution": state in ("waiting", "error")
            and completed == len(parents)
            and eligible
            and run_state != "cancelled",
            "last_failure_at": failures[-1] if failures else None,
            "next_retry_at": backoff_end if try_left and backoff_end > now else None,
            "total_parents": len(parents),
            "completed_parents": completed,
            "attempts": len(attempts),
            "retry_limit": levers.get("retry_limit", 3),
            "backoff_request_seconds": levers.get("backoff_seconds"),
            "last_attempted_at": last,
            "stuck": state == "cancelled" or (state == "error" and not try_left),
        }


def model_context(tasks):
    states = [it["current_state"] for it in tasks]
    ready, stuck = sum(it["ready_for_execution"] for it in tasks), any(it["stuck"] for it in tasks)
    completed = sum(state in DONE for state in states)
    table = [
        (ready, "has_ready_steps", "execute_ready_steps"),
        ("in_progress" in states, "processing", "wait_for_completion"),
        (stuck, "blocked_by_failures", "handle_failures"),
        (tasks and completed == len(tasks), "all_complete", "finalize_task"),
        (True, "waiting_for_dependencies", "wait_for_dependencies"),
    ]
    _, status, action = next(row for row in table if row[0])
    return {
        "total_steps": len(tasks),
        "pending_steps": states.count("pending"),
        "in_progress_steps": states.count("in_progress"),
        "completed_steps": completed,
        "failed_steps": states.count("error"),
        "ready_steps": ready,
        "execution_status": status,
        "recommended_action": action,
        "completion_percentage": round(100 * completed / len(tasks), 2) if tasks else 0,
        "health_status": "blocked"
        if stuck and not ready
        else "recovering"
        if "error" in states
        else "healthy",
    }


def call(function, *arguments):
    found = rows(f"SELECT * FROM {function}({', '.join(['%s'] * len(arguments))})", *arguments)
    return [
        {name: float(it) if type(it).__name__ == "Decimal" else it for name, it in row.items()}
        for row in found
    ]


@settings(max_examples=200)
@given(standing_tasks(), st.sampled_from(["running", "running", "cancelled"]), st.booleans())
def test_readiness_context_and_levels(tasks, run_state, in_two_parts):
    remove_runs(Run.objects.all())
    now = database_now()
    if in_two_parts:
        save(*(task(name, after=" ".join(parents)) for name, parents, *_ in tasks))
    documents = [
        task(
            name,
            *((now - age - 0.5, now - age, outcome) for age, outcome in attempts),
            after=" ".join(parents),
            state=state,
            **levers,
        )
        for name, parents, state, attempts, levers in tasks
    ]
    run = save(*documents, state=run_state)
    expected = list(model_readiness(tasks, run_state, START + timedelta(seconds=now)))

    found = call("get_step_readiness_status", run.row.id)
    assert [row | {"stuck": row["name"] in run.stuck} for row in found] == [
        row | it for row, it in zip(found, expected, strict=True)
    ]
    assert call("get_step_readiness_status_batch", [run.row.id]) == found
    (context,) = call("get_task_execution_context", run.row.id)
    assert context == context | model_context(expected)
    assert call("get_task_execution_contexts_batch", [run.row.id]) == [context]

    levels = {}
    for name, parents, *_ in tasks:
        levels[name] = max((levels[parent] + 1 for parent in parents), default=0)
    in_order = sorted((level, run.task_ids[name]) for name, level in levels.items())
    assert [
        (it["dependency_level"], it["workflow_step_id"])
        for it in call("calculate_dependency_levels", run.row.id)
    ] == in_order


TRIES = st.lists(
    st.tuples(st.integers(1, 300), st.sampled_from(["finished", "finished", "error", "timeout"])), max_size=3
)
HISTORIES = st.lists(
    st.fixed_dictionaries(
        {
            "namespace": st.sampled_from("nm"),
            "scenario": st.sampled_from("st"),
            "version": st.sampled_from(["1", "2"]),
            "state": st.sampled_from([*RUN_STATES[1:], "finished"]),
            "hours_ago": st.sampled_from([0.7, 2, 10, 23, 26]),
            "tries": st.tuples(TRIES.filter(bool), TRIES, TRIES),
        }
    ),
    max_size=8,
)


def stored_history(history):
    """Each run has a, then b, and c beside them."""
    remove_runs(Run.objects.all())
    now, runs = database_now(), []
    for key, run in enumerate(history):
        start = clock = now - run["hours_ago"] * HOUR
        tasks = []
        for name, tries in zip("abc", run["tries"], strict=True):
            clock, attempts = start if name == "c" else clock, []
            for length, outcome in tries:
                attempts.append((clock + 1, clock := clock + 1 + length, outcome))
            tasks.append(task(name, *attempts, after="a" if name == "b" else ""))
        fields = {name: run[name] for name in ("namespace", "scenario", "version", "state")}
        stored = save(*tasks, key=str(key), **fields)
        path = explain(stored).path.links if run["state"] != "running" else []
        critical = {link.step.task.name: link.step.retry + link.step.work for link in path}
        seconds = run["hours_ago"] * HOUR - 1 if run["state"] == "running" else stored.row.duration
        runs.append(
            {
                **run,
                "id": stored.row.id,
                "seconds": seconds,
                "critical": critical,
                "tries": dict(zip("abc", run["tries"], strict=True)),
            }
        )
    return runs


def rate(flags):
    flags = list(flags)
    return 100 * sum(flags) / len(flags) if flags else 0


def p95(values):
    return quantiles(values, n=20, method="inclusive")[-1] if len(values) > 1 else values[0]


def average(values):
    return mean(values) if values else None


def approx(expected):
    return pytest.approx(expected, abs=0.002)


def grouped(items, key):
    return {value: [it for it in items if key(it) == value] for value in set(map(key, items))}


@settings(max_examples=60)
@given(HISTORIES, st.sampled_from([None, "n"]), st.sampled_from([None, "s"]), st.sampled_from([None, "1"]))
def test_the_figures_over_a_day(history, namespace, name, version):
    runs = stored_history(history)
    day = [run for run in runs if run["hours_ago"] < 24]
    since = START + timedelta(seconds=database_now() - 24 * HOUR)
    check_metrics(runs, day, since)
    check_trends(day)
    wanted = {"namespace": namespace, "scenario": name, "version": version}
    chosen = [run for run in day if all(value in (None, run[key]) for key, value in wanted.items())]
    check_slowest(chosen, since, (namespace, name, version))
    check_bottlenecks([run for run in chosen if run["state"] != "running"], namespace, name, version)


def completed_lengths(runs):
    return [
        tries[-1][0]
        for run in runs
        for tries in run["tries"].values()
        if tries and tries[-1][1] == "finished"
    ]


def check_metrics(runs, day, since):
    (found,) = call("get_analytics_metrics_v01", since)
    states = [run["state"] for run in day]
    successes = [
        length
        for run in day
        for tries in run["tries"].values()
        for length, outcome in tries
        if outcome == "finished"
    ]
    expected = {
        "active_tasks_count": sum(run["state"] == "running" for run in runs),
        "total_namespaces_count": len({run["namespace"] for run in runs}),
        "unique_task_types_count": len({run["scenario"] for run in runs}),
        "system_health_score": 1 - rate(state == "error" for state in states) / 100,
        "task_throughput": len(day),
        "completion_count": states.count("finished"),
        "error_count": states.count("error"),
        "completion_rate": rate(state == "finished" for state in states),
        "error_rate": rate(state == "error" for state in states),
        "avg_task_duration": average([run["seconds"] for run in day if run["state"] == "finished"]),
        "avg_step_duration": average(successes),
        "step_throughput": len(completed_lengths(day)),
    }
    assert {name: found[name] for name in expected} == approx(expected)


def check_trends(day):
    (found,) = call("function_based_analytics_metrics")
    assert found["system_health_score"] == approx(100 - rate(run["state"] == "error" for run in day))
    for hours in (1, 4, 24):
        span = [run for run in day if run["hours_ago"] < hours]
        assert found["performance_trends"][f"{hours}h"] == approx(
            {
                "throughput": len(span),
                "completion_rate": rate(run["state"] == "finished" for run in span),
                "error_rate": rate(run["state"] == "error" for run in span),
                "avg_duration_ms": average(
                    [1000 * run["seconds"] for run in span if run["state"] == "finished"]
                ),
            }
        )
    assert found["task_statistics"]["by_state"] == {
        state: sum(run["state"] == state for run in day) for state in RUN_STATES
    }
    if lengths := [1000 * length for length in completed_lengths(day)]:
        times = found["processing_times"]["tasks"]
        assert (times["mean_ms"], times["p95_ms"], times["max_ms"]) == approx(
            (mean(lengths), p95(lengths), max(lengths))
        )


def check_slowest(runs, since, filters):
    found = call("get_slowest_tasks_v01", since, 3, *filters)
    assert [row["duration_seconds"] for row in found] == approx(
        sorted((run["seconds"] for run in runs), reverse=True)[:3]
    )
    for row in found:
        (run,) = [run for run in runs if run["id"] == row["task_id"]]
        assert (row["completed_steps"], row["completed_at"] is None) == (
            len(completed_lengths([run])),
            run["state"] == "running",
        )
    found = call("get_slowest_steps_v01", since, 5, *filters)
    assert [row["duration_seconds"] for row in found] == approx(
        sorted(completed_lengths(runs), reverse=True)[:5]
    )


def check_bottlenecks(runs, namespace, name, version):
    groups = grouped(runs, lambda run: (run["scenario"], run["namespace"], run["version"]))
    found = call("function_based_slowest_tasks", namespace, name, version)
    assert [row["avg_duration_ms"] for row in found] == sorted(
        (row["avg_duration_ms"] for row in found), reverse=True
    )
    assert len(found) == len(groups)
    for row in found:
        its = groups[row["task_name"], row["namespace_name"], row["version"]]
        lengths = [1000 * run["seconds"] for run in its]
        most = max(sum(1000 * run["seconds"] for run in others) for others in groups.values())
        retried = rate(any(len(tries) > 1 for tries in run["tries"].values()) for run in its)
        failed = rate(run["state"] == "error" for run in its)
        assert list(row.values())[3:] == approx(
            [mean(lengths), len(its), failed, retried, p95(lengths), 100 * sum(lengths) / most]
        )

    ran = [(task, run) for run in runs for task, tries in run["tries"].items() if tries]
    groups = grouped(ran, lambda it: (it[0], it[1]["scenario"], it[1]["namespace"]))
    critical = {key: sum(run["critical"].get(task, 0) for task, run in its) for key, its in groups.items()}
    found = call("function_based_slowest_steps", name, namespace, version, 24, None)
    assert len(found) == len(groups)
    for row in found:
        key = row["step_name"], row["task_name"], row["namespace_name"]
        tries = [run["tries"][task] for task, run in groups[key]]
        lengths = [1000 * it[-1][0] for it in tries]
        assert list(row.values())[3:] == approx(
            [
                *(mean(lengths), len(tries), rate(len(it) > 1 for it in tries)),
                *(rate("timeout" in [outcome for _, outcome in it] for it in tries), p95(lengths)),
                rate(task in run["critical"] for task, run in groups[key]),
                100 * critical[key] / max(critical.values()),
            ]
        )

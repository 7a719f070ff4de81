from dataclasses import FrozenInstanceError
from datetime import timedelta

import pytest

from monitor.functions.context import execution_context, execution_contexts
from monitor.functions.levels import dependency_levels
from monitor.functions.readiness import only_ready, readiness, readiness_batch
from tests.builders import START, database_now, save, task

pytestmark = pytest.mark.django_db

GRAPHS = {
    "linear": ({"a": "", "b": "a", "c": "b"}, ["a", "b", "c"]),
    "diamond": ({"a": "", "b": "a", "c": "a", "d": "b c"}, ["a", "bc", "d"]),
    "tree": ({"a": "", "b": "a", "c": "a", "d": "b", "e": "b", "f": "c"}, ["a", "bc", "def"]),
    "parallel merge": ({"a": "", "b": "", "c": "", "d": "a b c"}, ["abc", "d"]),
    "mixed": ({"e": "a d", "d": "b c", "c": "", "b": "a", "a": "", "f": ""}, ["acf", "b", "d", "e"]),
}


def failed(tries=1, ago=1, **settings):
    """The readiness of a task whose last attempt failed some seconds ago, and when that was."""
    end = round(database_now() - ago, 6)
    run = save(task("a", *((end - n - 0.5, end - n, "error") for n in range(tries)), **settings))
    return readiness(run.row.id)[0], START + timedelta(seconds=end), execution_context(run.row.id)


@pytest.mark.parametrize(("graph", "waves"), GRAPHS.values(), ids=GRAPHS)
def test_a_graph_becomes_ready_level_by_level(graph, waves):
    run = save(*(task(name, after=after) for name, after in graph.items()))
    run_id, levels = run.row.id, dependency_levels(run.row.id)
    assert levels.highest == len(waves) - 1
    for level, wave in enumerate(waves):
        assert sorted(it.name for it in only_ready(readiness(run_id))) == list(wave)
        assert levels.tasks_at(level) == sorted(run.task_ids[name] for name in wave)
        assert execution_context(run_id).recommended_action == "execute_ready_steps"
        save(*(task(name, (level,)) for name in wave))
        assert (execution_context(run_id).execution_status, execution_context(run_id).has_work) == (
            "processing",
            True,
        )
        save(*(task(name, (level, level + 1)) for name in wave))
    done = execution_context(run_id)
    assert (done.status, done.execution_status, done.completion_percentage, done.has_work) == (
        "complete",
        "all_complete",
        100,
        False,
    )
    assert levels.by_task.keys() == set(run.task_ids.values())


def test_a_task_that_is_not_retryable_still_gets_its_first_try():
    assert readiness(save(task("a", retryable=False)).row.id)[0].ready_for_execution


def test_once_such_a_task_has_failed_its_run_is_blocked():
    it, _, context = failed(retryable=False)
    assert (it.blocking_reason, it.next_retry_at) == ("retry_not_eligible", None)
    assert (context.health_status, context.recommended_action, context.is_blocked) == (
        "blocked",
        "handle_failures",
        True,
    )


@pytest.mark.parametrize(("tries", "seconds"), [(1, 2), (2, 4), (4, 16), (5, 30), (50, 30), (5000, 30)])
def test_the_backoff_doubles_up_to_thirty_seconds_and_never_overflows(tries, seconds):
    it, end, context = failed(tries, retry_limit=10_000)
    assert (it.attempts, it.last_failure_at, it.next_retry_at) == (
        tries,
        end,
        end + timedelta(seconds=seconds),
    )
    assert (it.retry_eligible, context.execution_status, context.health_status) == (
        False,
        "waiting_for_dependencies",
        "recovering",
    )


@pytest.mark.parametrize(
    ("backoff", "ago", "ready"), [(600, 60, False), (1, 1.5, True), (0, 0, True), (None, 2, True)]
)
def test_an_explicit_backoff_replaces_the_exponential_one(backoff, ago, ready):
    it, end, _ = failed(ago=ago, **({} if backoff is None else {"backoff_seconds": backoff}))
    assert (it.ready_for_execution, it.backoff_request_seconds) == (ready, backoff)
    assert it.next_retry_at == (None if ready else end + timedelta(seconds=backoff))


def test_no_task_of_a_cancelled_run_is_ready():
    (it,) = readiness(save(task("a"), state="cancelled").row.id)
    assert (it.dependencies_satisfied, it.retry_eligible, it.blocking_reason) == (True, True, "invalid_state")


def test_a_run_without_tasks_has_a_context_and_no_levels():
    run_id = save().row.id
    context = execution_context(run_id)
    assert (context.total_tasks, context.completion_percentage, context.execution_status) == (
        0,
        0,
        "waiting_for_dependencies",
    )
    assert dependency_levels(run_id).highest is None


def test_unknown_ids_and_empty_arrays_give_no_rows():
    run, other = save(task("a"), task("b")), save(task("a"), key="2")
    assert readiness(0) == readiness_batch([]) == readiness(run.row.id, []) == execution_contexts([0]) == []
    assert execution_context(0) is None
    assert [it.name for it in readiness(run.row.id, [run.task_ids["b"], other.task_ids["a"]])] == ["b"]
    batch = readiness_batch([other.row.id, run.row.id, run.row.id, 0])
    assert [it.task_id for it in batch] == [*run.task_ids.values(), other.task_ids["a"]]
    assert batch[0].named_task_id == batch[2].named_task_id
    with pytest.raises(FrozenInstanceError):
        batch[0].attempts = 9


def test_twelve_fully_connected_layers_have_twelve_levels():
    layers = [[f"{level}.{n}" for n in range(4)] for level in range(12)]
    run = save(
        *(
            task(name, after=" ".join(layers[level - 1]) if level else "")
            for level in range(12)
            for name in layers[level]
        )
    )
    assert [row.level for row in dependency_levels(run.row.id).rows] == sorted(list(range(12)) * 4)

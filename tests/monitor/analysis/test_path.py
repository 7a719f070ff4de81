import subprocess
import sys

import pytest

from monitor.analysis.figures import figures
from monitor.analysis.path import PathEnd
from monitor.lib.wording import plain
from tests.builders import HOUR, MINUTE, ROOT, at, attempt, path_of, scheduling_of, shares, task


def test_a_failed_attempt_and_its_pause_count_as_retry():
    tasks = [
        task("a", (0, HOUR)),
        task("b", (61 * MINUTE, 5 * HOUR, "error"), (302 * MINUTE, 7 * HOUR), after="a"),
        task("c", (421 * MINUTE, 422 * MINUTE), after="b"),
    ]
    path, counted = path_of(*tasks), figures(scheduling_of(*tasks).run)
    assert [seconds / MINUTE for seconds in (path.length, path.work, path.retry, path.wait)] == [
        422,
        179,
        241,
        2,
    ]
    assert (counted.task_count, counted.try_count) == (3, 4)


def diamond(a):
    return [
        task("s", (0, 1)),
        task("a", (1, 1 + a), after="s"),
        task("b", (1, 101), after="s"),
        task("t", (101, 102), after="a b"),
    ]


def test_the_longer_branch_is_the_path_and_gains_only_until_the_other_takes_over():
    path = path_of(*diamond(a=9))
    assert [(link.step.task.name, link.gain) for link in path.links] == [("s", 1), ("b", 91), ("t", 1)]
    assert (path.length, path.slack) == (102, {"s": 0, "a": 91, "b": 0, "t": 0})


@pytest.mark.parametrize("order", [1, -1])
def test_tied_branches_give_one_path_and_no_gain(order):
    path = path_of(*diamond(a=100)[::order])
    assert [(link.step.task.name, link.gain) for link in path.links] == [("s", 1), ("a", 0), ("t", 1)]
    assert path.slack["b"] == 0


def test_a_parent_that_ended_after_its_child_started_did_not_hold_it():
    path = path_of(task("fast", (0, 10)), task("slow", (0, 50)), task("c", (11, 60), after="fast slow"))
    assert shares(path) == [("fast", 0, 0, 10), ("c", 1, 0, 49)]


@pytest.mark.parametrize(
    ("outcome", "end", "expected"),
    [
        ("finished", 11, [("p", 0, 0, 10), ("c", 0, 0, 10)]),
        ("finished", 11.001, [("c", 10, 0, 10)]),
        ("error", 10.5, [("c", 10, 0, 10)]),
    ],
)
def test_up_to_a_second_of_overlap_after_a_success_is_clock_skew(outcome, end, expected):
    assert shares(path_of(task("p", (0, end, outcome)), task("c", (10, 20), after="p"))) == expected


def test_the_path_goes_on_through_tasks_that_took_no_time():
    path = path_of(task("a", (0, 10)), task("b", (10, 10), after="a"), task("c", (10, 10), after="b"))
    assert [step[0] for step in shares(path)] == ["a", "b", "c"]


def test_a_second_pass_gives_its_own_path():
    path = path_of(task("a", (0, 10), (100, 110)), task("b", (10, 30), (112, 130), after="a"))
    assert shares(path) == [("a", 0, 100, 10), ("b", 2, 0, 18)]


def test_the_time_until_someone_resolved_a_task_is_retry():
    path = path_of(task("a", (0, 10, "error"), resolved_at=at(70)), task("b", (72, 80), after="a"))
    assert shares(path) == [("a", 0, 70, 0), ("b", 2, 0, 8)]


def test_an_attempt_with_only_an_end_holds_its_child_and_has_no_length():
    tasks = [task("a", (0, 5)), task("b", attempt(None, 30), after="a"), task("c", (31, 40), after="b")]
    assert shares(path_of(*tasks)) == [("a", 0, 0, 5), ("b", 25, 0, 0), ("c", 1, 0, 9)]
    assert figures(scheduling_of(*tasks).run).processing_time == 14


def test_a_running_task_has_its_path_so_far():
    path = path_of(task("a", (0, 300)), task("b", (300,), after="a"), task("c", after="b"), now=1200)
    assert shares(path) == [("a", 0, 0, 300), ("b", 0, 0, 900)]
    assert "still running" in plain(path.note)


def test_the_path_of_a_blocked_task_ends_at_the_blocker():
    path = path_of(
        task("a", (0, 9, "error"), retryable=False),
        task("b", after="a"),
        task("c", after="b"),
        target="c",
        stuck="a",
    )
    assert path.target.name == "a"
    assert plain(path.note) == "c has not started. Its path ends at a, which blocks it."


@pytest.mark.parametrize(
    ("tasks", "more", "reason"),
    [
        ([task("x", (0, 1))], {"dependencies_known": False}, "does not say which task waits"),
        ([task("x", state="skipped")], {}, "was skipped"),
        ([task("a", (0,)), task("x", after="a")], {}, "has not started"),
        ([task("x", {"outcome": "error"})], {}, "gives no times"),
    ],
)
def test_where_there_is_no_path_it_says_why(tasks, more, reason):
    end = path_of(*tasks, target="x", **more)
    assert isinstance(end, PathEnd)
    assert reason in plain(end.note)


def test_a_long_chain_given_backwards_needs_no_recursion():
    chain = [task(f"t{n}", (n, n + 1), after=f"t{n - 1}" if n else "") for n in range(3000)]
    path = path_of(*reversed(chain))
    assert {link.gain for link in path.links} == {1}
    shown = path.largest_links(10)
    assert sum(left_out + 1 for left_out, _ in shown) == len(path.links) == 3000


def test_a_skipped_task_between_wide_layers_costs_their_sum_not_their_product():
    first = [task(f"a{n}", (0, 1 + n)) for n in range(100)]
    second = [task(f"b{n}", (100, 101), after="gate") for n in range(100)]
    gate = task("gate", after=" ".join(it["name"] for it in first), state="skipped")
    graph = scheduling_of(*first, gate, *second).graph
    assert sum(len(graph.could_hold(node)) for node in graph.nodes) == 200


def test_the_analyses_import_nothing_from_django():
    modules = [f"monitor.analysis.{path.stem}" for path in (ROOT / "monitor/analysis").glob("[a-z]*.py")]
    modules += ["analytics.explaining.diagnosis", "analytics.explaining.findings"]
    script = f"import sys, {', '.join(modules)}; print('django' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True) == "False\n"

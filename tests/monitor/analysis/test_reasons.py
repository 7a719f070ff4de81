from random import Random

import pytest

from monitor.analysis.critical import describe
from monitor.analysis.traits import Traits
from monitor.analysis.waiting import waiting_for
from monitor.lib.wording import plain
from tests.builders import HOUR, at, attempt, path_of, scheduling_of, task


def reasons(path):
    return {reason.kind: round(reason.seconds, 3) for reason in path.links[-1].reasons}


def test_a_wait_for_a_connection_names_who_held_it():
    tasks = [
        task("extract", (5, 100)),
        task("reindex", (5, 400), connection="dwh"),
        task("load", (402, 500), after="extract", connection="dwh"),
    ]
    more = {"connections": {"dwh": {"limit": 1}}, "started_at": at(0)}
    path = path_of(*tasks, **more)
    limit = path.links[-1].reasons[0]
    assert reasons(path) == {"limit": 300, "handover": 2}
    assert (limit.inferred, limit.freed_by, path.limit_bound) == (True, "reindex", True)
    assert (
        plain(describe(scheduling_of(*tasks).run, limit))
        == "the limit of 1 on connection dwh, filled by reindex"
    )
    assert [(it.kind, it.seconds, it.inferred) for it in path.links[0].reasons] == [("startup", 5, False)]


def test_a_crowd_in_the_way_is_counted_in_full():
    tasks = [*(task(f"t{n:03}", (0, 500)) for n in range(199)), task("frees", (0, 90)), task("x", (90, 600))]
    (limit,) = path_of(*tasks, limit=200).links[-1].reasons
    assert (plain(describe(scheduling_of(*tasks).run, limit))[-12:], limit.freed_by) == (
        "and 197 more",
        "frees",
    )


def test_a_load_keeps_out_a_heavy_task_but_not_a_light_one():
    def kinds(weight):
        tasks = (
            task("a", (0, 10)),
            task("big", (0, 100), weight=3),
            task("x", (100, 120), after="a", weight=weight),
        )
        return reasons(path_of(*tasks, load=5))

    assert kinds(weight=3) == {"limit": 90}
    assert kinds(weight=2) == {"unexplained": 90}


def test_a_limit_with_room_is_not_blamed_nor_one_that_filled_only_at_the_end():
    others = [task(f"o{n}", (0, 1000)) for n in range(3)] + [task("late", (990, 1000))]
    path = path_of(task("a", (0, 10)), *others, task("x", (1000, 1100), after="a"), limit=4)
    assert reasons(path) == {"unexplained": 980, "limit": 10}


def test_the_hand_over_in_a_chain_under_a_limit_of_one_is_not_a_wait_for_the_limit():
    chain = [task(f"t{n}", (n * 12, n * 12 + 10), after=f"t{n - 1}" if n else "") for n in range(6)]
    assert [(it.kind, it.seconds) for it in path_of(*chain, limit=1).reasons()] == [("handover", 10)]


def test_one_long_gap_is_not_taken_for_the_usual_hand_over():
    assert reasons(path_of(task("a", (0, 10)), task("b", (1090, 1100), after="a"))) == {"unexplained": 1080}


def test_a_sensors_hour_is_on_the_path_and_not_blamed_on_a_limit():
    filler = task("filler", (0, HOUR))
    whole_try = path_of(filler, task("sensor", (0, HOUR + 1), sensor=True), limit=1)
    assert whole_try.work == HOUR + 1
    last_poll_only = path_of(filler, task("sensor", (HOUR, HOUR + 1), sensor=True), limit=1)
    assert reasons(last_poll_only) == {"sensor": HOUR}


def test_an_exclusion_holds_whichever_side_declares_it():
    path = path_of(task("a", (0, 10)), task("p", (0, 60), exclusive=["x"]), task("x", (60, 70), after="a"))
    assert reasons(path) == {"exclusive": 50}
    assert path.links[-1].reasons[0].freed_by == "p"


def test_what_the_source_recorded_comes_before_what_is_inferred():
    recorded = {"reason": "limit", "subject": "pool etl", "tasks": ["other/run/t"], **attempt(10, 40)}
    waiting = task(
        "x", attempt(100, 110, waits=[recorded], queued_at=at(90)), after="a", holds=[attempt(40, 60)]
    )
    path = path_of(task("a", (0, 10)), task("filler", (10, 100)), waiting, limit=1)
    assert {(it.kind, it.seconds, it.inferred) for it in path.links[-1].reasons} == {
        ("limit", 30, False),
        ("hold", 20, False),
        ("limit", 30, True),
        ("queue", 10, False),
    }


def test_a_limit_is_inferred_where_tasks_keep_starting_as_others_end():
    queue = [task(f"t{n}", (n // 2 * 61, n // 2 * 61 + 60)) for n in range(10)]
    assert [str(limit) for limit in scheduling_of(*queue).limits] == ["the inferred limit of 2"]
    by_the_clock = [task(f"t{n}", (n * 600, n * 600 + 60)) for n in range(10)]
    assert scheduling_of(*by_the_clock).limits == []


@pytest.mark.parametrize(
    ("tasks", "expected"),
    [
        ([task("a", (0,)), task("x", after="a")], "It waits for a to finish."),
        (
            [task("stuck", (0, 1, "error")), task("b", after="stuck"), task("x", after="b")],
            "blocked by stuck, which failed",
        ),
        ([task("a", state="held"), task("x", after="a")], "blocked by a, which is held"),
        ([task("a", (0,)), task("x")], "ready for 1 min, waiting for the limit of 1, filled by a (inferred"),
        ([task("a", (0, 1)), task("x", after="a")], "its scheduler has not started it"),
        ([task("x", (0, 1, "error"))], "waits for its next try"),
        ([task("x")], "waits for the run to start"),
    ],
)
def test_it_says_what_a_task_is_waiting_for(tasks, expected):
    graph = scheduling_of(*tasks, now=60, limit=1, stuck="stuck").graph
    assert expected in plain(
        waiting_for(graph, graph.run.tasks["x"], ready=True, backing_off=False, traits=Traits())
    )


@pytest.mark.parametrize("seed", range(8))
def test_one_worker_with_uneven_gaps_is_a_limit_of_one(seed):
    dice, tasks, clock = Random(seed), [], 0
    for number in range(dice.choice([8, 20, 60])):
        start = clock + dice.choice([0.2, 0.2, 0.3, dice.uniform(0.2, 1.5), 1.5])
        clock = start + dice.uniform(1, 12)
        after = f"t{number - 1}" if 0 < number < 4 else f"t{dice.randrange(3)}" if number else ""
        tasks.append(task(f"t{number}", (start, clock), after=after))
    reasons = path_of(*tasks, started_at=at(0)).reasons()
    assert (reasons[0].kind, reasons[0].subject) == ("limit", "the inferred limit of 1")
    assert sum(it.seconds for it in reasons if it.kind == "unexplained") < 3


def test_a_reason_that_its_source_only_guesses_is_marked():
    wait = {"reason": "queue", "started_at": at(1), "finished_at": at(3), "inferred": True}
    path = path_of(task("a", (0, 1)), task("b", attempt(3, 4, waits=[wait]), after="a"))
    assert [(it.kind, it.inferred) for it in path.reasons()] == [("queue", True)]

import pytest
from hypothesis import assume, given, settings

from analytics.compare.causes import Cause, account_of, causes, worth_showing
from monitor.analysis.critical import critical_path
from tests.analytics.worlds import asked, refusal, run_of, stored, thrashing
from tests.builders import at, scheduling_of, task, text_of
from tests.strategies import runs

WIDE = dict.fromkeys("abcdefgh", 60)


@settings(max_examples=300)
@given(runs(), runs(), runs())
def test_the_causes_add_up_to_the_difference(one, second, third):
    three = [
        scheduling_of(*it["tasks"], started_at=at(0), finished_at=at(0), limit=2)
        for it in (one, second, third)
    ]
    assume(all(it.graph.of_task for it in three))
    this, *others = (account_of(it, critical_path(it), late, whole=True) for late, it in enumerate(three))
    difference = three[0].run.duration - (three[1].run.duration + 1 + three[2].run.duration + 2) / 2
    assert sum(it.seconds for it in causes(this, others, three[0].run)) == pytest.approx(difference, abs=1e-5)


def test_each_cause_gets_its_share_and_its_task(viewer):
    usual = stored(0, task("a", (0, 100)), task("b", (100, 200), after="a"), planned_at=at(0), version="1")
    tasks = (
        task("a", (60, 200)),
        task("new", (200, 207), after="a"),
        task("b", (207, 210, "error"), (227, 327), after="new a"),
    )
    late = stored(1, *tasks, planned_at=at(0), started_at=at(60), version="2")
    found = asked(viewer, late, "compare", **{"with": usual.id})
    assert [(it["cause"], it["seconds"], it["tasks"]) for it in found["causes"]] == [
        ("started_later", 60, []),
        ("slower", 40, ["a"]),
        ("retry", 20, ["b"]),
        ("new_tasks", 7, ["new"]),
    ]
    assert (found["difference"], found["text"]) == (
        127,
        "2 min 07 s later than day 0: it started 1 min later.",
    )
    assert (found["graph"], found["before_and_after"]) == (["1 task added: new", "version 1 became 2"], None)


def test_the_reference_is_not_moved_by_one_odd_run(viewer):
    for day, length in enumerate([100, 101, 99, 900, 100, 102, 98, 130]):
        run = stored(day, task("a", (0, length)))
    found = asked(viewer, run, "compare")
    assert (found["other"], found["difference"]) == (None, pytest.approx(30, abs=0.5))
    assert "30 s later than its reference: tasks on its path worked 30 s longer (a)." in text_of(
        viewer.get(f"/runs/{run.id}/compare/")
    )


def test_without_dependencies_it_tells_busy_from_idle(viewer):
    stored(0, task("a", (0, 10)), task("b", (10, 20)), dependencies_known=False)
    run = stored(1, task("a", (0, 15)), task("b", (45, 55)), dependencies_known=False)
    assert [(it["cause"], it["seconds"]) for it in asked(viewer, run, "compare")["causes"]] == [
        ("idle", 30),
        ("busy", 5),
    ]


@pytest.mark.parametrize(("slowdown", "verdict"), [(lambda running: 1, "came_true"), (thrashing, "worse")])
def test_after_a_change_it_says_whether_the_saving_came_true(viewer, slowdown, verdict):
    history = [
        run_of(WIDE, 2 if day < 4 else 8, slowdown=slowdown, day=day, version=str(day)) for day in range(7)
    ]
    effect = asked(viewer, history[5], "compare")["before_and_after"]
    assert (effect["changes"], effect["verdict"]) == (["the limit went from 2 to 8"], verdict)
    assert (len(effect["before"]), len(effect["after"])) == (4, 3)
    assert "From day 4 on, the limit went" in text_of(viewer.get(f"/runs/{history[5].id}/compare/"))


def test_several_changes_at_once_cannot_be_told_apart(viewer):
    run_of(WIDE, 2)
    run = run_of(WIDE, 4, day=1, levers={"a": {"priority": 5, "exclusive": ["h"]}})
    found = asked(viewer, run, "compare", **{"with": "day 0"})
    assert found["settings"] == [
        "the limit went from 2 to 4",
        "a went from priority 0 to 5",
        "a and h became exclusive",
    ]
    assert found["notes"] == ["3 settings differ, so the effect cannot be put down to one of them."]


def test_a_first_run_has_nothing_to_compare_with(viewer):
    run = run_of(WIDE, 2)
    assert "no earlier finished run" in refusal(viewer, run, "compare")
    assert "choose another run" in refusal(viewer, run, "compare", **{"with": run.id})
    assert "There is no earlier finished run" in text_of(viewer.get(f"/runs/{run.id}/compare/"))


def test_noisy_runs_prove_no_prediction(viewer):
    paces = [0.3, 1.7, 0.4, 1.6, 4, 0.6, 4.2, 0.8]
    history = [
        run_of({name: round(60 * pace) for name in WIDE}, 2 if day < 4 else 4, day=day)
        for day, pace in enumerate(paces)
    ]
    assert asked(viewer, history[-1], "compare")["before_and_after"]["verdict"] == "unclear"


def test_a_task_put_between_two_drops_no_dependency(viewer):
    before = run_of({"b": 60, "c": 60}, 2, {"c": "b"})
    after = run_of({"b": 60, "n": 9, "c": 60}, 2, {"n": "b", "c": "n"}, day=1)
    found = asked(viewer, after, "compare", **{"with": before.id})
    assert (found["settings"], found["before_and_after"]) == ([], None)


def test_a_run_that_failed_is_not_early(viewer):
    run_of({"a": 60, "b": 60}, 2, {"b": "a"})
    run = stored(1, task("a", (0, 9, "error"), retry_limit=1), task("b", after="a"))
    assert asked(viewer, run, "compare")["text"] == "It failed after 9 s; its reference took 2 min."
    assert "did not get to b" in refusal(viewer, run, "compare", task="b")


def test_small_causes_show_as_one_and_all_still_add_up():
    shown = worth_showing([Cause("slower", it, [], ["it"]) for it in (600, -30, 0.5, 0.25, -0.125)])
    assert [(it.seconds, *it.text) for it in shown] == [(600, "it"), (-30, "it"), (0.625, "3 smaller causes")]


def test_a_run_of_another_scenario_is_named_with_it(viewer):
    other = run_of({"a": 10}, 1, scenario="hourly")
    assert (
        "later than hourly/day 0"
        in asked(viewer, run_of({"a": 20}, 1), "compare", **{"with": other.id})["text"]
    )


@pytest.mark.parametrize(
    ("first", "cause", "text"),
    [
        (
            task("a", (0, 100, "error"), state="resolved", resolved_at=at(400)),
            "resolving",
            "resolved by hand",
        ),
        (task("a", (0, 100), (300, 400)), "rerun", "again after a success"),
        (task("a", (0, 100, "error"), (300, 400)), "retry", "retries on its path"),
    ],
)
def test_a_person_and_a_rerun_are_no_retries(viewer, first, cause, text):
    usual = stored(-1, task("a", (0, 100)), task("b", (100, 200), after="a"))
    found = asked(viewer, stored(0, first, task("b", (400, 500), after="a")), "compare", **{"with": usual.id})
    assert (found["causes"][0]["cause"], text in found["text"]) == (cause, True)

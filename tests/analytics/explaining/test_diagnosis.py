import pytest

from analytics.explaining.diagnosis import diagnose
from analytics.explaining.findings import findings
from analytics.history.overload import Level, LoadCurve
from monitor.analysis.critical import critical_path
from monitor.analysis.figures import figures
from monitor.analysis.traits import Traits
from monitor.lib.wording import plain
from tests.builders import at, attempt, scheduling_of, task


def said(*tasks, **more):
    scheduling = scheduling_of(*tasks, **more)
    return [
        plain(it)
        for it in diagnose(
            scheduling, critical_path(scheduling), figures(scheduling.run), Traits(), stale=False
        ).sentences
    ]


def found(*tasks, **more):
    return [
        (it.kind, it.spans, plain(it.text)) for it in findings(scheduling_of(*tasks, **more), LoadCurve([]))
    ]


def wide(prefix, start, end, after="", count=4):
    return [task(f"{prefix}{n}", (start, end), after=after) for n in range(count)]


@pytest.mark.parametrize(
    ("tasks", "more", "headline"),
    [
        (
            [task("a", (85, 202))],
            {"started_at": at(0)},
            "Finished in 3 min 22 s: 85 s of its 202 s went by before any task started.",
        ),
        (
            [task("a", (0, 10))],
            {"finished_at": at(100)},
            "Finished in 1 min 40 s: 90 s of its 100 s went by after the last task ended.",
        ),
        (
            [task("a", (0, 50, "error"), (60, 100))],
            {},
            "Finished in 1 min 40 s: a lost 1 min to earlier attempts and the pauses after them.",
        ),
        (
            [task("a", (0, 10)), task("b", (10, 40), after="a")],
            {},
            "Finished in 40 s: a chain of 2 tasks worked for 40 s; the longest, b, took 30 s.",
        ),
        (
            [task("a", (0, 9, "error"), retry_limit=1), task("b", after="a")],
            {"state": "error"},
            "Failed after 9 s: a failed, and 1 task did not run.",
        ),
        ([task("a", (0,))], {"now": 900}, "Running for 15 min: a worked for 15 min."),
        (
            [task("a", (0, 5)), task("b", (95, 100))],
            {"dependencies_known": False},
            "Finished in 1 min 40 s: nothing ran for 90 s of its 100 s.",
        ),
        ([task("a")], {}, "This run has not started. It has 1 task."),
    ],
)
def test_the_first_sentence_is_the_answer(tasks, more, headline):
    assert said(*tasks, **more)[0] == headline


def test_a_limit_that_binds_leads_and_gain_is_not_offered():
    sentences = said(task("filler", (0, 30)), task("x", (30, 100)), limit=1)
    assert sentences[0] == "Finished in 1 min 40 s: x waited 30 s for the limit of 1, filled by filler."
    assert not any("Speeding up" in sentence for sentence in sentences)


def test_a_long_start_up_is_said_beside_the_limit():
    sentences = said(task("filler", (85, 140)), task("x", (140, 202)), limit=1, started_at=at(0))
    assert sentences[0].endswith(
        "x waited 55 s for the limit of 1, and 85 s of its 202 s went by before any task started."
    )
    assert sentences[1] == "The limit of 1 was filled by filler."


def test_a_failure_is_quoted_without_its_colour_codes():
    failed = attempt(0, 9, "error", message="\x1b[31mDatabase Error\x1b[0m\n  division by zero")
    assert said(task("a", failed), state="error")[1] == "a said: “Database Error division by zero”"


def test_a_late_start_is_said_first():
    assert said(task("a", (7200, 7800)), planned_at=at(0))[0].startswith(
        "Started 2 h 00 min later than planned, and finished in 10 min"
    )


def test_a_run_in_progress_names_what_runs_or_else_what_has_not_started():
    assert said(task("a", (0, 5)), task("b", (5,), after="a"), now=60)[1] == "Still running: b."
    assert said(task("a", (0, 5)), task("b", after="a"), now=65)[:2] == [
        "Running for 1 min 05 s: nothing has run for 1 min.",
        "Nothing is running. Not started: b.",
    ]


def test_an_unknown_end_is_not_taken_for_no_work():
    sentences = said(task("a", (0,), state="finished"), finished_at=at(1800))
    assert (sentences[0], sentences[-1]) == (
        "Finished in 30 min.",
        "The source gives no end for a, so that work is not counted.",
    )


def test_otherwise_it_ends_with_the_best_gain():
    sentences = said(task("a", (0, 100)), task("b", (0, 60)))
    assert sentences[-1] == "Speeding up a gains the most: up to 40 s, and then another chain takes over."


def test_an_even_run_has_no_finding():
    assert found(*wide("a", 0, 50), *wide("b", 50, 100, after="a0"), limit=4) == []


def test_a_plateau_needs_ready_tasks_waiting_for_a_limit_that_is_nearly_full():
    ((kind, spans, text),) = found(*wide("a", 0, 50), *wide("b", 50, 100), limit=4)
    assert (kind, spans, "the limit of 4" in text) == ("plateau", [(0, 50)], True)
    assert found(*wide("a", 0, 50), *wide("b", 50, 100), limit=8) == []


def test_a_tail_names_its_tasks_even_with_unknown_dependencies():
    for known in (True, False):
        ((kind, spans, text),) = found(
            *wide("a", 0, 50), task("slow", (50, 100), after="a0"), dependencies_known=known
        )
        assert (kind, spans, "slow. More capacity will not help" in text) == ("tail", [(50, 100)], True)


def test_overload_marks_the_crowded_stretch_and_turns_the_plateaus_advice_round():
    best, worse = Level(2, 1, 1), Level(4, 3, 2 / 3)
    load = LoadCurve([best, worse], best, (worse,))
    plateau, overload = findings(scheduling_of(*wide("a", 0, 50), *wide("b", 50, 100), limit=4), load)
    assert (overload.kind, overload.spans) == ("overload", [(0, 100)])
    assert plain(overload.text).endswith(
        "3.0 times as long at 4 as at 2, so 33% less gets done in a minute. Lower the limit to 2."
    )
    assert "Do not raise it" in plain(plateau.text)
    assert findings(scheduling_of(task("a", (0, 50)), task("b", (0, 50))), load) == []


def test_a_trough_names_the_task_that_the_rest_waited_for():
    ((kind, spans, text),) = found(
        *wide("a", 0, 40), task("neck", (40, 60), after="a0"), *wide("b", 60, 100, "neck")
    )
    assert (kind, spans, text.endswith("the rest waited for neck.")) == ("trough", [(40, 60)], True)


def test_a_rerun_names_the_failure_that_led_to_it():
    failed = attempt(10, 20, "error", message="no file")
    assert said(task("a", (0, 10), (60, 70)), task("b", failed, (70, 80), after="a"))[0] == (
        "Finished in 1 min 20 s: a lost 1 min by being run again after b failed (“no file”)."
    )
    assert said(task("a", (0, 10), (60, 70), after=""))[0].endswith("by being run again after a success.")

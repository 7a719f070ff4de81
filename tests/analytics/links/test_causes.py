"""What gets the blame where links are unusual."""

import pytest

from analytics.explaining.explanation import explain
from analytics.whatif.answer import what_if
from analytics.whatif.parsing import Goal
from monitor.store.exporting import export_of
from monitor.store.read import load_run
from tests.analytics.deliveries.days import on
from tests.analytics.links.nightly import (
    DAYS,
    due,
    feed,
    history,
    parent,
    ref,
    report,
    run,
    said,
    step,
)


def test_the_cause_is_in_the_run_that_a_task_started_and_awaited(watch):
    watch.stop_at(on(0, "09:00"))
    for day in *DAYS, 0:
        feed(day, 1)
        last = parent(day, 1.5, 200 if day == 0 else 20)
    assert "work in child" in said(last)[0]


def test_a_run_that_failed_by_itself_does_not_blame_a_later_failure_upstream(watch):
    watch.stop_at(on(0, "05:00"))
    wait = step("wait", None, None, after=["prepare"], sensor=True, waits_for=[ref("feed", 0, "extract")])
    failed = run("report", 0, step("prepare", on(0, "00:10"), 1, "error"), wait)
    feed(0, 10, "error")
    assert "prepare" in said(failed)[0]


def test_a_trigger_by_date_means_the_run_that_the_task_started(watch):
    watch.stop_at(on(0, "09:00"))
    children = []
    for hour in "01", "02":
        child = [{"scenario": "child", "date": str(on(0).date())}]
        tasks = (
            step("prepare", on(0, f"{hour}:00"), 10),
            step("start", on(0, f"{hour}:10"), 1, after=["prepare"], triggers=child),
        )
        run("parent", hour, *tasks)
        children.append(run("child", hour, step("work", on(0, f"{hour}:11"), 5)))
    assert [[it["key"] for it in export_of(child).get("triggered_by", [])] for child in children] == [
        ["01"],
        ["02"],
    ]


def test_lateness_is_not_blamed_on_what_the_missed_milestone_does_not_need(watch):
    def both(day, own, waited):
        wait = step("wait", on(day, "01:00"), waited, sensor=True, waits_for=[ref("feed", day, "extract")])
        return run(
            "report",
            day,
            wait,
            step("flash", on(day, "01:00"), own),
            planned_at=on(day, "01:00"),
            milestones=due("flash", "01:10"),
        )

    watch.stop_at(on(0, "05:00"))
    for day in DAYS:
        feed(day)
        both(day, 5, 30.1)
    feed(0, 60)
    late = both(0, 25, 60.1)
    watch()
    assert not said(late)[0].startswith("15 min late: extract in feed")


def test_what_if_says_that_it_keeps_the_try_that_timed_out(watch):
    """A sensor's first try timed out, and its second saw the target."""
    watch.stop_at(on(0, "09:00"))
    feed(0, 100)
    wait = step(
        "wait", on(0, "02:05"), 35.1, sensor=True, waits_for=[ref("feed", 0, "extract")], retry_limit=2
    )
    wait["attempts"][:0] = step("wait", on(0, "01:00"), 60, "timeout")["attempts"]
    row = load_run(run("report", 0, wait, step("send", on(0, "02:41"), 10, after=["wait"]))).row
    answer = what_if(row, lambda kind: {"scale": ["feed/extract=0.3"]}.get(kind, []), Goal())
    assert "The replay keeps the try in which wait gave up, so the saving may be larger." in answer.notes()


def test_the_path_of_a_sensor_leads_to_a_target_that_is_run_again(watch):
    history(watch)
    watch.stop_at(on(0, "03:02"))
    feed(0)
    again = step("build", on(0, "03:00"), None, retry_limit=3)
    again["attempts"][:0] = step("build", on(0, "01:31"), 40)["attempts"]
    run("marts", 0, again, triggered_by=[ref("feed", 0, "extract")], run_type="triggered")
    waiting = report(0, waited=None)
    watch()
    path = explain(load_run(waiting)).full_path
    assert "marts/build" in [it.step.task.name for it in path.links]


@pytest.mark.parametrize("answer", ["explain", "what-if"])
def test_a_contained_run_whose_end_was_lost_is_not_the_cause_of_a_finished_one(watch, answer):
    for day in *DAYS, 0:
        watch.stop_at(on(day, "01:40"))
        outer = run("transform", day, step("dbt", on(day, "01:00"), 10))
        run(
            "shop",
            day,
            step("model", on(day, "01:01"), 8 if day else None),
            inside=ref("transform", day, "dbt"),
        )
    if answer == "explain":
        assert "has run for" not in said(outer)[0]
    else:
        assert what_if(load_run(outer).row, lambda kind: [], Goal()).replayed == pytest.approx(600, abs=5)

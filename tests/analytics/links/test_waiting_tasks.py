"""The forecast of tasks that wait for other runs, start them or contain them."""

from datetime import timedelta

import pytest

from tests.analytics.deliveries.days import on
from tests.analytics.links.nightly import (
    DAYS,
    card,
    due,
    feed,
    marts,
    parent,
    ref,
    run,
    step,
)


def loads(day, start, minutes):
    task = step("load", on(day, start), minutes, waits_for=[ref("feed", day, "extract")])
    return run("loads", day, task, planned_at=on(day, "01:00"), milestones=due("load", "03:00"))


@pytest.mark.parametrize(("now", "start"), [("02:32", "02:30"), ("02:25", "01:31")])
def test_a_running_task_that_had_waited_takes_its_usual_time(watch, now, start):
    watch.stop_at(on(0, now))
    for day in DAYS:
        feed(day)
        loads(day, "01:31", 60)
    feed(0, 89 if start == "02:30" else 30)
    going = loads(0, start, None)
    watch()
    assert abs(card(going).estimated_finish - on(0, start) - timedelta(hours=1)) < timedelta(minutes=10)


def test_a_task_that_has_begun_is_not_blocked_by_a_rerun_of_what_it_waited_for(watch):
    watch.stop_at(on(0, "02:00"))
    for day in DAYS:
        feed(day)
        loads(day, "01:31", 60)
    feed(0)
    going = loads(0, "01:31", None)
    again = step("extract", on(0, "01:50"), 5, "error")
    again["attempts"][:0] = step("extract", on(0, "01:00"), 30)["attempts"]
    run("feed", 0, again, state="error")
    watch()
    assert card(going).status != "blocked"


@pytest.mark.parametrize("other", ["has no history", "was skipped"])
def test_one_target_without_an_estimate_does_not_hide_the_others(watch, other):
    def both(day, minutes):
        targets = [ref("marts", day, "build"), *[ref("rates", day, "get")] * (day == 0)]
        wait = step("wait", on(day, "03:00"), minutes, sensor=True, waits_for=targets)
        send = step("send", minutes and on(day, "03:01"), minutes and 20, after=["wait"])
        return run("report", day, wait, send, planned_at=on(day, "03:00"), milestones=due("send", "04:00"))

    watch.stop_at(on(0, "03:01"))
    for day in DAYS:
        feed(day)
        marts(day, on(day, "01:31"), 80)
        both(day, 1)
    feed(0, 119)
    above = marts(0, on(0, "03:00"), None)
    get = (
        step("get", on(0, "03:00"), None)
        if other == "has no history"
        else step("get", None, None, state="skipped")
    )
    run("rates", 0, get)
    waiting = both(0, None)
    watch()
    assert card(waiting).estimated_finish > card(above).estimated_finish


def test_a_target_that_has_not_come_is_not_taken_for_done(watch):
    """It waits for two days of one feed. Today's usually runs from 03:10 to 05:00."""

    def weekly(day, minutes):
        wait = step(
            "wait",
            on(day, "03:00"),
            minutes,
            sensor=True,
            waits_for=[ref("late", day - it, "get") for it in (0, 1)],
        )
        send = step("send", minutes and on(day, "05:01"), minutes and 20, after=["wait"])
        return run("report", day, wait, send, planned_at=on(day, "03:00"), milestones=due("send", "06:00"))

    watch.stop_at(on(0, "03:01"))
    for day in range(-7, 0):
        run("late", day, step("get", on(day, "03:10"), 110), planned_at=on(day, "03:10"))
    for day in DAYS:
        weekly(day, 121)
    waiting = weekly(0, None)
    watch()
    assert card(waiting).estimated_finish > on(0, "05:00")


def test_a_run_that_is_started_and_awaited_begins_after_the_sensor_before_it(watch):
    watch.stop_at(on(0, "01:02"))
    for day in DAYS:  # the feed usually begins two hours earlier
        run("feed", day, step("extract", on(day - 1, "23:00"), 121))
        parent(day, 1.5, 90, sensor=True)  # as Airflow marks it
    above = run("feed", 0, step("extract", on(0, "01:00"), None))
    waiting = parent(0, None, None)
    watch()
    assert card(waiting).estimated_finish > card(above).estimated_finish + timedelta(minutes=80)


def test_a_task_that_waits_and_then_runs_dbt_keeps_the_time_of_dbt(watch):
    def transform(day, start):
        task = step("dbt", start, start and 60, waits_for=[ref("feed", day, "extract")])
        first = step("prepare", on(day, "01:00"), 1)
        if start:
            run(
                "shop",
                day,
                step("model", start + timedelta(minutes=1), 58),
                inside=ref("transform", day, "dbt"),
            )
        return run("transform", day, first, task, planned_at=on(day, "01:00"), milestones=due("dbt", "02:00"))

    watch.stop_at(on(0, "01:10"))
    for day in DAYS:
        feed(day)
        transform(day, on(day, "01:31"))
    feed(0, None)
    waiting = transform(0, None)
    watch()
    assert card(waiting).estimated_finish > on(0, "02:20")


def test_a_task_with_two_invocations_is_not_over_after_the_first(watch):
    def transform(day, minutes):
        inside = ref("transform", day, "dbt")
        run("seed", day, step("seed", on(day, "01:01"), 2), inside=inside)
        if minutes:
            run("shop", day, step("model", on(day, "01:04"), 55), inside=inside)
        return run("transform", day, step("dbt", on(day, "01:00"), minutes), milestones=due("dbt", "01:30"))

    watch.stop_at(on(0, "01:05"))
    for day in DAYS:
        transform(day, 60)
    going = transform(0, None)
    watch()
    assert card(going).estimated_finish > on(0, "01:50")


def test_a_history_of_instants_and_minutes_gives_a_forecast_of_hours_at_most(watch):
    watch.stop_at(on(0, "01:01"))
    for day, minutes in zip([*DAYS, 0], [0, 3, 0, 2, 0, 3, None], strict=True):
        going = run("odd", day, step("load", on(day, "01:00"), minutes), milestones=due("load", "04:00"))
    assert card(going).latest < on(0, "03:00")

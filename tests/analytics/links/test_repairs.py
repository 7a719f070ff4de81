"""Runs that someone starts by hand, and runs that do not come."""

from datetime import timedelta

import pytest

from analytics.compare.comparing import compare
from analytics.whatif.parsing import Goal
from monitor.lib.wording import plain
from monitor.models import Scenario, Source, SourceSchedule
from monitor.store.read import load_run
from tests.analytics.deliveries.days import on
from tests.analytics.links.nightly import (
    DAYS,
    card,
    due,
    feed,
    marts,
    ref,
    report,
    run,
    said,
    step,
    today,
)
from tests.builders import signed_in


def test_a_rerun_by_hand_unblocks_the_delivery(watch):
    def fed(day, key, start, minutes, outcome="finished", run_type="scheduled"):
        planned = {"planned_at": on(day, start)} if run_type == "scheduled" else {}
        return run(
            "feed", key, step("extract", on(day, start), minutes, outcome), run_type=run_type, **planned
        )

    watch.stop_at(on(0))
    for day in DAYS:
        fed(day, day, "01:00", 30)
        marts(day, on(day, "01:31"))
        report(day)
    watch()
    watch.stop_at(on(0, "01:11"))
    fed(0, 0, "01:00", 10, "error")
    watch()
    assert today().status == "blocked"
    watch.stop_at(on(0, "02:40"))
    fed(0, "manual", "01:20", 30, run_type="triggered")
    trigger = [ref("feed", "manual", "extract")]
    run("marts", 0, step("build", on(0, "01:51"), 40), triggered_by=trigger, run_type="triggered")
    watch()
    assert today().status != "blocked", today().card["text"]


def test_one_triggered_run_a_week_ago_is_no_habit(watch):
    def nightly(day):
        run(
            "report",
            day,
            step("send", on(day, "03:00"), 20),
            planned_at=on(day, "03:00"),
            schedule="0 3 * * *",
            milestones=due("send", "04:00"),
        )

    watch.stop_at(on(0))
    for day in DAYS:
        feed(day)
        nightly(day)
    run(
        "report",
        "once",
        step("send", on(-6, "01:31"), 20),
        triggered_by=[ref("feed", -6, "extract")],
        run_type="triggered",
    )
    watch()
    watch.stop_at(on(0, "02:59"))
    run("feed", 0, step("extract", on(0, "01:00"), 118, "error"), planned_at=on(0, "01:00"))
    watch()
    assert today().status != "blocked", today().card["text"]


def fed(day, start="01:00", minutes=30, outcome="finished", schedule="0 1 * * *"):
    more = {"planned_at": on(day, "01:00"), "run_type": "scheduled"} | (
        {"schedule": schedule} if schedule else {}
    )
    return run("feed", day, step("extract", on(day, start), minutes, outcome), **more)


def by_hand(scenario, task, start, minutes, outcome="finished"):
    return run(scenario, f"by hand {start}", step(task, start, minutes, outcome), run_type="triggered")


def of_the_day(day, waited):
    """Its sensor takes any run of that day."""
    target, start = {"scenario": "marts", "date": str(on(day).date())}, on(day, "01:00")
    wait = step("wait", start, waited, sensor=True, waits_for=[target])
    send = step("send", waited and start + timedelta(minutes=waited), waited and 20, after=["wait"])
    return run(
        "report", day, wait, send, planned_at=start, schedule="0 1 * * *", milestones=due("send", "04:00")
    )


def night(day, repaired=None, again="01:45"):
    later = on(day, again) - on(day, "01:00")
    fed(day, minutes=3 if repaired == "feed" else 30, outcome="error" if repaired == "feed" else "finished")
    if repaired == "feed":
        by_hand("feed", "extract", on(day, again), 30)
        trigger = [ref("feed", f"by hand {on(day, again)}", "extract")]
        run(
            "marts",
            day,
            step("build", on(day, "01:31") + later, 40),
            triggered_by=trigger,
            run_type="triggered",
        )
    elif repaired == "marts":
        trigger = [ref("feed", day, "extract")]
        run(
            "marts",
            day,
            step("build", on(day, "01:31"), 2, "error"),
            triggered_by=trigger,
            run_type="triggered",
        )
        by_hand("marts", "build", on(day, "01:31") + later, 40)
    else:
        marts(day, on(day, "01:31"))
    return of_the_day(day, 71.1 + (later.total_seconds() / 60 if repaired else 0))


def nights(watch, now, repaired=None, ago=1):
    watch.stop_at(on(0, now))
    for day in DAYS:
        night(day, repaired if day == -ago else None)


@pytest.mark.parametrize(("repaired", "ago"), [("feed", 1), ("feed", 2), ("marts", 1), ("marts", 3)])
def test_a_repair_on_an_earlier_night_does_not_hide_tonights_failure(watch, repaired, ago):
    nights(watch, "01:06", repaired, ago)
    fed(0, minutes=3, outcome="error")
    assert card(of_the_day(0, None)).text == "Needs a person: extract in feed failed"


@pytest.mark.parametrize(("repaired", "task"), [("feed", "extract"), ("marts", "build")])
def test_a_miss_after_a_repair_is_put_down_to_the_failure(watch, repaired, task):
    nights(watch, "06:00")
    late = night(0, repaired, "02:40")
    watch()
    assert said(late)[0] == (
        f"11 min 06 s late: {task} in {repaired} failed, and lost 1 h 40 min"
        " until a new run was started by hand."
    )
    assert (today().cause, today().cause_kind) == (said(late)[0], "upstream")


def test_nobody_is_needed_while_a_repair_is_running(watch):
    nights(watch, "01:20")
    fed(0, minutes=3, outcome="error")
    by_hand("feed", "extract", on(0, "01:05"), 1, "error")
    again = by_hand("feed", "extract", on(0, "01:10"), None)
    found = card(of_the_day(0, None))
    assert (found.status, found.blocker.run_id) == ("on_track", again)
    watch()
    assert "report" in [
        it["scenario"] for it in signed_in("viewer").get(f"/api/v1/runs/{again}/explain/").json()["impact"]
    ]


def test_an_experiment_that_fails_does_not_stand_for_the_regular_run(watch):
    nights(watch, "01:06")
    fed(0, minutes=None)
    by_hand("marts", "build", on(0, "01:02"), 1, "error")
    found = card(of_the_day(0, None))
    assert (found.status, found.blocker.label) == ("on_track", "extract in feed")


def test_a_feed_that_has_not_started_is_the_cause(watch):
    nights(watch, "01:40")
    waiting = of_the_day(0, None)
    assert said(waiting)[:2] == [
        "Running for 40 min: feed should have started 40 min ago, and has not.",
        "Its owner is feed team.",
    ]
    found = card(waiting)
    assert (found.status, found.notes[0][:46]) == (
        "at_risk",
        "feed should have started 40 min ago, and has n",
    )


def test_a_trigger_that_has_not_fired_is_the_cause(watch):
    nights(watch, "02:11")
    fed(0)
    assert said(of_the_day(0, None))[0].endswith(": marts should have started 40 min ago, and has not.")


def test_a_trigger_that_was_skipped_blocks(watch):
    nights(watch, "01:06")
    tasks = step("look", on(0, "01:00"), 1), step("extract", None, None, state="skipped")
    run("feed", 0, *tasks, planned_at=on(0, "01:00"), run_type="scheduled")
    assert card(of_the_day(0, None)).text == "Needs a person: extract in feed was skipped"


def followed(scheduled=True, heard_until=None):
    source = Source.objects.create(name="airflow", kind="airflow", current_as_of=heard_until)
    told = {"scheduled": scheduled, "cron": "0 1 * * *", "timezone": "UTC", "timezone_known": True}
    SourceSchedule.objects.create(scenario=Scenario.objects.get(name="feed"), source=source, **told)


def test_a_paused_feed_blocks_once_it_is_due(watch):
    nights(watch, "01:01")
    followed(scheduled=False)
    waiting = of_the_day(0, None)
    assert card(waiting).text == "Needs a person: feed is paused, or no longer scheduled"
    assert said(waiting)[0] == "Running for 1 min, and blocked: feed is paused, or no longer scheduled."


def test_a_run_that_was_left_out_will_not_come(watch):
    def waiting(day, minutes):
        wait = step("wait", on(day, "01:00"), minutes, sensor=True, waits_for=[ref("feed", day)])
        return run("report", day, wait, planned_at=on(day, "01:00"), milestones=due("wait", "04:00"))

    watch.stop_at(on(1, "01:40"))
    for day in DAYS:
        fed(day), waiting(day, 31)
    fed(1)
    assert card(waiting(0, None)).text == "Past its deadline: feed has left out the run that this waits for"


def test_compare_names_the_run_that_started_late(watch):
    nights(watch, "06:00")
    run("feed", 0, step("extract", on(0, "01:30"), 30), planned_at=on(0, "01:00"), run_type="scheduled")
    marts(0, on(0, "02:01"))
    late = load_run(of_the_day(0, 101.1)).row
    assert plain(compare(late, None, Goal()).causes[0].text) == "feed started 30 min later"


@pytest.mark.parametrize(("heard_until", "is_overdue"), [("00:59", False), ("01:39", True)])
def test_a_source_that_lags_may_have_started_the_feed(watch, heard_until, is_overdue):
    nights(watch, "01:40")
    followed(heard_until=on(0, heard_until))
    assert ("should have started" in said(of_the_day(0, None))[0]) == is_overdue


@pytest.mark.parametrize("feed_has", ["a day off", "no schedule", "a late start every day"])
def test_habit_alone_makes_no_feed_overdue(watch, feed_has):
    def waiting(day, minutes):
        wait = step("wait", on(day, "01:00"), minutes, sensor=True, waits_for=[{"scenario": "feed"}])
        return run("report", day, wait, planned_at=on(day, "01:00"), milestones=due("wait", "02:45"))

    other_days = ",".join(str(it) for it in range(7) if it != on(0).isoweekday() % 7)
    schedule = {"a day off": f"0 1 * * {other_days}", "no schedule": None}.get(feed_has, "0 1 * * *")
    watch.stop_at(on(0, "01:40"))
    for day in DAYS:
        late = 45 * ("late" in feed_has)
        fed(day, f"01:{late:02}", schedule=schedule), waiting(day, 31 + late)
    tonight = waiting(0, None)
    assert "should have" not in said(tonight)[0]
    assert card(tonight).status == "on_track"


@pytest.mark.parametrize("regular", ["never came", "skipped its trigger"])
def test_a_run_by_hand_stands_in_for_one_that_delivered_nothing(watch, regular):
    nights(watch, "01:20")
    if regular != "never came":
        tasks = step("look", on(0, "01:00"), 1), step("extract", None, None, state="skipped")
        run("feed", 0, *tasks, planned_at=on(0, "01:00"), run_type="scheduled")
    again = by_hand("feed", "extract", on(0, "01:10"), None)
    found = card(of_the_day(0, None))
    assert (found.status, found.blocker.run_id) == ("on_track", again)


def test_a_run_by_hand_for_an_old_date_repairs_nothing(watch):
    nights(watch, "01:20")
    fed(0, minutes=3, outcome="error")
    run("feed", "old", step("extract", on(0, "01:10"), None), run_type="triggered", date=on(-30).date())
    assert card(of_the_day(0, None)).status == "blocked"


def test_a_run_by_hand_at_the_next_regular_time_is_no_repair(watch):
    nights(watch, "06:00")
    fed(-1, minutes=3, outcome="error")
    by_hand("feed", "extract", on(0, "00:59"), 31)
    trigger = [ref("feed", f"by hand {on(0, '00:59')}", "extract")]
    run("marts", 0, step("build", on(0, "01:31"), 40), triggered_by=trigger, run_type="triggered")
    assert "by hand" not in said(of_the_day(0, 71.1))[0]

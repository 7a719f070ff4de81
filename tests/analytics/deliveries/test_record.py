"""When a delivery is due, which runs count for it, and what keeps its outcome."""

from datetime import date

import pytest

from analytics.deliveries.record import scenarios_behind
from analytics.deliveries.remarks import add_note
from analytics.models import Delivery, ExpectedRun, Tracking
from analytics.sla.keeper import Keeper, bring_up_to_date
from monitor.lib.refusals import Refusal
from monitor.models import PendingChange, Run, Scenario
from monitor.store.removal import remove_runs
from monitor.store.setting_deadlines import set_deadlines
from monitor.store.write import keep_alive
from tasker_site import retention
from tests.analytics.deliveries.days import expect, of_day, on, ran, record, told
from tests.builders import execute, file, imported, rows, rows_read_so_far, text_of
from tests.history import store_old_runs

NIGHTLY = "0 1 * * *"


@pytest.fixture(autouse=True)
def at_midnight(watch):
    watch.stop_at(on(0))


def test_a_run_that_starts_after_its_deadline_has_missed_it(watch, viewer):
    expect("11:28", schedule="27 11 * * *")
    watch(on(0, "11:40"))
    run = ran(on(0, "11:28:38"), 1, planned_at=on(0, "11:28:38"), run_type="triggered")
    assert (record(), of_day(0).cause_kind) == ({0: "missed", 1: "waiting"}, "late_start")
    (card,) = viewer.get(f"/api/v1/runs/{run}/explain/").json()["milestones"]
    assert (card["status"], card["text"], card["delivery"]) == (
        "missed",
        "1 min 38 s after its deadline",
        of_day(0).id,
    )


def test_without_a_schedule_a_rerun_after_the_deadline_does_not_meet_tomorrows(watch):
    for day in range(-5, 1):
        watch.stop_at(on(day, "02:00"))
        ran(on(day, "01:00"), fails=day == 0)
    expect()
    watch.stop_at(on(0, "09:00"))
    ran(on(0, "08:00"))
    assert (list(record().items())[-2:], of_day(0).reached_at) == (
        [(-1, "met"), (0, "missed")],
        on(0, "08:30"),
    )


def test_history_has_its_absent_days_but_not_those_since_it_ended(watch):
    for day in -30, -27, -29:
        ran(on(day, "01:00"), schedule=NIGHTLY)
        expect()
    assert (record(), watch()) == ({-30: "met", -29: "met", -28: "missed", -27: "met", 0: "waiting"}, [])
    assert (of_day(-28).cause, of_day(-28).run_id) == ("No run started.", None)
    watch(minutes=1)
    ran(on(-28, "01:00"), schedule=NIGHTLY)
    assert (record()[-28], of_day(-28).corrected_at, of_day(-28).cause) == ("met", on(0, "00:01"), None)


def test_history_from_before_a_change_of_schedule_has_no_false_absent_days():
    for day, clock in (-4, "03:00"), (-3, "03:00"), (-2, "01:00"), (-1, "01:00"):
        ran(on(day, clock), planned_at=on(day, clock), run_type="scheduled", schedule=NIGHTLY)
    expect("+1h")
    assert record() == {-4: "met", -3: "met", -2: "met", -1: "met", 0: "waiting"}


def test_the_first_deadline_reaches_history_only_by_choice():
    ran(on(-1, "01:00"))
    expect(schedule=NIGHTLY, history=False)
    assert record() == {0: "waiting"}


def test_the_hundred_and_first_run_of_a_history_is_recorded():
    for day in range(-130, 0):
        ran(on(day, "01:00"), 400 if day % 10 else 30)
    expect(schedule=NIGHTLY)
    assert [list(record().values()).count(it) for it in ("met", "missed", "waiting")] == [13, 117, 1]
    assert not PendingChange.objects.exists()
    assert not Delivery.objects.filter(status="missed", cause=None).exists()


def test_an_edit_moves_what_is_open_and_nothing_that_has_ended(watch):
    expect(schedule=NIGHTLY)
    for day in 0, 1:
        watch.stop_at(on(day, "05:30"))
        ran(on(day, "01:00"), None if day else 240)
    note = add_note(of_day(1), "on it", "operator")
    expect("04:00")
    assert (record(), of_day(0).deadline) == ({0: "met", 1: "late", 2: "waiting"}, on(0, "06:00"))
    assert list(of_day(1).notes.all()) == [note]
    expect("+2h", schedule="0 22 * * *")
    assert [(it.deadline, it.status) for it in Delivery.objects.order_by("deadline")] == [
        (on(0, "06:00"), "met"),
        (on(1, "03:00"), "late"),
        (on(2), "waiting"),
    ]


def test_history_that_comes_after_an_edit_gets_the_deadline_of_its_time():
    expect("06:00", schedule=NIGHTLY)
    expect("01:10")
    ran(on(-1, "01:00"))
    assert (of_day(-1).status, of_day(0).deadline) == ("met", on(0, "01:10"))


def test_a_zone_for_the_deadline_leaves_the_sources_schedule_alone():
    ran(on(-1, "01:00"), schedule=NIGHTLY)
    expect("15:00", timezone="Asia/Tokyo")
    assert (of_day(0).planned_at, of_day(0).deadline) == (on(0, "01:00"), on(0, "06:00"))


@pytest.mark.parametrize(
    ("calendar", "days"),
    [
        ({"weekdays": ["mon", "fri"]}, [3, 7, 10, 14, 17, 21, 24, 28]),
        ({"weekdays": ["wed"], "holidays": "NYSE"}, [5, 12, 26]),  # not Juneteenth
        (
            {"weekdays": ["sun"], "days_off": [date(2041, 6, 9)], "extra_days": [date(2041, 6, 4)]},
            [4, 16, 23, 30],
        ),
        ({"day_of_month": "last"}, [28]),
    ],
)
def test_a_calendar_says_which_days_are_due(watch, calendar, days):
    expect(schedule=NIGHTLY, **calendar)
    watch(on(27, "12:00"))
    assert [it.date.day for it in Delivery.objects.filter(date__month=6).order_by("date")] == days


def test_a_run_that_is_sent_task_by_task_is_not_met_before_its_usual_tasks_are_done(watch, viewer):
    for day in range(-3, 0):
        ran(on(day, "01:00"), 5, tasks="a b c d")
    expect(schedule=NIGHTLY)
    for number, name in enumerate("abcd"):
        watch.stop_at(on(0, f"01:{number + 1}0"))
        run = ran(on(0, f"01:{number}0"), 5, key="today", tasks=name)
        (card,) = viewer.get(f"/api/v1/runs/{run}/explain/").json()["milestones"]
        assert (card["status"] == "met", record()[0] == "met") == (name == "d", name == "d")
    assert (of_day(0).reached_at, of_day(0).corrected_at) == (on(0, "01:35"), None)


def test_a_run_of_a_few_chosen_tasks_meets_no_whole_run_but_may_bring_the_last_target(watch):
    for day in range(-3, 0):
        ran(on(day, "01:00"), tasks="a b c d")
    expect(schedule=NIGHTLY)
    watch.stop_at(on(0, "04:00"))
    ran(on(0, "03:00"), tasks="a", state="finished")
    assert (record()[0], of_day(0).has_run) == ("waiting", False)
    ran(on(0, "03:10"), tasks="b", state="finished")
    expect(tasks=["a", "b"])
    assert of_day(0).reached_at == on(0, "03:40")


def test_a_target_that_an_interrupted_run_lacks_is_missed(watch, viewer):
    ran(on(-2, "01:00"), tasks="load report")
    expect(tasks=["report"])
    run = ran(on(-1, "01:00"), state="cancelled")
    assert (record(), of_day(-1).cause_kind) == ({-2: "met", -1: "missed"}, "failure")
    (card,) = viewer.get(f"/api/v1/runs/{run}/explain/").json()["milestones"]
    assert (card["name"], card["status"], card["notes"]) == ("Done", "missed", ["This run lacks report."])


def test_a_run_that_never_ends_hides_no_later_miss_and_is_missed_once_stale(watch, viewer):
    expect("+30m", schedule="0 * * * *")
    watch.stop_at(on(0, "02:50"))
    lost, late = ran(on(0, "01:00"), None), ran(on(0, "02:00"), 45)
    watch()
    cards = viewer.get("/api/v1/milestones/").json()["results"]
    assert [(it["run"], it["status"]) for it in cards] == [(lost, "late"), (late, "missed")]
    assert "15 min after its deadline" in text_of(viewer.get("/"))
    watch(on(0, "20:00"))
    keep_alive(Run.objects.filter(id=lost))
    assert [(watch(on(1, at)), Delivery.objects.get(run_id=lost).status)[1] for at in ("19:00", "21:00")] == [
        "late",
        "missed",
    ]


def test_a_delivery_outlives_its_runs_and_keeps_their_notes(watch, viewer):
    for day in -40, -39, -1:
        run = ran(on(day, "01:00"), 400 if day == -39 else 30, note=f"from the source {day}")
        add_note(Run.objects.get(id=run), f"by hand {day}", "operator")
    expect()
    assert sum(number for _, number in retention.prune(on(-30))) == 2
    ran(on(-40, "01:00"), fails=True, key="found later")
    first, second, _ = viewer.get("/api/v1/deliveries/").json()["results"]
    assert (first["status"], first["run"], second["status"], second["cause_kind"]) == (
        "met",
        None,
        "missed",
        "slower_work",
    )
    assert {it["text"] for it in second["notes"]} == {"from the source -39", "by hand -39"}
    assert rows("SELECT jsonb_array_length(notes) AS n FROM tasker_deliveries") == [{"n": 2}] * 3


def test_removing_runs_takes_their_history_along(watch):
    runs = {day: ran(on(day, "01:00")) for day in (-9, -7, -6, -5)}
    expect(schedule=NIGHTLY)
    remove_runs(Run.objects.filter(id__in=[runs[-9], runs[-6]]))
    assert record() == {-7: "met", -6: "missed", -5: "met", 0: "waiting"}
    assert of_day(-6).corrected_at == on(0)
    remove_runs(Run.objects.all())
    assert (record(), told()) == ({0: "waiting"}, [])


def test_a_corrected_file_corrects_the_outcome(watch):
    def night(end):
        return file("nightly.csv", f"run,task,start,end\n1,load,2041-06-01 01:00,2041-06-01 {end}\n")

    imported(night("07:00"))
    expect()
    assert record() == {-2: "missed"}
    watch(minutes=1)
    imported(night("05:00"), conflicts="replace")
    assert (record(), of_day(-2).corrected_at) == ({-2: "met"}, on(0, "00:01"))


def test_a_scenario_without_deadlines_leaves_little_behind(watch):
    ran(on(-1, "01:00"), scenario="plain")
    ran(on(-1, "23:00"), schedule="0 * * * *")
    for day in range(6):
        watch(on(day, "12:00"))
    assert (Tracking.objects.count(), PendingChange.objects.count()) == (1, 0)
    assert ExpectedRun.objects.count() < 60


def test_after_an_import_one_change_does_not_read_the_history():
    store_old_runs(500)
    execute("ANALYZE")  # while the queue is long
    execute("TRUNCATE monitor_pendingchange")
    execute("UPDATE pg_class SET reltuples = 5000, relpages = 1 WHERE relname = 'monitor_pendingchange'")
    ran(on(-1, "01:00"), scenario="plain")
    before = rows_read_so_far()
    assert scenarios_behind() == []
    assert rows_read_so_far() - before < 100


def test_a_scenario_that_cannot_be_recorded_holds_up_no_other_and_is_told_of(monkeypatch, viewer):
    monkeypatch.setattr("analytics.deliveries.record.AFTER_A_FAULT", 0)
    milestones = [{"name": "Done", "tasks": ["load"], "deadline": "+1h"}]
    broken, _ = (ran(on(-it, "01:00"), scenario=str(it), milestones=milestones) for it in (2, 1))
    Run.objects.filter(id=broken).update(timezone="Nowhere")
    with pytest.raises(Refusal, match="cannot be recorded"):
        Keeper().step()
    assert "The deadlines of 2 are still being recorded" in text_of(viewer.get("/sla/"))
    assert [viewer.get("/api/v1/sla/", {"scenario": it}).status_code for it in "12"] == [200, 503]
    assert record() == {-1: "met"}
    Run.objects.update(timezone="UTC")
    assert (Keeper().step() > 0, record()) == (True, {-2: "met", -1: "met"})


@pytest.mark.parametrize(
    ("terms", "rerun_at", "more"),
    [
        ({"schedule": NIGHTLY}, on(4, "19:45"), {}),
        ({"schedule": NIGHTLY, "weekdays": ["mon", "tue", "wed", "thu", "fri"]}, on(5, "09:00"), {}),
        ({}, on(4, "19:45"), {}),
        ({}, on(4, "08:00"), {"planned_at": on(4, "08:00")}),
    ],
)
def test_a_second_try_counts_for_the_night_that_failed_and_not_for_the_next(watch, terms, rerun_at, more):
    expect(**terms)
    for day in range(5):
        watch(on(day, "02:00"), forecasting=False)
        ran(on(day, "01:00"), fails=day == 4)
    watch(on(5, "10:00"), forecasting=False)
    run = ran(rerun_at, 10, **more)
    assert (of_day(4).status, of_day(4).run_id, list(record().values()).count("met")) == ("missed", run, 4)


def test_a_small_run_beside_the_real_one_does_not_meet_its_deadline(watch):
    for day in range(-3, 0):
        ran(on(day, "01:00"), tasks="a b c d")
    expect(schedule=NIGHTLY)
    watch.stop_at(on(0, "07:00"))
    ran(on(0, "01:01"), 1, tasks="a", state="finished")
    ran(on(0, "01:00"), tasks="a b c d", fails=True)
    assert record()[0] == "missed"


def test_a_new_milestone_invents_no_misses_where_runs_were_pruned():
    for day in range(-6, 0):
        ran(on(day, "01:00"))
    expect(schedule=NIGHTLY)
    list(retention.prune(on(-2)))
    set_deadlines(
        Scenario.objects.all(), {}, [{"name": "Load", "tasks": ["load"], "deadline": "05:00"}], "admin"
    )
    bring_up_to_date()
    assert [it.status for it in Delivery.objects.filter(milestone="Load").order_by("deadline")] == [
        "met",
        "met",
        "waiting",
    ]


def test_a_new_schedule_invents_no_misses_in_the_past(watch):
    ran(on(-1, "01:00"))
    expect("+1h", schedule=NIGHTLY)
    watch(on(0, "02:00"))
    ran(on(0, "01:00"))
    expect("+1h", schedule="0 1,7,13,19 * * *")
    ran(on(-2, "01:00"), key="found later")
    bring_up_to_date()
    assert not Delivery.objects.filter(status="missed").exists()


def test_a_schedule_that_was_set_long_before_the_record_was_made_has_been_owed_since(watch):
    watch.stop_at(on(-20))
    ran(on(-6, "01:00"))
    set_deadlines(
        Scenario.objects.all(), {"schedule": NIGHTLY}, [{"name": "Done", "deadline": "06:00"}], "admin"
    )
    watch.stop_at(on(-3))
    assert record() == {-6: "met", -5: "missed", -4: "late", -3: "waiting"}


@pytest.mark.parametrize("live", [False, True])
def test_a_pipeline_that_has_shrunk_still_meets_its_deadline_and_one_cut_short_does_not(watch, live):
    expect(schedule=NIGHTLY)
    for day, tasks in enumerate(["a b c d"] * 4 + ["a", "a b c d", "e", "e", "e"]):
        watch.stop_at(on(day if live else 9, "03:00"))
        ran(on(day, "01:00"), tasks=tasks, heard_at=on(day, "03:00"))
        if live:
            bring_up_to_date()
    watch.stop_at(on(9, "04:00"))
    assert list(record().values())[:9] == ["met"] * 4 + ["missed"] + ["met"] * 4


def test_a_milestone_that_is_renamed_keeps_its_record_and_its_alerts(watch):
    ran(on(-1, "01:00"))
    expect(schedule=NIGHTLY)
    assert "milestone_missed" in watch(on(0, "06:10"))
    renamed = [{"name": "Ready", "deadline": "06:00"}]
    set_deadlines(Scenario.objects.all(), {}, renamed, "admin", removing=lambda _: True)
    assert (watch(), record()) == ([], {-1: "met", 0: "late", 1: "waiting"})
    assert set(Delivery.objects.values_list("milestone", flat=True)) == {"Ready"}


def test_late_word_that_an_overdue_run_was_in_time_says_that_it_corrects(watch):
    expect(schedule=NIGHTLY)
    watch.stop_at(on(0, "05:00"))
    ran(on(0, "01:00"), None)
    watch(on(0, "06:10"))
    ran(on(0, "01:00"), 290)
    assert (watch(), of_day(0).status, of_day(0).corrected_at) == (
        ["milestone_recovered"],
        "met",
        on(0, "06:10"),
    )

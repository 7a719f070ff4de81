"""Each trouble alerts, and alerts once."""

from datetime import timedelta

import pytest
from django.db import transaction
from hypothesis import given, settings
from hypothesis import strategies as st

from analytics.alerts import ledger
from analytics.models import Alert, Delivery, Notification, Receiver
from monitor.documents.validation import validated
from monitor.store.write import store
from tests.analytics.deliveries.days import expect, of_day, on, ran, told
from tests.builders import signed_in, text_of

NIGHTLY, JSON = "0 1 * * *", "application/json"


@pytest.fixture(autouse=True)
def at_midnight(watch):
    watch.stop_at(on(0))


def test_a_failure_that_another_run_makes_good_is_one_warning_and_one_recovery(watch):
    expect(schedule=NIGHTLY, zone="Asia/Tokyo", deadline="15:00")
    watch.stop_at(on(0, "02:00"))
    ran(on(0, "01:00"), fails=True)
    watch()
    ran(on(0, "01:40"), 10)
    for _ in range(5):
        watch(seconds=5)
    assert told() == ["at_risk", "recovered"]
    assert (
        Alert.objects.get(kind="milestone_recovered").title == "nightly: “Done” met its deadline of 15:00 JST"
    )


def test_an_early_run_that_has_met_it_leaves_nothing_to_wait_for(watch):
    expect(schedule=NIGHTLY)
    watch.stop_at(on(0, "00:55"))
    ran(on(0, "00:40"), 10)
    assert [watch(on(0, at)) for at in ("01:30", "05:59", "06:01")] == [[], [], []]


def test_each_of_five_late_runs_that_are_sent_together_alerts(watch):
    watch.stop_at(on(0, "02:00"))
    milestones = [{"name": "Done", "tasks": ["load"], "deadline": "+5m"}]
    for minute, took in (10, 6), (15, 6), (20, 6), (25, 6), (30, 6), (40, 2):
        ran(on(0, f"01:{minute}"), took, planned_at=on(0, f"01:{minute}"), milestones=milestones)
    assert (watch(), watch()) == (["milestone_missed"] * 5, [])


def test_an_absent_run_misses_each_day_and_has_not_started_once(watch, viewer):
    ran(on(-1, "01:00"), source_system="tasker")
    expect(schedule=NIGHTLY)
    for day in 0, 1:
        for at in "02:30", "05:50", "06:00:03", "23:00":
            watch(on(day, at))
    assert (told(), Alert.objects.filter(kind="run_not_started").count()) == (["at_risk", "missed"] * 2, 1)
    missed = Alert.objects.filter(kind="milestone_missed").latest("id")
    assert "Its run was due to start at 01:00 UTC, and has not." in missed.cause
    assert "No run has come for it." in text_of(viewer.get(missed.page))


def test_a_run_that_is_heard_of_just_after_its_deadline_raises_nothing(watch):
    expect(schedule=NIGHTLY)
    watch.stop_at(on(0, "05:00"))
    ran(on(0, "01:00"), None)
    watch(on(0, "06:00:02"))
    ran(on(0, "01:00"), 299.99)
    assert (watch(seconds=1), of_day(0).status, told()) == ([], "met", [])


@settings(max_examples=25)
@given(st.lists(st.sampled_from([0.0, 0.0, 0.1, 0.6, "blocked"]), max_size=9), st.booleans())
def test_whatever_the_forecast_does_its_alerts_never_alternate(watch, forecasts, is_met):
    wanted, safe_for = [], 0
    with transaction.atomic():
        watch.stop_at(on(0))
        watch.restart()
        expect(schedule=NIGHTLY)
        watch.stop_at(on(0, "01:00"))
        ran(on(0, "01:00"), None)
        watch()
        for it in forecasts:
            status = {"blocked": "blocked", 0.6: "late"}.get(it, "on_track")
            card = of_day(0).card | {"status": status, "miss_probability": None if it == "blocked" else it}
            Delivery.objects.filter(id=of_day(0).id).update(card=card, status=status)
            watch(forecasting=False, minutes=6)
            safe_for = safe_for + 1 if it == 0 and wanted else 0
            if "recovered" not in wanted:
                if it == "blocked" and it not in wanted:
                    wanted.append("blocked")
                elif it == 0.6 and not wanted:
                    wanted.append("at_risk")
                elif safe_for == 2:
                    wanted.append("recovered")
        watch.stop_at(on(0, "06:30"))
        ran(on(0, "01:00"), 200 if is_met else 320)
        watch(forecasting=False)
        wanted += ["recovered"] * bool(wanted and "recovered" not in wanted) if is_met else ["missed"]
        assert told() == [it.replace("blocked", "at_risk") for it in wanted]
        transaction.set_rollback(True)


def test_no_failure_is_left_out_or_pushed_out_by_others(watch):
    def fail(names):
        attempt = {"started_at": on(0), "finished_at": on(0) + timedelta(seconds=9), "outcome": "error"}
        task = {"name": "a", "retry_limit": 1, "attempts": [attempt]}
        store(
            [
                validated({"scenario": name, "key": str(key), "tasks": [task]})
                for key, name in enumerate(names)
            ]
        )
        return watch(forecasting=False, minutes=1).count("run_blocked")

    assert (fail(f"scenario {n}" for n in range(150)), fail(["another"] * 100)) == (150, 100)
    assert Alert.objects.filter(kind="run_blocked", ended_at=None).count() == 250


def failed_tonight(watch):
    Receiver.objects.create(name="team", url="json://127.0.0.1:1", kinds=["run_blocked", "milestone_missed"])
    expect(schedule=NIGHTLY)
    watch.stop_at(on(0, "02:00"))
    ran(on(0, "01:00"), fails=True)
    watch()
    return Alert.objects.get(kind="run_blocked")


def test_a_silence_beside_an_alert_covers_its_trouble_whatever_the_kind_and_not_the_next(watch):
    alert = failed_tonight(watch)
    assert (
        signed_in("operator").post("/api/v1/silences/", {"alert": alert.id, "hours": 48}, JSON).status_code
        == 201
    )
    assert (watch(on(0, "06:01")), Notification.objects.count()) == (["milestone_missed"], 0)
    watch.stop_at(on(1, "02:00"))
    ran(on(1, "01:00"), fails=True)
    watch()
    assert [it.alert.kind for it in Notification.objects.all()] == ["run_blocked"]


def test_the_others_see_who_has_a_trouble_on_its_later_alerts_too(watch, viewer, operator):
    address = f"/api/v1/alerts/{failed_tonight(watch).id}/acknowledgement/"
    assert (viewer.post(address).status_code, operator.post(address).json()["acknowledged_by"]) == (
        403,
        "operator",
    )
    watch(on(0, "06:01"))
    assert Alert.objects.get(kind="milestone_missed").acknowledged_by == "operator"
    assert "operator has it, since 02:00" in text_of(viewer.get("/alerts/"))
    operator.delete(address)
    assert not Alert.objects.exclude(acknowledged_by="").exists()


def test_an_excused_delivery_raises_nothing(watch, operator):
    expect(schedule=NIGHTLY)
    operator.post(f"/api/v1/deliveries/{of_day(0).id}/excuse/", {"reason": "planned work"}, JSON)
    assert (watch(on(0, "06:01")), of_day(0).status) == ([], "excused")


def test_a_first_runs_overdue_retry_blocks_it_by_the_clock_alone(watch):
    watch.stop_at(on(0, "01:02"))
    attempt = {"started_at": on(0, "01:00"), "finished_at": on(0, "01:01"), "outcome": "error"}
    store(
        [validated({"scenario": "nightly", "key": "1", "tasks": [{"name": "load", "attempts": [attempt]}]})]
    )
    expect()
    assert (watch(), of_day(0).status) == ([], "waiting")
    assert (watch(minutes=15), of_day(0).status) == (["milestone_at_risk"], "blocked")


def test_a_failure_that_alerts_before_its_run_is_filed_is_the_same_trouble_as_its_miss(watch):
    expect(schedule=NIGHTLY)
    watch.stop_at(on(0, "02:00"))
    ran(on(0, "01:00"), fails=True)
    next(it for it in watch.checks if it.kinds == "run_blocked").run()
    ledger.acknowledge(Alert.objects.get(), "operator")
    watch(on(0, "06:01"))
    assert Alert.objects.get(kind="milestone_missed").acknowledged_by == "operator"

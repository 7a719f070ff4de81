"""What the forecast and the alerts make of the nightly estate."""

import pytest

from analytics.models import Alert, Receiver
from tests.analytics.deliveries.days import on
from tests.analytics.links.nightly import (
    feed,
    history,
    marts,
    report,
    run,
    sent,
    step,
    today,
)


@pytest.fixture(autouse=True)
def earlier_nights(watch):
    history(watch)


def test_a_delivery_is_at_risk_while_only_its_first_feed_is_running(watch, viewer):
    everyone = Receiver.objects.create(name="everyone", url="json://127.0.0.1")
    watch.stop_at(on(0, "01:20"))
    running = feed(0, None)
    assert (watch(), today().is_current) == ([], False)
    (hit, *_) = viewer.get(f"/api/v1/runs/{running}/explain/").json()["impact"]
    assert hit["fix_by"][11:16] in ("02:55", "02:56")  # 04:00, less the send, the build and its start

    assert (watch(on(0, "02:30")), watch(seconds=5)) == ([], ["milestone_at_risk"] * 2)
    card = today().card
    assert (today().status, card["blocker"]["label"]) == ("at_risk", "extract in feed")
    assert card["notes"][0] == "extract in feed has run for 1 h 30 min, against a usual 29 min."
    assert card["earliest"] > on(0, "03:30").isoformat()
    (alert,) = Alert.objects.filter(notifications__receiver=everyone)
    assert "That also puts at risk: “Sent” of" in alert.cause
    assert "Its run is due to start at 03:00 UTC." in alert.cause
    assert "is due to start" in viewer.get("/").content.decode()

    feed(0, 91)
    marts(0, on(0, "02:32"), None)
    watch(on(0, "02:33"))
    assert (today().status, today().card["blocker"]["label"]) == ("waiting", "build in marts")
    assert today().card["estimated_finish"][11:15] == "03:3"


def test_a_failure_blocks_what_has_not_begun_and_the_sensors_that_time_out_are_no_news(watch):
    everyone = Receiver.objects.create(name="everyone", url="json://127.0.0.1")
    own = Receiver.objects.create(name="report", url="json://127.0.0.1", scenarios=["report"])
    watch.stop_at(on(0, "01:11"))
    feed(0, 10, "error")
    watch()
    assert today().card["text"] == "Needs a person: extract in feed failed"
    assert today().card["notes"][0] == "Its owner is feed team."
    watch.stop_at(on(0, "03:31"))
    for name in "report", "audit_pack":
        report(0, name, 30, outcome="timeout")
    watch()
    assert [it for it in sent(everyone) if it[1] != "health"] == [("default:feed", "run_blocked")]
    assert sent(own) == [("default:report", "milestone_at_risk"), ("default:report", "run_blocked")]
    assert (
        "It waits in vain, because extract in feed failed"
        in Alert.objects.filter(subject="default:report").last().cause
    )


def test_a_failure_that_it_does_not_need_or_of_another_day_blocks_nothing(watch, viewer):
    watch.stop_at(on(0, "01:20"))
    tasks = step("extract", on(0, "01:00"), None), step("audit", on(0, "01:00"), 1, "error")
    failing = run("feed", 0, *tasks, planned_at=on(0, "01:00"))
    run("feed", "rerun", step("extract", on(-1, "12:00"), 1, "error"), step("audit", on(-1, "12:00"), 1))
    watch()
    assert today().status == "waiting"
    assert viewer.get(f"/api/v1/runs/{failing}/explain/").json()["impact"] == []
    assert "Downstream" not in "".join(Alert.objects.values_list("cause", flat=True))


def test_what_if_on_a_running_report_changes_a_run_that_has_yet_to_start(watch, viewer):
    watch.stop_at(on(0, "03:05"))
    feed(0, None)
    waiting = report(0, waited=None)
    watch()
    explained = viewer.get(f"/api/v1/runs/{waiting}/explain/").json()
    assert explained["diagnosis"][0].startswith("Running for 5 min: extract in feed has run for 2 h 05 min")
    steps = [(it["scenario"], it["run"] is None, it["predicted"]) for it in explained["full_path"]["tasks"]]
    assert steps == [("feed", False, True), ("marts", True, True), *[("report", False, True)] * 2]
    answer = viewer.get(f"/api/v1/runs/{waiting}/whatif/?scale=marts/build=0.5").json()
    assert (answer["saves"], answer["error"]) == (
        pytest.approx(20.5 * 60, abs=90),
        pytest.approx(0, abs=0.01),
    )
    for page in "", "whatif/?scale=marts/build=0.5", "compare/":
        assert viewer.get(f"/runs/{waiting}/{page}").status_code == 200


def test_compare_adds_up_where_only_one_of_the_paths_crosses(watch, viewer):
    watch.stop_at(on(0, "05:00"))
    feed(0, 150)
    marts(0, on(0, "03:31"))
    late = report(0, waited=71.1)
    watch()
    compared = viewer.get(f"/api/v1/runs/{late}/compare/").json()
    assert compared["difference"] == pytest.approx(71 * 60)
    assert sum(it["seconds"] for it in compared["causes"]) == pytest.approx(compared["difference"])
    assert [(it["cause"], it["tasks"]) for it in compared["causes"][:2]] == [
        ("slower", ["feed/extract"]),
        ("slack", []),
    ]
    assert today().cause.startswith("31 min 06 s late: extract in feed took 2 h 30 min")


def test_an_effect_waits_a_moment_for_the_alert_of_its_cause(watch):
    everyone = Receiver.objects.create(name="everyone", url="json://127.0.0.1")
    watch.stop_at(on(0, "01:11"))
    feed(0, 10, "error")
    failures = watch.checks.pop(0)
    assert "milestone_at_risk" not in watch()
    watch.checks.insert(0, failures)
    assert watch(seconds=5).count("milestone_at_risk") == 2
    assert [it for it in sent(everyone) if it[1] != "health"] == [("default:feed", "run_blocked")]

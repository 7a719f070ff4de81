"""Each cycle of a real estate gets its true answer."""

import pytest

from analytics.models import Alert, Delivery, Notification, Receiver
from monitor.models import Scenario
from tests.analytics.links.estate import Estate, clock, run_of
from tests.builders import text_of


@pytest.fixture
def estate(watch):
    found = Estate(watch)
    found.until("11:14:50")
    found.set_deadline()
    return found


def ask(client, scenario, cycle, what="explain", **query):
    return client.get(f"/api/v1/runs/{run_of(scenario, cycle).id}/{what}/", query).json()


def steps(path):
    return [f"{it['scenario']}.{it['label']}" for it in path["tasks"]]


def test_healthy_cycles_raise_nothing_and_the_report_never_ends_before_its_feeds(estate, viewer):
    for moment in "11:15:03", "11:15:09", "11:15:20", "11:15:35":
        assert estate.until(moment) == []
        (card,) = ask(viewer, "reporting", "11:15")["milestones"]
        feeds = ask(viewer, "ingest", "11:15")["milestones"][0]["estimated_finish"]
        assert (card["status"], card["earliest"] > feeds) == ("on_track", True)
    assert estate.until("11:17:50") == []
    path = ask(viewer, "reporting", "11:06")["full_path"]
    assert list(dict.fromkeys(it["scenario"] for it in path["tasks"])) == [
        *("ingest", "transform", "shop", "publish", "reporting")
    ]
    assert sum(it["wait"] + it["retry"] + it["work"] for it in path["tasks"]) == pytest.approx(
        path["duration"]
    )
    (sensor,) = (it for it in path["tasks"] if it["name"] == "wait_for_publish")
    assert (sensor["work"], sensor["gain"], sensor["wait"] < 4) == (0, 0, True)


def test_a_slow_model_two_dags_away_is_the_cause_everywhere(estate, viewer):
    estate.until("11:20:50")
    explained = ask(viewer, "reporting", "11:18")
    assert explained["diagnosis"][0] == (
        "Finished in 2 min 09 s: fct_orders in shop took 1 min 20 s, against a usual 3.3 s."
    )
    assert explained["critical_path"]["tasks"][0]["name"] == "wait_for_publish"
    assert "(fct_orders in shop)" in ask(viewer, "reporting", "11:18", "compare")["text"]
    advice = ask(viewer, "reporting", "11:18", "advice")["advice"]
    assert advice[0]["text"] == "Make fct_orders in shop twice as fast: that saves 40 s."
    assert not [it for it in advice if "wait_for_publish" in it["text"] or "dbt_build" in it["text"]]
    assert "40 s less" in text_of(viewer.get(advice[0]["page"]))
    assert ask(viewer, "reporting", "11:18", "whatif", duration="fct_orders=3s")["saves"] == pytest.approx(
        77, abs=1
    )
    # Past 3.6 s, the other extract takes over.
    for name in "ingest/extract_orders", "ingest.extract_orders", "extract_orders":
        assert ask(viewer, "reporting", "11:18", "whatif", scale=f"{name}=0")["saves"] == pytest.approx(
            3.6, abs=0.3
        )
    bottlenecks = text_of(viewer.get("/stats/bottlenecks/?name=reporting&period=8760"))
    assert "fct_orders in shop gains the most" in bottlenecks


def test_structured_dbt_events_lead_to_the_model_and_no_further(estate, viewer):
    estate.until("11:23")
    explained = ask(viewer, "reporting", "11:21")
    assert "fct_orders in shop" in explained["diagnosis"][0]
    assert not [it for it in steps(explained["full_path"]) if ".sql." in it]
    assert not Scenario.objects.filter(name__startswith="model.").exists()


def test_a_failed_model_blocks_the_report_and_is_one_alert(estate, viewer):
    everyone = Receiver.objects.create(name="everyone", url="json://127.0.0.1")
    finance = Receiver.objects.create(name="finance", url="json://127.0.0.1", scenarios=["reporting"])
    estate.until("11:24:15")
    Notification.objects.all().delete()
    estate.until("11:24:24")
    blocked = "fct_margin in shop failed, inside dbt_build in transform"
    explained = ask(viewer, "reporting", "11:24")
    assert explained["diagnosis"][0] == f"Running for 23 s, and blocked: {blocked}."
    assert "Its owner is analytics." in explained["diagnosis"]
    delivery = Delivery.objects.get(deadline=clock("11:26:10"))
    assert (delivery.status, delivery.card["text"]) == ("blocked", f"Needs a person: {blocked}")

    (cause,), (own,) = (Alert.objects.filter(notifications__receiver=it) for it in (everyone, finance))
    assert (cause.subject, own.subject) == ("default:transform", "default:reporting")
    assert "fct_margin in shop failed inside it" in cause.cause
    assert "“Report” of reporting (finance), due 11:26:10 UTC: run this again by 11:25:" in cause.cause
    assert blocked in own.cause

    estate.until("11:24:40")
    for scenario in "transform", "shop":
        hits = ask(viewer, scenario, "11:24")["impact"]
        assert [(it["scenario"], it["milestone"]) for it in hits] == [
            ("reporting", "Report"),
            ("publish", None),
        ]
        assert "Report of reporting finance" in text_of(
            viewer.get(run_of(scenario, "11:24").get_absolute_url())
        )

    estate.until("11:26:59")
    late = "33 s late: fct_margin in shop failed, and dbt_build in transform lost 2 min 05 s"
    late += " until it was run again."
    assert ask(viewer, "reporting", "11:24")["diagnosis"][0] == late
    delivery.refresh_from_db()
    assert (delivery.cause, delivery.cause_kind) == (late, "upstream")
    then = ask(viewer, "reporting", "11:24", at=clock("11:25").isoformat())
    assert (then["milestones"][0]["status"], then["milestones"][0]["blocker"]) == (
        "blocked",
        "shop/model.shop.fct_margin",
    )


def test_a_failed_ingest_blocks_the_report_before_the_runs_between_exist(estate, viewer):
    estate.until("11:26:59")
    estate.until("11:27:09")
    explained = ask(viewer, "reporting", "11:27")
    assert explained["milestones"][0]["text"] == "Needs a person: extract_orders in ingest failed"
    assert [it["upstream"]["run"] is None for it in explained["links"]].count(True) == 2
    task = run_of("reporting", "11:27").tasks.get(state="running")
    assert "extract_orders in ingest failed. Its owner is ingest." in text_of(
        viewer.get(task.get_absolute_url())
    )
    estate.until("11:28:45")
    assert Delivery.objects.get(deadline=clock("11:29:10")).status != "blocked"
    estate.until("11:29:30")
    assert ask(viewer, "reporting", "11:27")["diagnosis"][0] == (
        "Finished in 2 min 05 s: extract_orders in ingest failed, and lost 1 min 30 s until it was run again."
    )

"""Release 0.1.0 stored these runs of the two files of dbt-ol's events in tests/samples/estate."""

import gzip
import json

import pytest
from django.core.management import call_command

from analytics.models import Delivery, Note, Receiver
from analytics.sla.keeper import bring_up_to_date
from monitor.models import Milestone, Run, Scenario
from monitor.store.read import load_run
from monitor.store.setting_deadlines import set_deadlines
from tests.airflow import recorded_events
from tests.builders import ROOT, by_name, file, imported, save, task

OLD_RUNS = gzip.decompress((ROOT / "tests/releases/0.1.0/dbt-ol-runs.json.gz").read_bytes())
REVENUE = "model.shop.rpt_revenue"


@pytest.fixture
def old(db):
    imported(file("runs.json", OLD_RUNS.replace(b"2026-12-31", b"2026-03-14")))
    return Scenario.objects.get(name="dbt-run-shop")


def runs_of(name):
    return [load_run(it.id).document for it in Run.objects.filter(scenario__name=name).order_by("listed_at")]


def test_both_modes_become_one_history_with_the_names_of_the_artifacts(old, capsys, viewer):
    call_command("join-dbt", "--dry-run")
    assert Run.objects.count() == 13
    call_command("join-dbt")
    assert "dbt-run-shop → shop: 2 runs." in capsys.readouterr().out
    plain, structured = map(by_name, runs_of("shop"))
    assert {it for it in plain if it.startswith("model.")} == {
        it for it in structured if it.startswith("model.")
    }
    assert sorted(Scenario.objects.values_list("name", flat=True)) == ["shop", "transform.dbt_build"]
    for run in Run.objects.filter(scenario__name="shop"):
        assert (
            viewer.get(f"/api/v1/runs/{run.id}/explain/").json()["critical_path"]["tasks"][-1]["name"]
            == REVENUE
        )
    call_command("join-dbt")
    assert capsys.readouterr().out == "Nothing is stored under the old names.\n"


def test_an_invocation_that_is_there_already_is_not_stored_twice(old):
    text = json.dumps(recorded_events("estate/dbt-ol-plain")).replace("2026-12-31", "2026-03-14")
    imported(file("events.json", text))
    call_command("join-dbt")
    assert len(runs_of("shop")) == 2


def test_deadlines_notes_and_receivers_follow_and_the_past_stays_on_record(old):
    milestone = {"name": "Revenue", "tasks": ["wh.shop.shop.rpt_revenue.build.run"], "deadline": "+10s"}
    set_deadlines([old], {}, [milestone], "tester")
    bring_up_to_date(60)
    record = list(Delivery.objects.order_by("id").values_list("id", "status", "reached_at"))
    Note.objects.create(run_id=old.runs.earliest("listed_at").id, who="tester", text="slow disk")
    Receiver.objects.create(name="data", scenarios=["dbt-run-*"])
    call_command("join-dbt")
    bring_up_to_date(60)
    moved = Milestone.objects.get()
    assert (moved.expectation.scenario.name, moved.tasks, moved.deadline) == ("shop", [REVENUE], "+10s")
    assert list(Delivery.objects.order_by("id").values_list("id", "status", "reached_at")) == record != []
    assert not Delivery.objects.filter(is_current=True).exists()
    assert Run.objects.get(id=Note.objects.get().run_id).scenario.name == "shop"
    assert Receiver.objects.get().scenarios == ["dbt-run-*", "shop"]


def test_another_job_at_the_same_time_and_a_job_that_is_not_dbts_stay_what_they_are(old):
    imported(
        file(
            "runs.json",
            OLD_RUNS.replace(b"2026-12-31", b"2026-03-14").replace(b"dbt-run-shop", b"dbt-run-us"),
        )
    )
    tasks = task("model.train.fit", (0, 1)), task("etl.s3.copy.files", (1, 2))
    other = save(*tasks, scenario="learning", source_system="openlineage")
    call_command("join-dbt")
    assert (len(runs_of("shop")), len(runs_of("us")), runs_of("learning")) == (2, 2, [other.document])

from datetime import timedelta

import pytest

from monitor.lib.refusals import Refusal
from monitor.models import SourceSchedule
from monitor.sources.airflow.naming import DAG_CHANGED
from tests.builders import by_name
from tests.monitor.sources.mirroring import log_at, synced

pytestmark = pytest.mark.django_db


def nightly(found):
    return sorted(found["nightly"], key=lambda it: it["key"] == "broken")


def rows(airflow_2):
    return airflow_2.data["dags/~/dagRuns"]["dag_runs"]


def test_it_is_told_from_airflow_3_and_gives_the_same_things(airflow_2):
    found = synced("airflow", airflow_2)
    good, broken = nightly(found)
    tasks = by_name(good)
    assert (good["state"], broken["state"], good["owners"], good["tags"]) == (
        "finished",
        "error",
        ["data"],
        ["sales"],
    )
    assert tasks["publish"]["after"] == ["flaky", "part[0]", "part[1]"]
    assert [it.get("message") for it in tasks["flaky"]["attempts"]] == [
        "ConnectionError: the vendor's server went away",
        None,
    ]
    assert by_name(broken)["publish"]["attempts"][0]["message"].startswith("ERROR: the totals do not add up")
    assert log_at("broken", "publish")[1].endswith("ERROR: the totals do not add up")
    assert tasks["part[1]"]["url"].endswith("&task_id=part&map_index=1")
    assert broken["url"] == f"{airflow_2.url}/dags/nightly/grid?dag_run_id=broken"


def test_a_pool_wait_runs_from_the_parents_end(airflow_2):
    tasks = by_name(nightly(synced("airflow", airflow_2))[0])
    first, last = sorted((tasks["left"], tasks["right"]), key=lambda it: it["attempts"][0]["started_at"])
    (wait,) = last["attempts"][0]["waits"]
    assert (wait["subject"], wait["tasks"]) == ("the load of 1 on connection dwh", [first["name"]])
    assert wait["started_at"] == tasks["extract"]["attempts"][0]["finished_at"]


def test_datasets_triggers_and_sensors_are_links(airflow_2):
    found = synced("airflow", airflow_2)
    good = nightly(found)[0]
    assert found["marts"][0]["triggered_by"] == [
        {"scenario": "nightly", "key": good["key"], "task": "publish"}
    ]
    assert by_name(good)["announce"]["triggers"] == [{"scenario": "mail", "key": found["mail"][0]["key"]}]
    date = good["logical_date"].isoformat().replace("+00:00", "Z")
    assert by_name(found["audit"][0])["wait"]["waits_for"] == [
        {"scenario": "nightly", "date": date, "task": "publish"}
    ]


def test_a_scheduled_run_is_due_at_the_end_of_its_interval_and_a_chosen_date_is_no_plan(airflow_2):
    next(it for it in rows(airflow_2) if it["dag_run_id"] == "broken")["execution_date"] = (
        "2026-03-14T00:00:00+00:00"
    )
    good, broken = nightly(synced("airflow", airflow_2))
    assert (good["planned_at"] - good["logical_date"], "planned_at" in broken) == (timedelta(days=1), False)
    schedule = SourceSchedule.objects.get(scenario__name="nightly")
    assert (schedule.cron, schedule.next_run_at) == ("30 2 * * *", good["planned_at"] + timedelta(days=1))


def test_an_old_graph_is_kept_if_it_was_stored_and_else_said_to_be_missing(airflow_2):
    synced("airflow", airflow_2)
    tasks = airflow_2.data["dags/nightly/tasks"]["tasks"]
    tasks[:] = [it for it in tasks if it["task_id"] != "flaky"]
    for row in rows(airflow_2):
        row["note"] = "so that it is read again"
    again = nightly(synced("airflow", airflow_2))[0]
    assert (by_name(again)["flaky"]["after"], "caveat" in again) == (["left", "right"], False)
    assert nightly(synced("airflow", airflow_2, "new"))[0]["caveat"] == DAG_CHANGED


def test_a_refusal_names_basic_auth_and_an_old_version_is_named(airflow_2, monkeypatch):
    monkeypatch.setenv("AIRFLOW_PASSWORD", "wrong")
    with pytest.raises(
        Refusal, match=r"rejects AIRFLOW_USERNAME.*backend\.basic_auth to \[api\] auth_backends"
    ):
        synced("airflow", airflow_2)
    airflow_2.data["version"]["version"] = "2.7.3"
    with pytest.raises(Refusal, match=r"this is Airflow 2\.7\.3; it takes 2\.10"):
        synced("airflow", airflow_2)


def test_a_token_finds_the_version_too(airflow_2, monkeypatch):
    monkeypatch.delenv("AIRFLOW_PASSWORD")
    monkeypatch.setenv("AIRFLOW_TOKEN", "abc")
    airflow_2.password = "Bearer abc"
    assert len(synced("airflow", airflow_2)) == 4

"""Both channels against what Airflow's own database held."""

import json
from collections import defaultdict

import pytest

from tests.airflow import RUN_1, RUN_2, RUN_3, moment, recorded, recorded_events
from tests.monitor.sources.mirroring import headline, import_events, mirror_of, path, stored, sync, tasks

pytestmark = pytest.mark.django_db

TRUTH = recorded("nightly")["truth"]
STATES = {"success": "finished", "failed": "error", "skipped": "skipped", "upstream_failed": "waiting"}
SILENT = {"start", "refresh_done", "end"}
SENSOR = "wait_for_vendor_feed"


def name_of(row):
    return row["task_id"] + (f"[{row['map_index']}]" if row["map_index"] >= 0 else "")


def true_edges(run):
    names = defaultdict(list)
    for row in run["task_instances"]:
        names[row["task_id"]].append(name_of(row))
    return {
        (one, other) for parent, child in TRUTH["edges"] for one in names[parent] for other in names[child]
    }


def check_against_truth(by_events):
    for run in TRUTH["runs"]:
        document, found = stored(run["run_id"]).document, tasks(run["run_id"])
        assert (document["state"], document["version"]) == (STATES[run["state"]], "1")
        assert (document["planned_at"], document["finished_at"]) == (
            moment(run["run_after"]),
            moment(run["end"]),
        )
        assert document["date"] == moment(run["logical_date"]).date()
        assert {name: it["state"] for name, it in found.items()} == {
            name_of(row): STATES[row["state"]] for row in run["task_instances"]
        }
        assert {(parent, name) for name, it in found.items() for parent in it["after"]} == true_edges(run)
        for row in run["task_instances"]:
            task = found[name_of(row)]
            tries = [it for it in (*row["earlier_tries"], row) if it["try_number"]]
            tries = [] if by_events and row["task_id"] in SILENT else tries
            assert [(it["id"], it["outcome"]) for it in task["attempts"]] == [
                (str(it["try_number"]), STATES[it["state"]]) for it in tries
            ]
            for attempt, it in zip(task["attempts"], tries, strict=True):
                assert abs(attempt["finished_at"] - moment(it["end"])).total_seconds() <= 0.25 * by_events
                assert by_events or row["task_id"] == SENSOR or attempt["started_at"] == moment(it["start"])
            if not by_events:
                settings = task["connection"], task["weight"], task["priority"]
                assert settings == (row["pool"], row["pool_slots"], row["priority_weight"])


def test_the_rest_api_gives_its_states_tries_and_edges(airflow):
    assert sorted(sync(airflow)) == sorted([RUN_1, RUN_2, RUN_3])
    check_against_truth(by_events=False)
    run = stored(RUN_1).document
    assert (run["limit"], run["connections"]["warehouse"]) == (16, {"load": 3})
    assert (run["owners"], run["tags"]) == (["data-platform", "finance-data"], ["nightly", "warehouse"])


def test_its_events_give_them_too():
    assert len(import_events("nightly")) == 3
    check_against_truth(by_events=True)
    assert "non-zero exit code" in tasks(RUN_2)["marts.finance"]["attempts"][1]["message"]


@pytest.mark.parametrize("key", [RUN_1, RUN_2, RUN_3])
def test_both_give_the_same_path_groups_and_links(airflow, key):
    sync(airflow)
    import_events("nightly", namespace="events")
    assert [name for name in path(key) if name not in SILENT] == list(path(key, "events"))
    for (name, task), other in zip(tasks(key).items(), tasks(key, "events").values(), strict=True):
        assert task.get("group") == other.get("group") == (name.rpartition(".")[0] or None)
        assert task["url"].replace(airflow.url, "http://airflow.example.com") == other["url"]
    assert tasks(RUN_3)["load_partition[1]"]["url"].endswith(
        "/dags/warehouse_nightly/runs/manual__2026-12-30T23%3A10%3A35.859341%2B00%3A00/tasks/load_partition/mapped/1"
    )


@pytest.mark.parametrize("key", [RUN_1, RUN_2], ids=["with its event log", "without"])
def test_the_sensors_wait_is_put_down_to_the_sensor(airflow, key):
    sync(airflow)
    link = path(key)[SENSOR]
    assert 20 < link.step.work + sum(it.seconds for it in link.reasons if it.kind == "sensor") < 22
    assert {it.kind for it in link.reasons} <= {"sensor", "startup"}
    assert key == RUN_2 or f"the sensor {SENSOR} waited 21 s" in headline(key)


def test_a_wait_for_a_pool_is_put_down_to_the_pool_and_those_in_it(airflow):
    sync(airflow)
    wait = path(RUN_1, target="transform.facts.sessions")["transform.facts.sessions"].reasons[0]
    assert (wait.kind, wait.subject, wait.inferred) == (
        "limit",
        "the load of 3 on connection warehouse",
        False,
    )
    assert wait.seconds == pytest.approx(6.62, abs=0.01)
    assert wait.holders.most_common(1)[0][0] == "transform.facts.sales"


def test_a_cleared_run_keeps_its_first_start_and_shows_the_second_pass(airflow):
    sync(airflow)
    assert stored(RUN_3).document["started_at"] < moment("2026-12-30T23:10:37Z")
    assert path(RUN_3)["marts.finance"].step.counted.attempt.details["id"] == "2"


@pytest.mark.parametrize("events_first", [True, False])
def test_both_ways_at_once_give_one_run_with_the_best_of_each(airflow, events_first):
    for step in (lambda: sync(airflow), lambda: import_events("nightly"))[:: -1 if events_first else 1]:
        step()
    check_against_truth(by_events=False)
    assert "non-zero exit code" in tasks(RUN_2)["marts.finance"]["attempts"][1]["message"]


def test_events_carry_on_a_run_that_one_sync_left_half_way(airflow):
    airflow.show_moment("run1/midflight_pool")
    sync(airflow)
    known = max(
        it.get("finished_at", it["started_at"]) for task in tasks(RUN_1).values() for it in task["attempts"]
    )
    import_events([it for it in recorded_events("nightly") if moment(it["eventTime"]) > known])
    run, found = stored(RUN_1).document, tasks(RUN_1)
    assert (run["state"], run["connections"]["warehouse"]) == ("finished", {"load": 3})
    assert {it["state"] for it in found.values()} == {"finished", "skipped"}
    assert (len(found), len(found["extract.clickstream"]["attempts"])) == (29, 2)
    assert found["transform.facts.sales"]["connection"] == "warehouse"


def test_events_replace_a_synced_run_that_was_deleted_and_triggered_again(airflow):
    sync(airflow)
    again = json.dumps(recorded_events("nightly")[:6]).replace("2026-12-30T23:", "2026-12-31T01:")
    import_events(json.loads(again))
    assert (stored(RUN_1).row.state, stored(RUN_1).row.started_at.hour) == ("running", 1)


def test_events_leave_the_states_of_a_followed_run_to_the_follower(airflow):
    airflow.show_moment("run3/just_cleared")
    mirror_of(airflow).poll()
    before = tasks(RUN_3)
    import_events("nightly")
    assert {name: it["state"] for name, it in tasks(RUN_3).items()} == {
        name: it["state"] for name, it in before.items()
    }


@pytest.mark.parametrize("airflow", ["awkward"], indirect=True)
@pytest.mark.parametrize("by_events", [False, True])
def test_mapped_groups_empty_expansions_deferrals_skips_and_versions(airflow, by_events):
    import_events("awkward") if by_events else sync(airflow)
    (first,) = (key for dag, key in airflow.runs if dag == "awkward" and key != "second")
    found = tasks(first)
    assert found["report.send[1]"]["after"] == ["report.render[1]"]
    assert found["post"]["after"] == ["deferred", "none", "report.send[0]", "report.send[1]", "skips_itself"]
    assert [(found[it]["state"], len(found[it]["attempts"])) for it in ("none", "skips_itself")] == [
        ("skipped", 0),
        ("skipped", 1),
    ]
    (deferral,) = found["deferred"]["attempts"]
    assert found["deferred"]["slotless"]
    assert (deferral["finished_at"] - deferral["started_at"]).total_seconds() == pytest.approx(20, abs=0.1)
    old, new = stored(first).document, stored("second").document
    assert (old["version"], new["version"], old["date"]) == ("1", "2", old["planned_at"].date())
    assert ("archive" in found, tasks("second")["deferred"]["after"]) == (False, ["skips_itself"])
    (scheduled,) = (key for dag, key in airflow.runs if dag == "hog")
    assert stored(scheduled).document["schedule"] == "30 1 * * *"
    if not by_events:
        assert f"connection ledger, filled by reindex of hog/{scheduled}" in headline(first)
        assert "vacuum waited 44 s for the limit of 1, filled by reindex" in headline(scheduled)


@pytest.mark.parametrize("airflow", ["awkward"], indirect=True)
def test_a_version_whose_graph_is_gone_says_so(airflow):
    airflow.data["structures"].clear()
    first = sync(airflow, dags=["awk*"])[-1]
    assert "no longer gives the graph of version 1" in stored(first).document["caveat"]
    assert "caveat" not in stored("second").document

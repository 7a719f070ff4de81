"""The links that the REST API gives, on the recorded estate. Its cycle of 11:24 is in mid-failure."""

import json
import time
from collections import Counter

import pytest

from monitor.models import Attempt, Run, ScenarioLink, UnreadRun
from monitor.store.link_map import link_map
from tests.airflow import RUN_2, RUN_3, moment
from tests.monitor.sources.mirroring import document_of, import_events, mirror_of, sync, task_of, tasks

pytestmark = pytest.mark.django_db
on_the_estate = pytest.mark.parametrize("airflow", ["estate/airflow"], indirect=True)

SLOW, FAILED = (f"scheduled__2026-12-31T11:{minute}:00+00:00" for minute in (18, 24))
TRANSFORM = "asset_triggered__2026-12-31T11:18:10.836314+00:00_U1EjlDME"
PUBLISH = "manual__2026-12-31T11:18:00+00:00"
LOG = f"dags/reporting/dagRuns/{FAILED}/taskInstances/wait_for_publish/logs/1"
EXPORT = {"scenario": "publish", "task": "export_marts"}
LINK_PATHS = "upstreamAssetEvents", "xcomEntries", "/logs/", "/assets"


def waits(key):
    return task_of("reporting", key, "wait_for_publish").get("waits_for")


def link_requests(airflow):
    """The log of a failed try is read for its error."""
    failed = Attempt.objects.filter(outcome="error").values_list("task__named_task__name", "source_id")
    errors = tuple(f"/{task.partition('[')[0]}/logs/{number}" for task, number in failed)
    return [
        it for it in airflow.requests if any(part in it for part in LINK_PATHS) and not it.endswith(errors)
    ]


def sensor_row(airflow, key=FAILED):
    return airflow.instances["reporting", key, "wait_for_publish", -1]


def trigger_row(airflow):
    return airflow.instances["transform", TRANSFORM, "trigger_publish", -1]


@pytest.fixture
def later(monkeypatch):
    """Moves the follower's clock on."""
    real, ahead = time.monotonic, []
    monkeypatch.setattr(time, "monotonic", lambda: real() + sum(ahead))
    return ahead.append


@on_the_estate
def test_assets_triggers_and_sensors_give_exact_links(airflow):
    sync(airflow)
    transform = document_of("transform", TRANSFORM)
    assert transform["triggered_by"] == [{"scenario": "ingest", "key": SLOW, "task": "land"}]
    assert "logical_date" not in transform
    trigger = task_of("transform", TRANSFORM, "trigger_publish")
    assert (trigger["triggers"], "waits_for" in trigger) == ([{"scenario": "publish", "key": PUBLISH}], False)
    assert document_of("publish", PUBLISH)["logical_date"] == moment("2026-12-31T11:18:00Z")
    assert waits(SLOW) == [EXPORT | {"key": PUBLISH}]
    assert waits(FAILED) == [EXPORT | {"date": "2026-12-31T11:24:00Z"}]
    assert link_map().above(("default", "reporting")) == [
        ("default", it) for it in ("publish", "transform", "ingest")
    ]


@on_the_estate
def test_each_fact_is_asked_for_once(airflow, later):
    follower = mirror_of(airflow)
    follower.poll()
    follower.read_history(60)
    for priority in range(3):
        later(20)
        rows = [
            it | {"priority_weight": priority}
            for key, it in airflow.instances.items()
            if key[:2] == ("reporting", FAILED)
        ]
        airflow.show(airflow.runs["reporting", FAILED], rows)
        follower.poll()
    assert task_of("reporting", FAILED, "wait_for_publish")["priority"] == 2
    # The assets, three runs' events, two triggers, two sensors that have ended and one that pokes.
    assert list(Counter(link_requests(airflow)).values()) == [1] * 9


def test_runs_without_links_cost_no_request(airflow):
    sync(airflow)
    assert (link_requests(airflow), ScenarioLink.objects.count()) == ([], 0)


@on_the_estate
@pytest.mark.parametrize("status", [400, 403, 404, 500])
def test_a_refusal_loses_the_link_and_not_the_run(airflow, status):
    airflow.fault = lambda path: any(it in path for it in LINK_PATHS) and (status, {"detail": "No"})
    sync(airflow)
    assert (Run.objects.count(), UnreadRun.objects.count()) == (11, 0)
    assert "triggered_by" not in document_of("transform", TRANSFORM)
    assert "triggers" not in task_of("transform", TRANSFORM, "trigger_publish")
    assert waits(SLOW) == waits(FAILED) == [EXPORT]


@on_the_estate
def test_a_date_that_reaches_the_log_late_is_found_without_a_change_of_the_task(airflow, later):
    log = airflow.data["replies"][LOG]
    lines, log["content"] = log["content"], log["content"][:5]
    (follower := mirror_of(airflow)).poll()
    assert waits(FAILED) == [EXPORT]
    log["content"] = lines
    later(2)
    follower.poll()
    assert waits(FAILED) == [EXPORT | {"date": "2026-12-31T11:24:00Z"}]


@on_the_estate
def test_a_log_that_never_shows_the_date_is_given_up(airflow, later):
    del airflow.data["replies"][LOG]
    follower = mirror_of(airflow)
    for _ in range(12):
        follower.poll()
        later(200)
    assert sum("/logs/" in path for path in airflow.requests) == 6


@on_the_estate
@pytest.mark.parametrize("is_rendered", [True, False], ids=["rendered", "its fields are gone"])
@pytest.mark.parametrize(
    ("fields", "said", "names"),
    [
        ({"external_task_ids": ["a", "b.c"]}, "tasks ['a', 'b.c'] in dag publish", ["a", "b.c"]),
        ({"external_task_group_id": "marts"}, "task_group 'marts' in dag 'publish'", ["marts"]),
        ({}, "DAG 'publish'", [None]),
    ],
)
def test_tasks_groups_and_whole_dags_on_other_dates(airflow, fields, said, names, is_rendered):
    row, rendered = sensor_row(airflow), {"external_dag_id": "publish", "external_task_ids": None} | fields
    row |= (
        {"rendered_fields": rendered, "operator": "WaitForFeed", "operator_name": "WaitForFeed"}
        if is_rendered
        else {"rendered_fields": {}, "state": "failed"}
    )
    dates = "2026-12-30T12:24:00+01:00,2026-12-29T11:24:00+00:00"
    airflow.data["replies"][LOG]["content"].append({"event": f"Poking for {said} on {dates} ... "})
    sync(airflow)
    assert [(it["scenario"], it["date"], it.get("task")) for it in waits(FAILED)] == [
        ("publish", f"2026-12-{day}T11:24:00Z", name) for day in (29, 30) for name in names
    ]
    assert task_of("reporting", FAILED, "wait_for_publish")["sensor"]


@on_the_estate
@pytest.mark.parametrize(
    "fields",
    [
        {"external_dag_id": "publish", "external_task_id": "export_marts", "logical_date": "2026-12-31"},
        {"external_dag_id": {"a": 1}, "external_task_ids": 7, "trigger_dag_id": ["x"]},
    ],
    ids=["a marker", "another operator"],
)
def test_other_operators_with_such_fields_have_no_link(airflow, fields):
    sensor_row(airflow).update(rendered_fields=fields, operator="Other", operator_name="Other")
    sync(airflow)
    assert waits(FAILED) is None


@on_the_estate
@pytest.mark.parametrize("state", ["running", "deferred", "success"])
def test_a_trigger_that_waits_for_completion_waits_for_that_run(airflow, state):
    row = trigger_row(airflow)
    row["state"], row["rendered_fields"]["wait_for_completion"] = state, True
    sync(airflow)
    task = task_of("transform", TRANSFORM, "trigger_publish")
    assert task["triggers"] == task["waits_for"] == [{"scenario": "publish", "key": PUBLISH}]


@on_the_estate
@pytest.mark.parametrize("state", ["up_for_retry", None], ids=["to be retried", "cleared"])
def test_a_trigger_that_will_try_again_no_longer_waits_for_the_run_that_it_started(airflow, state):
    row, follower = trigger_row(airflow), mirror_of(airflow)
    row["rendered_fields"]["wait_for_completion"] = True
    run = airflow.runs["transform", TRANSFORM] | {"state": "running", "end_date": None}
    for now in "running", state:
        airflow.show(run, [row | {"state": now, "max_tries": 1}])
        follower.poll()
        task = task_of("transform", TRANSFORM, "trigger_publish")
        assert ("waits_for" in task, len(task["triggers"])) == (now == "running", 1)


@on_the_estate
def test_a_logical_date_that_we_cannot_store_does_not_cost_the_run(airflow):
    airflow.runs["publish", PUBLISH]["logical_date"] = "1960-01-01T00:00:00Z"
    sync(airflow)
    assert "logical_date" not in document_of("publish", PUBLISH)


@on_the_estate
def test_an_old_trigger_whose_fields_are_gone_keeps_its_link(airflow):
    trigger_row(airflow)["rendered_fields"] = {}
    sync(airflow)
    assert task_of("transform", TRANSFORM, "trigger_publish")["triggers"] == [
        {"scenario": "publish", "key": PUBLISH}
    ]


@on_the_estate
def test_mapped_producers_events_from_outside_and_too_many(airflow):
    reply = airflow.data["replies"][f"dags/transform/dagRuns/{TRANSFORM}/upstreamAssetEvents"]
    (event,) = reply["asset_events"]
    reply["asset_events"] = [event | {"source_map_index": it} for it in range(1200)]
    reply["asset_events"] += [event | {"source_dag_id": None, "source_run_id": None, "source_task_id": None}]
    sync(airflow)
    run = document_of("transform", TRANSFORM)
    assert [it["task"] for it in run["triggered_by"]] == [f"land[{it}]" for it in range(200, 1200)]
    assert "Only the latest 1,000 links" in run["caveat"]


@on_the_estate
def test_a_dag_that_is_scheduled_on_assets_declares_its_links(airflow, later):
    def declared():
        links = ScenarioLink.objects.filter(origin="source", kind="trigger")
        return list(links.values_list("upstream", "upstream_task", "scenario", "stated_by__name"))

    (follower := mirror_of(airflow)).poll()
    follower.read_history(60)
    assert declared() == [("ingest", "land", "transform", "transform")]
    airflow.fault = lambda path: path.endswith("/assets") and (403, {})
    later(700)
    follower.poll()
    assert len(declared()) == 1
    airflow.data["dags"][1]["timetable_summary"] = None
    later(70)
    follower.poll()
    assert declared() == []


@on_the_estate
@pytest.mark.parametrize("events_first", [True, False])
def test_both_channels_together_keep_the_links_of_each(airflow, events_first):
    airflow.fault = lambda path: "upstreamAssetEvents" in path and (403, {})
    for step in (lambda: sync(airflow), lambda: import_events("estate/airflow"))[
        :: -1 if events_first else 1
    ]:
        step()
    assert document_of("publish", PUBLISH)["source_system"] == "airflow"
    assert document_of("publish", PUBLISH)["triggered_by"] == [
        {"scenario": "transform", "key": TRANSFORM, "task": "trigger_publish"}
    ]
    assert document_of("transform", TRANSFORM)["triggered_by"][0]["key"] == SLOW
    assert len(task_of("transform", TRANSFORM, "trigger_publish")["triggers"]) == 1
    assert waits(SLOW) == [EXPORT | {"key": PUBLISH}]


@on_the_estate
def test_a_link_survives_a_follower_that_can_no_longer_read_it(airflow):
    sync(airflow)
    del airflow.data["replies"][LOG]
    sensor_row(airflow)["priority_weight"] = 9
    sync(airflow)
    assert task_of("reporting", FAILED, "wait_for_publish")["priority"] == 9
    assert waits(FAILED) == [EXPORT | {"date": "2026-12-31T11:24:00Z"}]


@pytest.mark.parametrize("by_events", [False, True])
def test_neither_a_retry_nor_a_cleared_success_had_failed_for_good(airflow, by_events):
    import_events("nightly") if by_events else sync(airflow)
    found = [it for key in (RUN_2, RUN_3) for it in tasks(key).values() if len(it["attempts"]) > 1]
    assert {it["attempts"][0]["outcome"] for it in found} == {"error", "finished"}
    assert not any("cleared_after" in it for it in found)


@on_the_estate
@pytest.mark.parametrize("was_seen", [False, True], ids=["with no retry left", "seen to give up"])
def test_a_failure_that_was_cleared_says_so_once_the_next_try_exists(airflow, was_seen):
    (name,) = (it for it in airflow.instances if it[2] == "dbt_build" and "11:24" in it[1])
    failed = airflow.instances[name] | {"max_tries": 3 if was_seen else 0}
    run, follower = airflow.runs[name[:2]] | {"state": "running", "end_date": None}, mirror_of(airflow)
    airflow.data["tries"].append(json.loads(json.dumps(failed, default=str)))
    for row in [failed, failed | {"state": None}] * was_seen:
        airflow.show(run, [row])
        follower.poll()
        assert "cleared_after" not in task_of(*name[:3])
    again = {"state": "running", "try_number": 2, "start_date": "2026-12-31T11:26:16Z", "end_date": None}
    airflow.show(run, [failed | again | {"max_tries": failed["max_tries"] + 1}])
    follower.poll()
    assert task_of(*name[:3])["cleared_after"] == ["1"]

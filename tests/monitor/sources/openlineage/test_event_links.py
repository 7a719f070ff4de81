"""The links that events give: Airflow's and dbt-ol's as recorded on the estate, and any other producer's."""

import json

import pytest

from monitor.models import Scenario
from monitor.sources.openlineage.folding import fold_pending
from tests.airflow import moment, recorded_events
from tests.builders import by_name
from tests.monitor.sources.mirroring import document_of, import_events, sync, task_of
from tests.monitor.sources.openlineage.sending import after_sending, ran, send, shuffled

pytestmark = pytest.mark.django_db

AIRFLOW, PLAIN, STRUCTURED = (
    recorded_events(f"estate/{it}") for it in ("airflow", "dbt-ol-plain", "dbt-ol-structured")
)
EXPORT = {"scenario": "publish", "task": "export_marts"}


def dag_run(event):
    facets = event["run"]["facets"]
    return (facets.get("airflow") or facets["airflowDagRun"])["dagRun"]


def cycle(minute, *dags):
    return [
        it
        for it in AIRFLOW
        if f"T11:{minute}:" in dag_run(it)["run_id"] and (not dags or dag_run(it)["dag_id"] in dags)
    ]


def key_of(minute, dag):
    return dag_run(cycle(minute, dag)[0])["run_id"]


def changed(events, *replacements):
    text = json.dumps(events)
    for old, new in replacements:
        assert old in text
        text = text.replace(old, new)
    return json.loads(text)


def one_by_one(client, *batches):
    for batch in batches:
        assert send(client, batch).status_code == 200
        fold_pending()


def test_assets_triggers_and_sensors_give_exact_links():
    import_events(cycle(18))
    transform, publish = key_of(18, "transform"), key_of(18, "publish")
    assert document_of("transform")["triggered_by"] == [
        {"scenario": "ingest", "key": key_of(18, "ingest"), "task": "land"}
    ]
    assert task_of("transform", transform, "trigger_publish")["triggers"] == [
        {"scenario": "publish", "key": publish}
    ]
    run = document_of("publish")
    assert run["triggered_by"] == [{"scenario": "transform", "key": transform, "task": "trigger_publish"}]
    assert (run["logical_date"], "inside" in run) == (moment("2026-12-31T11:18:00Z"), False)
    assert task_of("reporting", None, "wait_for_publish")["waits_for"] == [
        EXPORT | {"date": "2026-12-31T11:18:00Z"}
    ]


def test_a_sensor_that_still_pokes_names_no_date():
    import_events(cycle(18, "reporting")[:2])
    assert task_of("reporting", None, "wait_for_publish")["waits_for"] == [EXPORT]


def test_a_marker_is_no_sensor():
    import_events(changed(cycle(18, "reporting"), ("ExternalTaskSensor", "ExternalTaskMarker")))
    assert "waits_for" not in task_of("reporting", None, "wait_for_publish")


def test_a_sensor_on_too_many_dates_keeps_the_latest():
    dates = ",".join(
        f"{year}-{month:02}-01T00:00:00+00:00" for year in range(2000, 2100) for month in range(1, 13)
    )
    field = '"external_dates_filter": "{}"'.format
    import_events(changed(cycle(18, "reporting"), (field("2026-12-31T11:18:00+00:00"), field(dates))))
    found = task_of("reporting", None, "wait_for_publish")["waits_for"]
    assert (len(found), found[-1]["date"]) == (1000, "2099-12-01T00:00:00Z")
    assert "Only the latest 1,000 links" in document_of("reporting")["caveat"]


def test_a_cause_whose_events_are_missing_is_named_without_a_guess():
    import_events(cycle(18, "publish", "transform")[:1] + cycle(18, "publish"))
    assert document_of("publish")["triggered_by"] == [{"scenario": "transform", "task": "trigger_publish"}]
    assert document_of("transform")["triggered_by"][0]["key"] == key_of(18, "ingest")


@pytest.mark.parametrize("known_by", [18, "09"], ids=["its own events", "another run"])
def test_dots_in_a_dag_and_a_task_are_told_apart(operator, known_by):
    names = ('"ingest"', '"eu.ingest"'), ('"ingest.', '"eu.ingest.'), ("land", "raw.land")
    consumer = changed(cycle(18, "transform"), *names[1:])
    one_by_one(operator, consumer[:1])
    assert "triggered_by" not in document_of("transform")
    one_by_one(operator, changed(cycle(known_by, "ingest"), *names), *[consumer[1:]] * (known_by != 18))
    assert document_of("transform")["triggered_by"] == [
        {"scenario": "eu.ingest", "key": key_of(18, "ingest"), "task": "raw.land"}
    ]


@pytest.mark.parametrize(
    ("minute", "dag", "task"), [(24, "transform", "dbt_build"), (27, "ingest", "extract_orders")]
)
def test_a_failure_that_was_cleared_says_so_once_the_next_try_exists(minute, dag, task):
    import_events([it for it in cycle(minute, dag) if not dag_run(it)["clear_number"]])
    assert "cleared_after" not in task_of(dag, None, task)
    import_events(cycle(minute, dag))
    assert task_of(dag, None, task)["cleared_after"] == ["1"]


@pytest.mark.parametrize(("minute", "of_dbt"), [(15, PLAIN), (21, STRUCTURED)], ids=["plain", "structured"])
def test_dbt_is_inside_the_try_that_ran_it_in_any_order(operator, minute, of_dbt):
    events = cycle(minute) + of_dbt
    expected = after_sending(operator, [events])
    assert {it["scenario"]: it["inside"] for it in expected if "inside" in it} == {
        "shop": {
            "scenario": "transform",
            "key": key_of(minute, "transform"),
            "task": "dbt_build",
            "attempt": 1,
        }
    }
    assert "transform.dbt_build" not in {it["scenario"] for it in expected}
    by_dag = [cycle(minute, it) for it in ("reporting", "publish", "transform", "ingest")]
    for batches in [of_dbt, *by_dag], shuffled(events, 1, 6), shuffled(events, 2, 6):
        assert after_sending(operator, batches) == expected


@pytest.mark.parametrize("airflow", ["estate/airflow"], indirect=True)
@pytest.mark.parametrize(
    "root", ["transform", "ingest"], ids=["its DAG is the root", "its DAG was triggered"]
)
def test_dbt_in_an_airflow_that_sends_no_events_is_inside_it_by_name(airflow, root):
    sync(airflow)
    import_events(changed(PLAIN, ('"name": "transform"', f'"name": "{root}"')))
    assert document_of("shop")["inside"] == {"scenario": "transform", "task": "dbt_build"}
    assert not Scenario.objects.filter(name="transform.dbt_build").exists()


@pytest.mark.parametrize("airflow", ["estate/airflow"], indirect=True)
def test_other_jobs_in_such_a_task_stay_a_run_inside_it(airflow):
    sync(airflow)
    import_events(ran("spark", 0, 9, parent="ingest.land") + ran("step", 0, 9, parent="ingest.unknown"))
    assert document_of("ingest.land")["inside"] == {"scenario": "ingest", "task": "land"}
    assert "inside" not in document_of("ingest.unknown")


def test_a_nested_job_is_inside_its_own_task_and_attempt(operator):
    events = ran("app", 0, 2, "FAIL", run="app-0", parent="night") + ran(
        "app", 3, 5, run="app-2", parent="night"
    )
    events += ran("app", 6, 9, parent="night") + ran("stage", 7, 8, parent="app")
    events += ran("stage", 4, 5, run="stage-2", parent="app")
    for it in events[-2:]:
        it["run"]["facets"]["parent"]["run"]["runId"] = "app-2"
    expected = after_sending(operator, [events])
    night = {"scenario": "night", "key": "night-1"}
    assert {it["key"]: it.get("inside") for it in expected} == {
        "app-1": night | {"task": "app #2", "attempt": 1},
        "app-2": night | {"task": "app", "attempt": 2},
        "night-1": None,
    }
    assert list(by_name(expected[-1])) == ["app", "app #2"]
    assert after_sending(operator, [[it] for it in reversed(events)]) == expected

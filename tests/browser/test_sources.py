"""A real server follows an Airflow, and takes the events of the real OpenLineage client."""

import uuid
from datetime import UTC, datetime

import pytest
from openlineage.client import OpenLineageClient
from openlineage.client.event_v2 import InputDataset, Job, OutputDataset, Run, RunEvent, RunState
from openlineage.client.facet_v2 import parent_run
from playwright.sync_api import expect

from tests.airflow import PASSWORD, RUN_1, USERNAME, Airflow, listening
from tests.processes import Installation


@pytest.fixture(scope="module")
def tasker(tmp_path_factory):
    home = tmp_path_factory.mktemp("sources") / "home"
    return Installation(home, AIRFLOW_USERNAME=USERNAME, AIRFLOW_PASSWORD=PASSWORD)


@pytest.fixture(scope="module")
def server(tasker):
    with tasker.serving() as server:
        yield server


def test_an_admin_saves_a_source_and_its_runs_follow_live(console):
    with listening(Airflow()) as airflow:
        airflow.show_moment("run1/midflight_pool")
        console.get_by_role("link", name="Sources").click()
        console.get_by_role("link", name="Add an Airflow").click()
        console.get_by_label("Name:", exact=True).fill("Production")
        console.get_by_label("URL:").fill(airflow.url)
        console.get_by_role("button", name="Save", exact=True).click()
        expect(console.locator("#headline")).to_have_text("1 source is current.")

        console.goto(f"/monitor/?key_prefix={RUN_1}")
        expect(console.locator("#run-rows")).to_contain_text("Running")
        airflow.show_end(RUN_1)
        expect(console.locator("#run-rows")).to_contain_text("Finished")

        console.goto("/sources/")
        airflow.fault = lambda path: (503, {})
        expect(console.locator("#sources")).to_contain_text("Airflow answers 503")
        assert PASSWORD not in console.content()
        airflow.fault = lambda path: None
        expect(console.locator("#headline")).to_have_text("1 source is current.")


@pytest.mark.parametrize("compression", [{}, {"compression": "gzip"}], ids=["plain", "gzip"])
def test_the_stock_client_needs_only_our_address_and_a_token(console, tasker, server, compression):
    token = tasker.run("token", "lineage", "--role", "operator").stdout.strip()
    transport = {"type": "http", "url": server.address, "auth": {"type": "api_key", "apiKey": token}}
    client = OpenLineageClient(config={"transport": transport | compression})
    whole = str(uuid.uuid4())
    parent = {"parent": parent_run.ParentRunFacet(parent_run.Run(whole), parent_run.Job("shop", "etl"))}

    def emit(state, job, run, facets=None, **datasets):
        now = datetime.now(UTC).isoformat()
        client.emit(
            RunEvent(eventType=state, eventTime=now, run=Run(run, facets), job=Job("shop", job), **datasets)
        )

    console.goto(f"/monitor/?key_prefix={whole}")
    emit(RunState.START, "etl", whole)
    table = "postgres://db", "orders"
    for job, datasets in (
        ("load", {"outputs": [OutputDataset(*table)]}),
        ("sum", {"inputs": [InputDataset(*table)]}),
    ):
        run = str(uuid.uuid4())
        emit(RunState.START, job, run, parent)
        expect(console.locator("#tasks")).to_contain_text(job)
        emit(RunState.COMPLETE, job, run, parent, **datasets)
    emit(RunState.COMPLETE, "etl", whole)
    expect(console.locator("#run-rows")).to_contain_text("Finished")
    path = tasker.json("explain", f"shop:etl/{whole}")["critical_path"]
    assert [it["name"] for it in path["tasks"]] == ["load", "sum"]


def test_a_command_lights_its_way_up_and_its_log_opens_at_the_error(console, tasker):
    console.context.grant_permissions(["clipboard-read", "clipboard-write"])
    console.goto("/sources/")
    way = console.locator("#way-exec")
    way.get_by_role("button", name="Copy").first.click()
    expect(way).to_contain_text("Copied")
    assert console.evaluate("navigator.clipboard.readText()").startswith("tasker exec --scenario")
    expect(way).to_contain_text("No run yet")
    script = "seq 200; echo 'error: <i>disk</i> full'; seq 200; exit 1"
    tasker.run("exec", "--scenario", "backup", "--task", "dump", "--", "sh", "-c", script)
    expect(way).to_contain_text("Connected")

    ((run, task),) = tasker.sql(
        "SELECT run_id, id FROM monitor_task WHERE run_id = (SELECT run_id FROM monitor_job)"
    )
    console.goto(f"/monitor/?run={run}&task={task}")
    error = console.locator("#log mark")
    expect(error).to_have_text("error: <i>disk</i> full")
    console.locator("#log").scroll_into_view_if_needed()
    expect(error).to_be_in_viewport()
    tasker.run("exec", "--scenario", "other", "--", "true")
    expect(console.locator("#run-rows")).to_contain_text("other")
    expect(error).to_be_in_viewport()

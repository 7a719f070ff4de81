import jsonschema
import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import call_command

from monitor.api.schemas import EXAMPLE_DOCUMENT
from monitor.models import Run
from tests.builders import ROOT, at, document, every_page, save, task
from tests.history import store_last_day


def post(client, body):
    return client.post("/api/v1/runs/", body, content_type="application/json")


def test_a_run_document_is_created_then_updated(operator):
    created = post(operator, document(task("a", (0,))))
    updated = post(operator, document(task("a", (0, 5))))
    assert (created.status_code, created.json()["state"]) == (201, "running")
    assert (updated.status_code, updated.json()["id"], updated.json()["duration"]) == (
        200,
        created.json()["id"],
        5,
    )


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (document(task("a", after="x")), "unknown parent 'x'"),
        ("{", "not valid JSON"),
        ([], "one run document"),
        (b"\xff\xff\xff", "UTF-8"),
    ],
)
def test_a_bad_document_gets_its_refusal(operator, body, cause):
    reply = post(operator, body)
    assert (reply.status_code, cause in reply.json()["detail"], Run.objects.exists()) == (400, True, False)


def test_imports_take_files_under_any_field_name_and_the_options(operator):
    files = {
        path.stem: SimpleUploadedFile(path.name, path.read_bytes())
        for path in (ROOT / "examples/dbt/target").iterdir()
    }
    reply = operator.post("/api/v1/imports/?format=dbt", {**files, "scenario": "ci", "key": "77"})
    assert reply.status_code == 201
    assert (
        reply.json()["runs"][0].items() >= {"id": Run.objects.get().id, "scenario": "ci", "key": "77"}.items()
    )
    assert Run.objects.get().dependencies_known


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"limit": "0"}, "limit:"),
        ({"timezone": "Mars"}, "timezone:"),
        ({"senario": "x"}, "senario: not an option"),
    ],
)
def test_bad_options_are_named(operator, fields, cause):
    reply = operator.post("/api/v1/imports/", {"files": SimpleUploadedFile("a.json", b"[]"), **fields})
    assert (reply.status_code, cause in reply.json()["detail"]) == (400, True)


def test_lists_filter_and_page_by_cursor(viewer):
    for number in range(7):
        run = save(task("a", (number // 3, 5, "error"), (6, 9)), task("b", after="a"), key=str(number))
    assert [it["key"] for it in every_page(viewer, "/api/v1/runs/?page_size=2&scenario=nightly")] == list(
        "6543210"
    )
    a, b = every_page(viewer, f"/api/v1/runs/{run.row.id}/tasks/?page_size=1")
    assert (b["after"], b["state"], [it["outcome"] for it in a["attempts"]]) == (
        ["a"],
        "waiting",
        ["error", "finished"],
    )
    assert viewer.get(f"/api/v1/tasks/{b['id']}/").json() == b
    assert list(every_page(viewer, f"/api/v1/tasks/{a['id']}/attempts/")) == a["attempts"]
    assert len(list(every_page(viewer, "/api/v1/attempts/?outcome=error"))) == 7
    assert len(list(every_page(viewer, "/api/v1/tasks/?chip=waiting"))) == 7


@pytest.mark.parametrize("query", ["runs/?state=odd", "runs/?date=x", "tasks/?run=x", "attempts/?outcome=x"])
def test_a_bad_filter_is_named(viewer, query):
    reply = viewer.get(f"/api/v1/{query}")
    assert (reply.status_code, list(reply.json())) == (400, [query.split("?")[1].split("=")[0]])


@pytest.mark.parametrize(
    "address",
    ["runs/9999/", "runs/9999/tasks/", "runs/9999/explain/", f"tasks/{'9' * 30}/"],
)
def test_what_is_not_there_is_a_404(viewer, address):
    assert viewer.get(f"/api/v1/{address}").status_code == 404


def test_explain_for_the_run_a_task_and_a_moment(viewer):
    run = save(
        task("m.a", (2, 10), label="a"),
        task("side", (2, 5)),
        task("b", (12, 30), after="m.a side"),
        started_at=at(0),
    )
    address = f"/api/v1/runs/{run.row.id}/explain/"
    whole = viewer.get(address).json()
    assert (
        whole["run"].items()
        >= {"task_count": 3, "try_count": 3, "duration": 30, "processing_time": 29, "busy_time": 26}.items()
    )
    assert [
        (it["name"], it["wait"], it["retry"], it["work"], it["gain"])
        for it in whole["critical_path"]["tasks"]
    ] == [
        ("m.a", 2, 0, 8, 5),
        ("b", 2, 0, 18, 18),
    ]
    assert (whole["slack"]["side"], whole["parallelism"]["peak"], whole["parallelism"]["average"]) == (
        5,
        2,
        0.9667,
    )
    assert viewer.get(address, {"task": "a"}).json()["critical_path"]["target"] == "m.a"

    then = viewer.get(f"{address}?at=2026-03-14T02:00:06+01:00").json()
    assert (
        then["run"].items()
        >= {"state": "running", "duration": 6, "try_count": 2, "processing_time": 7}.items()
    )
    assert (
        viewer.get(address, {"at": "noon"}).status_code
        == viewer.get(address, {"task": "x"}).status_code
        == 400
    )


def test_the_schema_is_valid_and_describes_the_real_replies(operator, tmp_path):
    call_command("spectacular", "--validate", "--fail-on-warn", "--file", tmp_path / "schema.yaml")
    schema = operator.get("/api/schema/", headers={"Accept": "application/json"}).json()
    store_last_day(20, active=5)
    run_id = post(operator, EXAMPLE_DOCUMENT.value).json()["id"]
    for path in (
        "runs/",
        "runs/{id}/",
        "runs/{id}/tasks/",
        "runs/{id}/explain/",
        "runs/{id}/export/",
        *(f"runs/{{id}}/{it}/" for it in ("readiness", "context", "levels")),
        *(
            f"analytics/{it}/"
            for it in ("performance", "metrics", "bottlenecks", "slowest-runs", "slowest-tasks")
        ),
        *("readiness/", "contexts/"),
        "attempts/",
    ):
        described = schema["paths"][f"/api/v1/{path}"]["get"]["responses"]["200"]["content"][
            "application/json"
        ]
        reply = operator.get(f"/api/v1/{path.format(id=run_id)}").json()
        jsonschema.validate(reply, {**described["schema"], "components": schema["components"]})

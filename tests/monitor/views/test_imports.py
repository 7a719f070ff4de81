import re

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from monitor.models import Action, ColumnMapping, Import, Run
from tests.builders import ROOT, at, save, task, text_of
from tests.scenarios import applied, started, step


def upload(path):
    return SimpleUploadedFile(path.name, path.read_bytes())


def test_a_dbt_pair_leads_to_its_diagnosis(operator):
    page = operator.post(
        "/import/",
        {"files": [upload(path) for path in (ROOT / "examples/dbt/target").iterdir()]},
        follow=True,
    )
    assert page.redirect_chain == [(Run.objects.get().get_absolute_url(), 302)]
    assert "waited 5.3 s for the limit of 4" in text_of(page)


def test_options_apply(operator):
    table = SimpleUploadedFile("jobs.csv", b"Auftrag,start,duration\na,04/03/2026 01:00,5\n")
    options = {"column": "task=Auftrag\r\n", "day_first": "on", "timezone": "Europe/Prague", "scenario": "s"}
    page = operator.post("/import/", {"files": table, **options}, follow=True)
    assert "Imported 1 run, new." in text_of(page)
    assert str(Run.objects.get()) == "s/2026-03-04T00:00:00Z"


def test_a_refusal_is_shown_and_stores_nothing(operator):
    page = operator.post(
        "/import/", {"files": [upload(ROOT / "examples/nightly.csv"), SimpleUploadedFile("bad.json", b"{")]}
    )
    assert (page.status_code, Run.objects.exists()) == (400, False)
    assert "bad.json: line 1: not valid JSON" in text_of(page)
    assert "no file was sent" in text_of(operator.post("/import/"))


def table(*lines, name="jobs.csv"):
    return SimpleUploadedFile(name, "\n".join(lines).encode())


def test_a_preview_stores_nothing_and_a_choice_of_columns_is_remembered(operator):
    lines = "Auftrag,Von,Bis,Notiz", "<b>a</b>,2026-03-14 01:00,2026-03-14 01:05,x"
    page = operator.post("/import/", {"files": table(*lines), "dry_run": "on"})
    assert "the column 'task' is missing; choose it above its column" in text_of(page)
    assert "<b>a</b> 2026-03-14 01:00" in text_of(page)
    roles = {re.search(r'name="(roles-\w+)"', page.text)[1]: ["task", "started_at", "finished_at", "ignore"]}
    page = operator.post(
        "/import/", {"files": table(*lines), "dry_run": "on", "timezone": "Asia/Tokyo", **roles}
    )
    assert "1 run, new. Nothing is stored yet." in text_of(page)
    assert "Its times are read in Asia/Tokyo" in text_of(page)
    assert not any(model.objects.exists() for model in (Run, Import, ColumnMapping))
    assert operator.post("/import/", {"files": table(*lines), **roles}).status_code == 302
    later = table("Report of today", "AUFTRAG;von;bis;notiz", "a;2026-03-15 01:00;2026-03-15 01:05;")
    reply = operator.post("/api/v1/imports/", {"files": later}).json()
    assert (reply["runs"][0]["status"], reply["tables"][0]["remembered"]) == ("new", True)


def test_the_api_tells_what_differs_and_takes_a_choice(operator):
    def post(folder, **options):
        return operator.post(
            "/api/v1/imports/", {"files": upload(ROOT / f"tests/samples/csv/{folder}/namefix.csv"), **options}
        )

    assert [it["id"] for it in post("first", dry_run="true").json()["runs"]] == [None] * 3
    assert post("first").status_code == 201
    refused, tried = post("corrected"), post("corrected", dry_run="true")
    assert (refused.status_code, tried.status_code) == (400, 200)
    assert "the task 'report' in place of the stored 'reprot'" in refused.json()["detail"]
    assert [it["status"] for it in refused.json()["runs"]] == ["unchanged", "conflict", "unchanged"]
    assert refused.json()["runs"] == tried.json()["runs"]
    assert "not both" in post("corrected", replace="true", add="true").json()["detail"]
    assert post("corrected", replace="true").json()["runs"][1]["status"] == "replaced"


@pytest.mark.parametrize("csrf", [{}, {"enforce_csrf_checks": True}])
def test_too_many_files_get_a_detail(operator, csrf):
    client = type(operator)(**csrf)
    client.force_login(operator.user)
    client.cookies["csrftoken"] = "x" * 32
    reply = client.post("/api/v1/imports/", {"files": [table("x") for _ in range(501)]})
    assert (reply.status_code, "at most 500 files" in reply.json()["detail"]) == (400, True)


def test_removing_an_import_takes_the_runs_that_it_made_and_no_others(operator, viewer):
    def post(*rows, **options):
        files = table("run,task,start,duration,after", *rows)
        return operator.post("/api/v1/imports/", {"files": files, **options}).json()["id"]

    post(f"old,a,{at(0)},1,")
    second = post(f"old,b,{at(5)},1,a", f"new,a,{at(100)},1,", f"redone,a,{at(200)},1,")
    post(f"redone,a,{at(200)},9,", replace="true")
    assert post(f"new,a,{at(100)},1,") is None
    assert len(viewer.get(f"/api/v1/runs/?imported={second}").json()["results"]) == 3
    assert viewer.delete(f"/api/v1/imports/{second}/").status_code == 403
    logged = operator.delete(f"/api/v1/imports/{second}/?reason=wrong+file").json()
    assert (logged["text"], logged["reason"]) == (
        f"removed the 1 run of import {second} (jobs.csv)",
        "wrong file",
    )
    assert sorted(Run.objects.values_list("key", flat=True)) == ["old", "redone"]
    assert operator.delete(f"/api/v1/imports/{second}/").status_code == 400
    assert "operator removed the 1 run" in text_of(operator.get("/import/"))


def test_removing_a_run_is_logged_and_keeps_its_log(operator, viewer, tmp_path):
    mirrored, ours = save(task("a", (0, 1)), scenario="other").row, started(applied(tmp_path, step("a")))
    assert viewer.delete(f"/api/v1/runs/{mirrored.id}/").status_code == 403
    assert "cancel it first" in operator.delete(f"/api/v1/runs/{ours.id}/").json()["detail"]
    operator.post(f"/api/v1/runs/{ours.id}/cancel/")
    for run in mirrored, ours:
        assert (
            operator.delete(f"/api/v1/runs/{run.id}/", {"reason": "a test"}, "application/json").status_code
            == 200
        )
    assert list(Action.objects.order_by("id").values_list("text", flat=True))[1:] == [
        "started the run 2026-03-14",
        "cancelled the run 2026-03-14",
        "removed the run other/1",
        "removed the run nightly/2026-03-14",
    ]
    assert not Run.objects.exists()

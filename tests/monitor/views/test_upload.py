from django.core.files.uploadedfile import SimpleUploadedFile

from monitor.models import Run
from tests.builders import ROOT, text_of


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


def test_options_apply_and_the_mapping_is_shown(operator):
    table = SimpleUploadedFile("jobs.csv", b"Auftrag,start,duration\na,04/03/2026 01:00,5\n")
    options = {"column": "task=Auftrag\r\n", "day_first": "on", "timezone": "Europe/Prague", "scenario": "s"}
    page = operator.post("/import/", {"files": table, **options}, follow=True)
    assert "task=Auftrag, started_at=start" in text_of(page)
    assert str(Run.objects.get()) == "s/2026-03-04T00:00:00Z"


def test_a_refusal_is_shown_and_stores_nothing(operator):
    page = operator.post(
        "/import/", {"files": [upload(ROOT / "examples/nightly.csv"), SimpleUploadedFile("bad.json", b"{")]}
    )
    assert (page.status_code, Run.objects.exists()) == (400, False)
    assert "bad.json: line 1: not valid JSON" in text_of(page)
    assert "no file was sent" in text_of(operator.post("/import/"))

"""What every source must do. A new one adds its samples here, and passes the same tests."""

import json
import re
from string import Formatter

import pytest
from django.db import transaction

from monitor.importing.files import reader_of
from monitor.lib.refusals import Refusal
from monitor.models import Run, Source
from monitor.sources.base import NotSignedIn, Unavailable
from monitor.sources.commands.folding import fold_pending
from monitor.sources.commands.reports import Report, keep
from monitor.sources.following import sync_once
from monitor.sources.registry import FOLLOWERS, READERS, SOURCES
from monitor.sources.traits import TRAITS
from monitor.store.read import load_run
from monitor.store.removal import remove_runs
from tests.airflow import recorded_events
from tests.builders import ROOT, file, imported, report_of, saved_source, text_of
from tests.monitor.sources.commands.reporting import report

pytestmark = pytest.mark.django_db


def example(path):
    return file(path.rpartition("/")[2], ROOT / "examples" / path)


JOB = {"run": {"runId": "1"}, "job": {"namespace": "n", "name": "job"}}
EVENTS = [
    JOB | {"eventType": "START", "eventTime": "2026-03-14T01:00:00Z"},
    JOB | {"eventType": "COMPLETE", "eventTime": "2026-03-14T01:05:00Z"},
]
FILES = {
    "dbt": [example("dbt/target/run_results.json"), example("dbt/target/manifest.json")],
    "openlineage": [file("events.json", EVENTS + recorded_events("nightly"))],
    "json": [example("nightly.json")],
    "csv": [example("nightly.csv")],
}
REPORTS = [report("a", 0, 5, key="1"), report("b", 5, 9, key="1", after=["a"])]
# A follower's fixture has its name. It is a server of recorded replies, with `url`, `fault` and `requests`.
readers, followers = (pytest.mark.parametrize("name", it) for it in (READERS, FOLLOWERS))
every_source = pytest.mark.parametrize("name", SOURCES)


@pytest.fixture
def server(name, request):
    return request.getfixturevalue(name) if name in FOLLOWERS else None


def bring_in(name, server):
    """Gives how many runs it has changed."""
    if name == "commands":
        before = exports()
        for it in REPORTS:
            keep(Report.model_validate(it))
        fold_pending()
        return sum(it not in before for it in exports())
    if server is None:
        return sum(it.status != "unchanged" for it in report_of(*FILES[name]).runs)
    source, receipts = saved_source(system=name, url=server.url), []
    source.history_read, source.history_until = False, None
    sync_once(source, receipts.append, lambda seconds: None)
    return sum(it.changed for it in receipts)


def exports():
    return [load_run(run.id).exported() for run in Run.objects.order_by("scenario__name", "key")]


@every_source
def test_reading_it_again_changes_nothing(name, server):
    assert bring_in(name, server) > 0
    first = exports()
    assert (bring_in(name, server), exports()) == (0, first)


@every_source
def test_its_exports_give_the_same_runs_elsewhere(name, server):
    bring_in(name, server)
    elsewhere = [it | {"namespace": "elsewhere"} for it in exports()]
    assert imported(file("runs.json", elsewhere)) == elsewhere


@every_source
def test_its_runs_have_traits_and_every_screen_answers_for_them(name, server, viewer):
    bring_in(name, server)
    assert name == "json" or {run.source_system for run in Run.objects.all()} <= TRAITS.keys()
    run = Run.objects.order_by("-task_count", "id").first()
    for tab in "", "graph/", "parallelism/", "whatif/", "compare/":
        assert viewer.get(f"/runs/{run.id}/{tab}").status_code == 200
    path = viewer.get(f"/api/v1/runs/{run.id}/explain/").json()["critical_path"]
    shares = sum(it["wait"] + it["retry"] + it["work"] for it in path["tasks"])
    assert shares == pytest.approx(path["duration"], abs=0.01)
    for answer in "whatif", "advice":
        assert viewer.get(f"/api/v1/runs/{run.id}/{answer}/").status_code == 200


def test_traits_word_changes_with_known_values():
    for traits in TRAITS.values():
        assert traits.edits.keys() <= {
            "run limit",
            "limit",
            "load",
            "priority",
            "weight",
            "exclusive",
            "tries",
        }
        fields = {it[1] for text in traits.edits.values() for it in Formatter().parse(text)}
        assert fields <= {None, "value", "more", "name"}


@pytest.mark.parametrize("name", sorted(SOURCES.keys() - {"json", "csv"}))  # the console writes these too
def test_the_analyses_do_not_name_it(name):
    names = re.compile(rf"\b{name}|source_system ==", re.IGNORECASE)
    files = [it for folder in ("analytics", "monitor/analysis") for it in (ROOT / folder).rglob("*.py")]
    assert [it for it in files if names.search(it.read_text())] == []


@every_source
def test_the_sources_page_says_how_to_connect_one_that_is_live(name, viewer):
    source = SOURCES[name]
    assert not (source.follower or source.service) or source.title in text_of(viewer.get("/sources/"))


@readers
def test_its_files_are_recognised_as_its_own(name):
    assert {reader_of(it) for it in FILES[name]} == {READERS[name]}


@readers
def test_a_broken_file_is_refused_by_name_and_stores_nothing(name):
    first, *others = FILES[name]
    for content in first.read(-1)[:20] + b'"\x00\xff{', json.dumps([[[]]]).encode(), b"":
        with pytest.raises(Refusal, match=re.escape(first.name)):
            report_of(*others, file(first.name, content), format=name)
    assert not Run.objects.exists()


@readers
def test_a_file_with_a_byte_order_mark_and_windows_line_ends_gives_the_same_runs(name):
    saved = [file(it.name, b"\xef\xbb\xbf" + it.read(-1).replace(b"\n", b"\r\n")) for it in FILES[name]]
    with transaction.atomic():
        plain = imported(*FILES[name])
        transaction.set_rollback(True)
    assert imported(*saved) == plain


@followers
def test_its_runs_name_their_source_and_an_idle_poll_is_three_requests(name, server):
    bring_in(name, server)
    source, stored = Source.objects.get(), []
    assert (source.runs.count(), source.history_read, source.status) == (Run.objects.count(), True, "current")
    follower = FOLLOWERS[name](source, lambda seconds: None, stored.append)
    follower.poll()
    server.requests.clear()
    follower.poll()
    assert (len(server.requests) <= 3, stored) == (True, [])


@followers
@pytest.mark.parametrize(("status", "error"), [(503, Unavailable), (401, NotSignedIn)])
def test_a_poll_that_fails_says_how_and_leaves_the_cursor(name, server, status, error):
    bring_in(name, server)
    source = Source.objects.get()
    cursor, server.fault = source.cursor, lambda path: (status, {})
    with pytest.raises(error):
        FOLLOWERS[name](source, lambda seconds: None, lambda receipt: None).poll()
    assert Source.objects.get().cursor == cursor is not None


@followers
def test_an_admin_can_save_one(name, server, admin):
    form = admin.get(address := f"/admin/monitor/source/add/?system={name}").context["adminform"].form
    fields = {it.name: it.value() for it in form if it.value() not in (None, [])}
    assert admin.post(address, fields | {"name": "prod", "url": server.url})["Location"] == "/sources/"
    FOLLOWERS[name].form.check_environment(Source.objects.get(system=name, kind=name))


@pytest.mark.parametrize("name", ["dagster", "prefect"])  # Airflow has tests of its own for these
def test_a_run_that_cannot_be_read_stops_no_other_and_is_tried_again(name, server):
    bring_in(name, server)
    keys, last = (
        set(Run.objects.values_list("key", flat=True)),
        Run.objects.filter(scenario__name="mail").first().key,
    )
    remove_runs(Run.objects.all())
    server.fault = lambda asked: (
        (500, {}) if last in asked and asked.startswith(("Events", "/api/task_runs")) else None
    )
    bring_in(name, server)
    assert set(Run.objects.values_list("key", flat=True)) == keys - {last}
    assert Source.objects.get().unread.get().key == last
    server.fault = lambda asked: None
    bring_in(name, server)
    assert (Run.objects.count(), Source.objects.get().unread.count()) == (len(keys), 0)


@followers
def test_a_rate_limit_is_obeyed_and_no_secret_is_shown(name, server, monkeypatch):
    refusals, pauses = iter([(429, {}, ("Retry-After", "7"))] * 2), []
    server.fault = lambda asked: next(refusals, None)
    source = saved_source(system=name, url=server.url)
    sync_once(source, lambda receipt: None, pauses.append)
    assert (pauses.count(7), Run.objects.exists()) == (2, True)
    monkeypatch.setenv(f"{name.upper()}_TOKEN", "s3cret-token")
    server.fault = lambda asked: (
        400,
        {"detail": "no s3cret-token", "errors": [{"message": "no s3cret-token"}]},
    )
    with pytest.raises(Refusal, match="no …"):
        sync_once(source, lambda receipt: None, pauses.append)

import pytest

from monitor.documents.validation import validated
from monitor.models import Run
from monitor.store.write import store
from tests.builders import attempt, document, on_day, save, task, text_of

pytestmark = pytest.mark.django_db


def found(client, words, kind, **more):
    (group,) = client.get("/api/v1/search/", {"q": words, "kind": kind, **more}).json()["kinds"]
    return [(it["scenario"], it["title"]) for it in group["results"]]


def failing(message):
    return task("load_orders", attempt(0, 1, "error", message=message), retry_limit=1)


@pytest.fixture(autouse=True)
def runs(db):
    key = "scheduled__2026-03-1{}T01:00:00+00:00".format
    store(
        [
            on_day(2, failing("Timeout after 30 s"), scenario="sales", key=key(6), owners=["finance"]),
            on_day(0, failing("Timeout after 90 s"), scenario="sales", key=key(4), owners=["finance"]),
            on_day(
                1, task("load", (0, 1)), task("100%_done", (0, 1)), scenario="big_sales_report", key="r-1"
            ),
        ]
    )


def test_scenarios_come_by_how_well_their_name_matches(viewer):
    assert [it for it, _ in found(viewer, "SALES", "scenarios")] == ["sales", "big_sales_report"]
    assert [it for it, _ in found(viewer, "report big", "scenarios")] == ["big_sales_report"]
    assert found(viewer, "finance", "scenarios") == found(viewer, "default:sales", "scenarios")[:1]


def test_a_task_is_listed_once_and_leads_to_its_latest_run_whatever_the_order_of_import(viewer):
    assert found(viewer, "load", "tasks") == [("big_sales_report", "load"), ("sales", "load_orders")]
    assert found(viewer, "report load", "tasks") == [("big_sales_report", "load")]
    assert (found(viewer, "sales", "tasks"), len(found(viewer, "%", "tasks"))) == ([], 1)
    hit = viewer.get("/search/?q=load_orders").context["groups"][0].results[0]
    assert viewer.get(hit.page).context["panel"]["row"].run.key.startswith("scheduled__2026-03-16")


def test_a_run_is_found_by_its_key_its_date_or_its_scenario_and_a_part_of_its_key(viewer):
    for words in "scheduled__2026-03-14T01:00:00+00:00", "2026-03-14", "sales 03-14", "sales/2026-03-14":
        assert found(viewer, words, "runs") == [("sales", "2026-03-14 01:00")], words
    assert [it for _, it in found(viewer, "sales", "runs")] == ["2026-03-16 01:00", "r-1", "2026-03-14 01:00"]
    assert found(viewer, "/", "runs") == []
    oldest = Run.objects.earliest("listed_at")
    store([on_day(9, task("a", (0, 1)), key=f"{oldest.id}-{it}") for it in range(9)])
    assert found(viewer, oldest.id, "runs")[0] == ("sales", "2026-03-14 01:00")


def test_errors_are_counted_by_task_and_show_the_latest_that_matches(viewer):
    assert "Timeout after 30 s sales · load_orders, 2 times" in text_of(viewer.get("/search/?q=timeout"))
    assert found(viewer, "90 timeout", "errors") == [("sales", "Timeout after 90 s")]
    assert [len(found(viewer, f"{it} timeout", "errors")) for it in ("sales", "load_orders", "big")] == [
        1,
        1,
        0,
    ]
    save(failing(f"{'frame ' * 500}KeyError: 'amount'"), scenario="long")
    assert found(viewer, "keyerror", "errors")[0][1].endswith("frame KeyError: 'amount'")


def test_it_says_when_only_the_latest_failures_were_searched(viewer, monkeypatch):
    assert "Only the latest" not in viewer.get("/search/?q=timeout").text
    monkeypatch.setattr("monitor.search.MOST_FAILURES", 1)
    assert "Only the latest" in viewer.get("/search/?q=timeout").text


def test_a_team_narrows_every_kind(viewer):
    for words, kind in ("sales", "scenarios"), ("load", "tasks"), ("sales", "runs"), ("timeout", "errors"):
        assert {it for it, _ in found(viewer, words, kind, owner="finance")} == {"sales"}
        assert found(viewer, words, kind, owner="nobody") == []


def test_every_hit_can_be_reached_by_paging(viewer):
    store([validated(document(task("a"), scenario=f"dag {number}")) for number in range(60)])
    assert "/search/?q=dag&amp;kind=scenarios" in viewer.get("/search/?q=dag").text
    pages = [viewer.get(f"/search/?q=dag&kind=scenarios&page={it}").context["groups"][0] for it in (1, 2, 3)]
    assert len({hit.title for page in pages for hit in page.results}) == 60
    assert [it.has_more for it in pages] == [True, True, False]


def test_no_word_of_a_pasted_message_is_dropped(viewer):
    opening = " ".join(f"word{number}" for number in range(60))
    save(failing(f"{opening} disk full"), scenario="full")
    assert [len(found(viewer, f"{opening} {it}", "errors")) for it in ("disk full", "denied")] == [1, 0]

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from analytics.models import StoredAdvice
from monitor.documents.validation import validated
from monitor.lib import cache
from monitor.store.write import store
from tests.builders import at, attempt, document, save, task, text_of


@pytest.fixture
def run(db):
    return save(
        task("model.shop.orders", (0, 50), label="orders", group="stage"),
        task("warned", (0, 20, "warning"), connection="dwh"),
        task("skipped", state="skipped"),
        task(
            "broken",
            attempt(50, 55, "error", message="deadlock <detected>"),
            after="model.shop.orders",
            retry_limit=1,
        ),
        task("below", after="broken"),
        task("held", state="held"),
        task("going", (60,), group="stage"),
        connections={"dwh": {"limit": 3}},
    )


def names(client, **query):
    return [str(task) for task in client.get("/monitor/", query).context["tasks"].items]


def keys(client, **query):
    return [run.key for run in client.get("/monitor/", query).context["runs"].items]


def test_an_empty_console_says_what_to_do(operator):
    assert "Import a run" in text_of(operator.get("/monitor/"))


def test_chips_count_and_nothing_hides_in_success(viewer, run):
    expected = "Error 1 Running 1 Success 3 1 warning, 1 skipped Manual 1 Waiting 1 1 blocked"
    assert expected in text_of(viewer.get("/monitor/"))
    assert expected in text_of(viewer.get("/monitor/?chip=error"))


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ({}, ["broken", "going", "held", "warned", "below", "orders", "skipped"]),
        ({"chip": "success"}, ["warned", "orders", "skipped"]),
        ({"state": "warning"}, ["warned"]),
        ({"q": "SHOP ord"}, ["orders"]),
        ({"q": "%"}, []),
        ({"group": "stage", "sort": "-name"}, ["orders", "going"]),
        ({"connection": "dwh"}, ["warned"]),
        ({"chip": "success", "sort": "-duration"}, ["orders", "warned", "skipped"]),
    ],
)
def test_tasks_filter_and_sort(viewer, run, query, expected):
    assert names(viewer, **query) == expected


def test_relatives_and_the_critical_path_filter_too(viewer, run):
    assert names(viewer, parents_of=run.task_ids["broken"]) == ["orders"]
    assert names(viewer, children_of=run.task_ids["broken"]) == ["below"]
    ended = save(task("long", (0, 9)), task("short", (0, 1)), key="2")
    assert names(viewer, run=ended.row.id, critical="true") == ["long"]


def test_runs_filter_and_sort_and_the_latest_of_each_scenario_is_shown(viewer):
    old = save(task("old", (0, 90)), key="old", iteration="am")
    save(task("new", (86400, 86401)), key="new")
    save(task("other", (5,)), key="silent", namespace="finance", heard_at=at(6))
    assert keys(viewer) == ["new", "silent", "old"]
    assert keys(viewer, scenario="default:nightly", run_sort="-duration") == ["old", "new"]
    assert keys(viewer, date="2026-03-15") == ["new"]
    assert keys(viewer, iteration="am") == ["old"]
    assert (keys(viewer, key_prefix="sil"), keys(viewer, key_prefix="%")) == (["silent"], [])
    assert (keys(viewer, run_state="stale"), keys(viewer, run_state="running")) == (["silent"], [])
    assert (names(viewer), names(viewer, run=old.row.id)) == (["other", "new"], ["old"])


def test_pages_leave_nothing_out(viewer):
    save(*(task(f"t{n:03}", (0, 1)) for n in range(120)))
    assert [name for page in (1, 2, 3, 4) for name in names(viewer, page=page)] == [
        f"t{n:03}" for n in range(120)
    ]


@pytest.mark.parametrize("value", ["x", "-1", "0", "9" * 30, "\x00", "²", "'\"<"])
def test_a_mangled_address_still_gives_the_page(viewer, run, value):
    parameters = (
        "scenario date iteration run_state run_sort run_page run q chip state group parents_of sort page task"
    )
    for name in parameters.split():
        assert viewer.get("/monitor/", {name: value}).status_code == 200


def test_the_panel_shows_attempts_relatives_and_settings(viewer, run):
    text = text_of(viewer.get("/monitor/", {"task": run.task_ids["broken"]}))
    for expected in (
        "Ready to start No: it has no try left",
        "deadlock <detected>",
        "Parents 1 ordersFinished",
        "Children 1 belowBlocked",
        "Tries at most 1",
    ):
        assert expected in text
    assert "dwh (limit 3)" in text_of(viewer.get("/monitor/", {"task": run.task_ids["warned"]}))


def test_the_run_list_shows_what_the_context_function_says(viewer):
    save(task("a", (0, 1)), task("b", (1, 2, "error"), retry_limit=1), task("c", after="b"))
    assert "Error Blocked Blocked by failures Handle the failures" in (
        text := text_of(viewer.get("/monitor/"))
    )
    assert "33%" in text


def test_the_panel_shows_readiness_the_blocking_reason_and_the_next_retry(viewer):
    run = save(task("a", (0, 60, "error"), backoff_seconds=10**9), task("b", after="a"), task("c"))
    a, b, c = (text_of(viewer.get("/monitor/", {"task": task_id})) for task_id in run.task_ids.values())
    assert "Ready to start No: it is backing off Next retry 2057-11-20 02:47:40" in a
    assert "Ready to start No: a parent is not done Parents done 0 of 1" in b
    assert "Ready to start Yes" in c


@pytest.mark.parametrize(
    ("levers", "said"),
    [
        ({"backoff_seconds": 10**9}, "It waits for its next try."),
        ({"retry_limit": 1}, "It has no try left, so it needs a person."),
        ({}, "It has been ready for"),
    ],
)
def test_the_panels_sentence_agrees_with_the_readiness_function(viewer, levers, said):
    run = save(task("requeued", (0, 60, "error"), state="waiting", **levers), task("other", (0,)))
    text = text_of(viewer.get("/monitor/", {"task": run.task_ids["requeued"]}))
    assert said in text
    assert ("has been ready" in text) == ("Ready to start Yes" in text)


def test_the_path_button_is_disabled_with_its_reason(viewer, run):
    page = viewer.get("/monitor/", {"task": run.task_ids["skipped"], "path": 1})
    assert b'<button id="toggle-path" disabled' in page.content
    assert "skipped was skipped, so nothing decided" in text_of(page)


def test_a_blocked_task_names_its_blocker_and_its_path_ends_there(viewer, run):
    page = viewer.get("/monitor/", {"task": run.task_ids["below"], "path": 1})
    assert "It is blocked by broken, which failed." in text_of(page)
    assert [link.step.task.name for link in page.context["panel"]["path"].links] == [
        "model.shop.orders",
        "broken",
    ]


def test_every_page_takes_a_fixed_number_of_queries(admin, monkeypatch):
    monkeypatch.setattr("monitor.store.link_map.CHECKED_EVERY", 3600)  # or a slow request would ask again

    def queries(run):
        run_id, task_id = run.row.id, run.task_ids["t1"]
        addresses = [
            *("/monitor/", f"/monitor/?run={run_id}&task={task_id}&path=1", f"/runs/{run_id}/"),
            *(f"/?run={run_id}", f"/runs/{run_id}/graph/", f"/runs/{run_id}/parallelism/"),
            *(f"/api/v1/runs/{run_id}/{it}/" for it in ("readiness", "context", "levels")),
            *(
                f"/api/v1/{it}/"
                for it in ("runs", "tasks", "attempts", f"runs/{run_id}/tasks", f"runs/{run_id}/explain")
            ),
            *(f"/admin/monitor/{model}/" for model in ("scenario", "run", "task", "attempt")),
            f"/admin/monitor/task/{task_id}/change/",
        ]
        counts = {}
        for number, address in enumerate(addresses):
            cache.clear()
            StoredAdvice.objects.all().delete()
            with CaptureQueriesContext(connection) as captured:
                assert admin.get(address).status_code == 200
            counts[number] = len(captured)
        return counts

    def chain(length):
        return [task(f"t{n}", (n, n + 1), after=f"t{n - 1}" if n else "") for n in range(length)]

    small = save(*chain(2))
    queries(small)  # fills Django's own caches
    few = queries(small)
    store([validated(document(*chain(3), key=f"old {n}", scenario=f"s{n % 9}")) for n in range(300)])
    assert queries(save(*chain(500), key="large")) == few
    assert max(few.values()) <= 22


def test_among_many_scenarios_a_name_is_typed_and_completed(viewer):
    store([validated(document(task("a", (n, n + 1)), scenario=f"dag {n}")) for n in range(102)])
    assert "dag 0" not in viewer.get("/monitor/?scenario=dag 7").text
    assert viewer.get("/search/scenarios/?q=DAG 10").json() == {"names": ["dag 10", "dag 100", "dag 101"]}
    page = viewer.get("/monitor/?scenario=dag 7", headers={"HX-Request": "true", "Tasker-As-Of": "0"})
    assert [it.scenario.name for it in page.context["runs"].items] == ["dag 7"]
    assert '<datalist id="scenario-names" data-own>' in page.text


def test_a_search_for_a_task_covers_the_runs_of_every_page(viewer):
    save(task("needle", (0, 1)), key="oldest")
    store([validated(document(task("hay", (n, n + 1)), key=str(n))) for n in range(10, 40)])
    assert [it.run.key for it in viewer.get("/monitor/?q=needle").context["tasks"].items] == ["oldest"]


def test_a_narrowed_list_follows_all_that_can_show_in_it(viewer):
    one = save(task("a", (0, 1)), scenario="one", owners=["finance"]).row.scenario_id
    save(task("a", (0, 1)), scenario="other")
    assert f'data-live="scenario-{one} clock"' in viewer.get("/monitor/?owner=finance").text
    assert 'data-live="runs"' in viewer.get("/monitor/?run=current&scenario=one").text

from datetime import timedelta

import pytest
from django.utils import timezone
from django.utils.html import escape
from hypothesis import given, settings

from monitor.accounts.models import Profile
from monitor.documents.validation import validated
from monitor.models import Run
from monitor.store.removal import remove_runs
from monitor.store.write import store
from tests.builders import at, save, task, text_of
from tests.strategies import runs


def bars(response):
    return {row["label"]: [bar[:3] for bar in row["bars"]] for row in response.context["timeline"]["rows"]}


def test_every_attempt_is_drawn_and_waits_apart_from_work(viewer):
    run = save(task("a", (0, 60)), task("b", (61, 300, "error"), (302, 420), after="a"))
    assert bars(viewer.get(run.row.get_absolute_url())) == {
        "a": [["finished", 0, 60]],
        "b": [["wait", 60, 61], ["error", 61, 300], ["pause", 300, 302], ["finished", 302, 420]],
    }


def test_a_sensor_is_drawn_as_waiting_unless_it_failed(viewer):
    run = save(task("feed", (0, 30, "error"), (30, 90), sensor=True), task("load", (90, 99), after="feed"))
    page = viewer.get(run.row.get_absolute_url())
    assert bars(page) == {"feed": [["error", 0, 30], ["sensor", 30, 90]], "load": [["finished", 90, 99]]}
    assert "A sensor waiting" in text_of(page)
    assert bars(viewer.get(run.row.get_absolute_url(), {"at": at(50)}))["feed"][-1] == ["sensor", 30, 50]


def test_a_task_below_a_failure_is_blocked_from_then_on(viewer):
    run = save(task("a", (0, 9, "error"), retry_limit=1), task("b", after="a"))
    for moment, state in (at(5), "waiting"), ("", "blocked"):
        rows = viewer.get(run.row.get_absolute_url(), {"at": moment}).context["timeline"]["rows"]
        assert rows[1]["state"] == state


def test_the_tasks_of_a_rewound_run_open_as_they_stood(viewer):
    run = save(task("a", (0, 60, "error"), (70, 90)), task("b", (90, 99), after="a"))
    page = viewer.get(run.row.get_absolute_url(), {"at": "2026-03-14T01:00:30+00:00"})
    url = page.context["timeline"]["task_url"]
    assert f'href="{escape(url)}{run.task_ids["a"]}"' in page.content.decode()  # the path's link agrees
    first, second = (viewer.get(f"{url}{run.task_ids[name]}&path=1") for name in "ab")
    panel = first.context["panel"]
    assert [(it["state"], it["seconds"]) for it in panel["attempts"]] == [("running", 30)]
    assert (panel["state"], panel["path"].length) == ("running", 30)
    assert "As it stood at 2026-03-14 01:00:30. Show the latest It waits for a to finish." in text_of(second)
    assert "Readiness" not in text_of(second)


def test_every_page_opens_for_a_run_in_progress(viewer):
    def ago(minutes):
        return (timezone.now() - timedelta(minutes=minutes)).isoformat()

    run = save(
        task("a", {"started_at": ago(20), "finished_at": ago(15)}),
        task("b", {"started_at": ago(15)}, after="a"),
        task("c", after="b"),
        task("d", state="skipped"),
    )
    page = viewer.get(run.row.get_absolute_url())
    assert "Running for 20 min" in text_of(page)
    kind, start, end = bars(page)["b"][-1]
    assert (kind, end - start, bars(page)["c"], bars(page)["d"]) == (
        "running",
        pytest.approx(900, abs=30),
        [],
        [],
    )
    assert "b Running" in text_of(viewer.get("/monitor/"))
    for name, task_id in run.task_ids.items():
        assert viewer.get(f"/monitor/?task={task_id}&path=1").status_code == 200
        assert viewer.get(f"{run.row.get_absolute_url()}?task={name}").status_code == 200


@settings(max_examples=30)
@given(runs(most=5))
def test_any_run_has_a_page_at_any_moment(viewer, raw):
    remove_runs(Run.objects.all())
    (receipt,) = store([validated(raw)])
    for moment in ("", at(-1), at(0), at(7)):
        page = viewer.get(f"/runs/{receipt.id}/", {"at": moment})
        assert (page.status_code, len(bars(page))) == (200, len(raw["tasks"]))


def test_times_are_in_the_users_zone_on_the_page_and_the_chart(viewer):
    Profile.objects.filter(user=viewer.user).update(timezone="Asia/Tokyo")
    page = viewer.get(save(task("a", (0, 60))).row.get_absolute_url())
    assert "Times in Asia/Tokyo" in text_of(page)
    assert "Started 2026-03-14 10:00:00" in text_of(page)
    assert page.context["timeline"]["zone"] == "Asia/Tokyo"


def test_an_unknown_task_is_said_above_the_whole_run(viewer):
    page = viewer.get(save(task("load_orders", (0, 60))).row.get_absolute_url(), {"task": "load"})
    assert page.status_code == 400
    assert "no task 'load'; did you mean load_orders?" in text_of(page)
    assert viewer.get("/runs/999999/").status_code == 404


def test_it_leads_to_the_runs_before_and_after(viewer):
    first, second, third = (save(task("a", (0, 1)), key=key).row for key in "123")
    context = viewer.get(second.get_absolute_url()).context
    assert (context["earlier"], context["later"]) == (first, third)

from datetime import timedelta
from math import inf

import numpy as np
import pytest
from django.contrib.sessions.models import Session
from django.utils import timezone
from hypothesis import given, settings
from hypothesis import strategies as st

from analytics.scenarios.digests import renew_digests
from monitor.analysis.spans import Curve
from monitor.documents.validation import validated
from monitor.models import Run, Scenario
from monitor.store.removal import remove_runs
from monitor.store.write import store
from tests.builders import HOUR, START, at, attempt, document, on_day, save, since_start, task, text_of
from tests.strategies import runs


@pytest.fixture
def morning(db):
    now = since_start()
    save(task("old", (now - 9 * HOUR, now - 8 * HOUR, "error")), scenario="fine", key="0", state="error")
    save(
        task("a", (now - 900, now - 800)),
        task("w", (now - 900, now - 850, "warning")),
        task("s", state="skipped"),
        scenario="fine",
    )
    save(task("a", (now - 600,)), task("h", state="held"), scenario="going")
    failed = task("bad", (now - 700, now - 650, "error"), retry_limit=1)
    return save(failed, task("below", after="bad"), task("x", (now - 700, now - 600)), scenario="broken")


def listed(client, **query):
    return [(line.run.scenario.name, line.status) for line in client.get("/", query).context["lines"]]


def test_it_has_each_scenarios_current_or_latest_run_and_trouble_first(viewer, morning):
    assert listed(viewer) == [("broken", "error"), ("going", "running"), ("fine", "finished")]
    text = text_of(viewer.get("/"))
    assert "1 run failed, 1 is running and 1 finished." in text
    assert "Error 1 Running 1 Success 4 1 warning, 1 skipped Manual 1 Waiting 1 1 blocked" in text
    assert "bad failed, and 1 task did not run" in text


def test_a_chip_filters_the_view_and_warnings_lead_the_successes(viewer, morning):
    assert listed(viewer, chip="manual") == [("going", "running")]
    assert viewer.get("/?chip=manual").context["errors"].total == 0
    assert [it.state for it in viewer.get("/?chip=success").context["tasks"].items][:2] == [
        "warning",
        "skipped",
    ]
    assert "There are none in this run" in text_of(
        viewer.get("/", {"run": morning.row.id, "chip": "running"})
    )


def test_a_run_that_outlasts_its_history_comes_before_those_that_do_not(viewer, morning):
    store([on_day(day, task("a", (0, 100)), scenario="slow") for day in range(3)])
    save(task("a", (since_start(minutes=20),)), scenario="slow")
    assert listed(viewer)[1] == ("slow", "late")
    assert "usually 1 min 40 s" in text_of(viewer.get("/"))


def test_errors_recur_across_runs_with_the_latest_message_and_the_time_lost(viewer):
    def failing(days, *messages):
        start = since_start(days=days)
        tries = [
            attempt(start + 100 * n, start + 100 * n + 30, "error", message=it)
            for n, it in enumerate(messages)
        ]
        return save(task("load", *tries), key=str(days), state="error")

    failing(9, "lost 1 rows")
    older, latest = failing(3, "lost 20 rows", "no disk"), failing(1, "lost 3 rows", "lost 4,000 rows")
    found = viewer.get("/api/v1/errors/").json()["results"]
    assert [(it["message"], it["count"], len(it["run_ids"]), it["seconds_lost"]) for it in found] == [
        ("lost 4,000 rows", 3, 2, 90),
        ("no disk", 1, 1, 30),
    ]
    assert f'href="/monitor/?run={latest.row.id}&amp;task={latest.task_ids["load"]}"' in viewer.get("/").text
    then = viewer.get("/api/v1/errors/", {"run": older.row.id}).json()["results"]
    assert [(it["message"], it["count"]) for it in then] == [("no disk", 1), ("lost 20 rows", 2)]


def test_an_old_error_without_times_shows_and_gets_none(viewer):
    save(
        task("model", {"outcome": "error", "message": "Compilation Error"}),
        task("bare", state="error"),
        finished_at=at(0),
    )
    found = viewer.get("/").context["errors"].results
    assert {(it.task, it.message, it.last_attempt_at, it.seconds_lost) for it in found} == {
        ("model", "Compilation Error", None, 0),
        ("bare", "", None, 0),
    }


def curves(client, **query):
    found = client.get("/api/v1/parallelism/", {"until": at(HOUR - 100), "hours": 1, **query}).json()[
        "curves"
    ]
    return {
        name: it and [(x - 100, y) for x, y in zip(it["x"], it["y"], strict=True)]
        for name, it in found.items()
    }


def test_across_scenarios_the_curves_and_the_limits_add_up(viewer):
    limited = {"limit": 2, "connections": {"dwh": {"limit": 1}}}
    save(task("a", (0, 100), connection="dwh"), task("b", (100, 200), connection="dwh"), **limited)
    save(task("c", (50, 150), group="g"), scenario="other", limit=3)
    save(task("d", (-500, 20)), scenario="no limit")
    whole = curves(viewer)
    assert whole["running"] == [(-100, 1), (0, 2), (20, 1), (50, 2), (150, 1), (200, 0)]
    assert whole["waiting"] == [(0, 1), (100, 0)]
    assert whole["capacity"] == [(-100, None), (0, None), (20, 2), (50, 5), (150, 2), (200, None)]
    assert curves(viewer, connection="dwh")["capacity"] == [(0, 1), (200, None)]
    assert curves(viewer, group="g")["running"] == [(50, 1), (150, 0)]


@settings(max_examples=25)
@given(st.lists(runs(most=4), min_size=1, max_size=3))
def test_any_runs_have_every_screen_and_the_curve_counts_their_attempts(viewer, documents):
    remove_runs(Run.objects.all())
    receipts = store(
        [validated({**it, "key": str(key), "state": "error"}) for key, it in enumerate(documents)]
    )
    stored = Run.objects.values_list("tasks__attempts__started_at", "tasks__attempts__finished_at")
    spans = [[(it - START).total_seconds() for it in span] for span in stored if None not in span]
    steps = curves(viewer)["running"]
    for moment in np.arange(0.0123, 40, 1.0):
        drawn = next((y for x, y in reversed(steps) if x <= moment), 0)
        assert drawn == sum(start <= moment < end for start, end in spans)
    run = Run.objects.get(id=receipts[0].id)
    tasks = [f"/stats/tasks/{it.id}/" for it in run.tasks.all()[:1]]
    for address in (
        "/",
        f"/?run={run.id}",
        f"/runs/{run.id}/graph/",
        f"/runs/{run.id}/parallelism/",
        "/stats/",
        *tasks,
    ):
        assert viewer.get(address).status_code == 200


@given(st.lists(st.tuples(st.integers(0, 300), st.integers(0, 40)), max_size=80), st.integers(0, 200))
def test_a_thinned_curve_keeps_its_peak_and_its_end(spans, cut):
    starts, lengths = np.array(spans, float).reshape(-1, 2).T
    curve = Curve.of_arrays(starts, starts + lengths)
    assert curve == Curve.of((start, start + length, 1) for start, length in spans)
    part = curve.within(cut, 400)
    thinned = part.thinned(10)
    assert len(thinned.times) <= 12
    assert thinned.values[-1:] == part.values[-1:]
    assert thinned.peak == max(
        sum(start <= t < start + length for start, length in spans) for t in range(cut, 400)
    )


def test_bad_parameters_are_said_and_the_rest_is_shown(viewer, morning):
    for query, said in [
        ({"from": "x", "to": "y"}, "from: 'x' should be a time"),
        ({"from": at(9), "to": at(0)}, "`to` should lie after `from`"),
        ({"run": 10**9, "chip": "x", "part": "x", "hours": "x"}, "That run is no longer there"),
        ({"from": at(0), "to": at(9)}, "Nothing with known times ran"),
    ]:
        assert said in text_of(viewer.get("/", query))


def test_hundreds_of_scenarios_fold_away(viewer):
    store([validated(document(task("a", (0, 1)), scenario=f"s{n}")) for n in range(300)])
    assert (len(listed(viewer)), len(listed(viewer, runs="all"))) == (12, 300)


def test_it_can_be_switched_off(viewer, settings):
    assert "Dashboard" in text_of(viewer.get("/monitor/"))
    assert "No runs yet" in text_of(viewer.get("/"))
    settings.TASKER_DASHBOARD = False
    assert viewer.get("/")["Location"] == "/monitor/"
    assert "Dashboard" not in text_of(viewer.get("/monitor/"))


def test_a_sign_in_lasts_from_its_last_day_of_use(viewer):
    Session.objects.update(expire_date=timezone.now() + timedelta(hours=1))
    viewer.get("/")
    assert Session.objects.get().expire_date > timezone.now() + timedelta(days=13)


def test_a_chip_with_no_task_gives_an_empty_view(viewer):
    save(task("a", (0, 1)))
    assert "There are none in these runs" in text_of(viewer.get("/?chip=error"))
    assert viewer.get("/api/v1/errors/?scenario=unknown").json()["total"] == 0


def test_a_queued_run_hides_no_failure_and_an_old_one_gives_way(viewer, morning):
    save(task("bad"), scenario="broken", key="next", planned_at=at(since_start(hours=-20)))
    save(task("a", (0, 1, "error")), scenario="long ago", state="error")
    found = listed(viewer)
    assert (found[0], found[-1], ("broken", "waiting") in found) == (
        ("broken", "error"),
        ("long ago", "error"),
        True,
    )
    assert "ended 2026-03-14 01:00" in text_of(viewer.get("/"))


def test_a_finding_is_marked_only_on_a_curve_that_shows_it(viewer):
    def bands(**query):
        return [band.title for band in viewer.get("/", query).context["chart"].data["bands"]]

    tasks = (
        task("a", (0, 100), connection="dwh"),
        task("b", (100, 200), connection="dwh"),
        task("c", (0, 9), group="g"),
    )
    save(*tasks, connections={"dwh": {"limit": 1}})
    assert (bands(), bands(part="group:g")) == (["Plateau"], [])
    save(task("x", (0, 200)), scenario="beside")
    assert (bands(), bands(part="connection:dwh")) == ([], ["Plateau"])


def test_errors_follow_every_write_to_a_run_that_has_ended(viewer, morning):
    def messages():
        return sorted(it.message for it in viewer.get("/").context["errors"].results)

    assert messages() == ["", ""]
    (failure,) = morning.document["tasks"][0]["attempts"]
    save(task("bad", failure | {"message": "no disk"}), scenario="broken")
    assert messages() == ["", "no disk"]
    remove_runs(Run.objects.filter(scenario__name="broken"))
    assert messages() == [""]


def test_a_diagnosis_lags_only_on_a_busy_refresh_and_never_hides_a_failure(viewer, monkeypatch):
    def diagnosed(**headers):
        (line,) = viewer.get("/", headers={"HX-Request": "true", **headers}).context["lines"]
        return set(line.explanation.run.tasks)

    monkeypatch.setattr("analytics.dashboard.runs.LONGEST_LAG", 3600)
    now, refresh = since_start(minutes=1), {"Tasker-As-Of": "1"}
    save(task("a", (now,)))
    assert diagnosed(**refresh) == {"a"}
    save(task("b", (now,)))
    assert diagnosed(**refresh) == {"a", "b"}
    monkeypatch.setattr("analytics.dashboard.runs.EXPLAINING_SECONDS", 0)
    save(task("c", (now,)))
    assert (diagnosed(**refresh), diagnosed()) == ({"a", "b"}, {"a", "b", "c"})
    save(task("d", (now, now + 1, "error")))
    assert "d" in diagnosed(**refresh)


def test_a_run_from_a_wrong_clock_hides_neither_the_latest_nor_the_chart(viewer, morning):
    ahead = since_start(days=-3)
    for scenario in "broken", "new":
        save(task("a", (ahead, ahead + 9)), scenario=scenario, key="ahead")
    assert {("broken", "error"), ("new", "finished")} <= set(listed(viewer))
    assert viewer.get("/").context["chart"].stretch[1] <= timezone.now()


def test_an_owner_or_a_tag_narrows_the_runs_the_chips_and_the_errors(viewer):
    for name, owner in ("sales", "finance"), ("clicks", "web"):
        start = since_start(minutes=9)
        failed = task(f"load_{name}", (start, start + 1, "error"), retry_limit=1)
        save(failed, scenario=name, owners=[owner], tags=[f"{name} data"])
    for query in "owner=finance", "tag=sales data":
        page = viewer.get(f"/?{query}")
        assert "load_sales" in text_of(page)
        assert "clicks" not in text_of(page)
        assert [it.count for it in page.context["chips"] if it.name == "error"] == [1]


def test_a_chip_lists_all_the_tasks_that_it_counts(viewer):
    for scenario in range(3):
        save(*(task(f"t{n}", (n, n + 1)) for n in range(9)), scenario=str(scenario))
    pages = [viewer.get(f"/?chip=success&page={n}").context for n in (1, 2, 3)]
    assert len({it.id for page in pages for it in page["tasks"].items}) == pages[0]["task_total"] == 27
    assert len(viewer.get("/monitor/?run=current&chip=success").context["tasks"].items) == 27


def test_blocked_runs_do_not_hide_one_that_is_taking_long(viewer, monkeypatch):
    monkeypatch.setattr("analytics.dashboard.runs.usual_duration", lambda run: 600)
    start, held = since_start(hours=5), task("a", state="held")
    runs = [document(held, scenario=f"held {n}", started_at=at(start), state="running") for n in range(30)]
    runs += [document(task("a", (start + (17900 if n else 60),)), scenario=f"going {n}") for n in range(14)]
    store(list(map(validated, runs)))
    assert "1 is taking longer than usual" in text_of(viewer.get("/"))


def test_a_running_run_with_a_final_failure_leads_the_healthy_ones(viewer):
    start = since_start(minutes=9)
    failed = task("bad", (start, start + 1, "error"), retry_limit=1)
    save(failed, task("kid", after="bad"), task("going", (start,)), task("ready"), scenario="failing")
    store([validated(document(task("a", (start + 60,)), scenario=str(n))) for n in range(20)])
    assert listed(viewer)[0] == ("failing", "failing")
    text = text_of(viewer.get("/"))
    assert "1 run has a failed task and 20 are running." in text
    assert "Task failed failing" in text


def test_a_task_that_will_be_retried_leaves_its_run_running(viewer):
    start = since_start(minutes=1)
    save(
        task("bad", (start, start + 1, "error"), retry_limit=3), task("going", (start,)), scenario="retrying"
    )
    assert listed(viewer) == [("retrying", "running")]


@pytest.mark.parametrize("has_a_digest", [True, False])
def test_a_long_run_of_a_short_kind_is_found_among_many(viewer, has_a_digest):
    store([on_day(day, task("a", (0, 600)), scenario=f"s{n}") for n in range(35) for day in range(-3, 0)])
    for kind, seconds in ("full", 5 * HOUR), ("delta", 300):
        same = {"scenario": "two kinds", "iteration": kind}
        store([on_day(day, task("a", (0, seconds)), key=f"{kind}{day}", **same) for day in range(-12, 0)])
    store([validated(document(task("a", (since_start(minutes=5),)), scenario=f"s{n}")) for n in range(35)])
    save(task("a", (since_start(minutes=60),)), scenario="two kinds", iteration="delta")
    renew_digests(Scenario.objects.exclude(name="" if has_a_digest else "two kinds"), inf)
    assert "1 run is taking longer than usual and 35 are running." in text_of(viewer.get("/"))


def test_every_run_that_takes_long_is_counted_however_many_are_older(viewer):
    usual = {f"short {n}": 60 for n in range(35)} | {f"long {n}": 5 * HOUR for n in range(35)}
    store([on_day(day, task("a", (0, usual[it])), scenario=it) for it in usual for day in range(-3, 0)])
    began = {it: since_start(minutes=10 if seconds == 60 else 60) for it, seconds in usual.items()}
    store([validated(document(task("a", (start,)), scenario=it)) for it, start in began.items()])
    renew_digests(Scenario.objects.all(), inf)
    assert "35 runs are taking longer than usual and 35 are running." in text_of(viewer.get("/"))


def test_a_team_is_carried_to_the_monitor_and_named_where_it_has_no_run(viewer):
    save(task("a", (0, 1)), owners=["finance"])
    assert "current&amp;chip=success&amp;owner=finance" in viewer.get("/?owner=finance&chip=success").text
    assert "No run has the owner nobody Look in all teams" in text_of(viewer.get("/?owner=nobody"))

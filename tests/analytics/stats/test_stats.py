import csv
import io
import re
from random import Random

import pytest

from analytics.stats import window
from monitor.models import Scenario
from monitor.store.write import store
from tests.builders import at, on_day, save, since_start, task, task_id, text_of


def night(day, extract=600, load=300, wait=1, late=0, retry=0, **more):
    """`side` is long too, but on no critical path."""
    extract *= Random(day).uniform(0.98, 1.02)
    start = late + extract + wait
    failed = [(start, start + retry, "error")] if retry else []
    return on_day(
        day,
        task("extract", (late, late + extract)),
        task("side", (late, late + more.pop("side", 100))),
        task("load", *failed, (start + retry, start + retry + load), after="extract"),
        started_at=at(late),
        **more,
    )


def stats(client, **query):
    return client.get(f"/api/v1/scenarios/{Scenario.objects.get().id}/stats/", query).json()


def test_a_step_has_its_date_its_version_and_the_task_that_accounts_for_it(viewer):
    store(
        [night(day, version="6") for day in range(-20, 0)]
        + [night(day, load=640, side=500, version="7") for day in range(9)]
    )
    found = stats(viewer)
    assert re.match(r"Slower: \+3[78]% since 14 March", found["verdict"])
    assert "with version 7" in found["verdict"]
    (change,) = found["changes"]
    assert [(it["name"], it["before"], it["after"], it["critical_percent"]) for it in change["tasks"]] == [
        ("load", 300, 640, 100)
    ]
    assert change["after"] / change["before"] == pytest.approx(1 + change["percent"] / 100, abs=0.001)
    assert "This task accounts for it: load 5 min → 10 min 40 s" in text_of(viewer.get("/stats/"))
    assert stats(viewer, days=9)["verdict"].startswith("Steady")
    assert stats(viewer, days=3)["verdict"].startswith("There is too little history")


def test_a_step_that_is_all_waiting_blames_no_task(viewer):
    store([night(day, wait=1 if day < 10 else 400) for day in range(20)])
    (change,) = stats(viewer)["changes"]
    assert (change["tasks"], change["more_waiting"]) == ([], pytest.approx(399, abs=0.01))


def test_a_drift_names_the_task_that_grows(viewer):
    store([night(day, load=300 + 8 * day) for day in range(40)])
    found = stats(viewer)
    assert found["percent_a_week"] == pytest.approx(5.4, abs=0.5)
    assert [(it["kind"], it["tasks"][0]["name"]) for it in found["changes"]] == [("drift", "load")]


def test_repeated_work_and_waiting_are_pointed_out(viewer):
    flaky = on_day(1, task("load", (0, 5, "error"), (5, 9, "error"), (9, 20)), iteration="b")
    store([night(0), flaky, night(2, wait=900)])
    assert [it["remarks"] for it in stats(viewer)["runs"]] == [[], ["repeated_work"], ["waited"]]
    text = text_of(viewer.get("/stats/?scenario=nightly&only=repeated_work"))
    assert "day 1 took 3 tries for 1 task." in text
    assert "Waited rather than worked in 1 run" in text
    assert text.endswith(
        "Duration Remarks 2026-03-15 b 03-15 01:00 Finished 1 3 20 s 20 s 20 s Repeated work"
    )
    assert len(stats(viewer, iteration="b")["runs"]) == 1


def test_the_csv_has_every_run_and_no_formula(viewer):
    store([night(day, iteration="=1+1", key=f'-a,"{day}"\nü', scenario='n"\r\nx') for day in range(70)])
    reply = viewer.get("/stats/", {"days": 365, "format": "csv"})
    rows = list(csv.DictReader(io.StringIO(reply.content.decode("utf-8-sig"), newline="")))
    assert reply["Content-Disposition"] == 'attachment; filename="n---x-stats.csv"'
    assert len(rows) == 70
    assert (
        rows[0].items()
        >= {"key": '\'-a,"0"\nü', "iteration": "'=1+1", "date": "2026-03-14", "try_count": "3"}.items()
    )


def test_an_empty_screen_says_what_to_do(viewer):
    assert "No runs yet" in text_of(viewer.get("/stats/"))
    run = save(task("a"))
    assert "No run of nightly has ended with known times" in text_of(
        viewer.get("/stats/?days=x&page=x&iteration=%00")
    )
    assert "It has not run in this run" in text_of(viewer.get(f"/stats/tasks/{run.task_ids['a']}/"))
    assert (
        viewer.get("/stats/?scenario=other").status_code == viewer.get("/stats/tasks/0/").status_code == 404
    )


@pytest.mark.parametrize(
    ("today", "verdict", "cause", "text"),
    [
        ({"load": 500}, "slower", "worked_longer", "Slower: it worked 3 min 20 s longer than usual."),
        (
            {"late": 200},
            "started_late",
            "run_started_later",
            "Started late: its run started 3 min 20 s later",
        ),
        ({"extract": 800}, "started_late", "ready_later", "Started late: it became ready"),
        ({"wait": 201, "load": 310}, "started_late", "waited_longer", "Started late: once it was ready"),
        ({"retry": 200}, "retried", "retried", "Retried: it lost 3 min 20 s more"),
        ({}, "as_usual", None, "Neither slower nor late."),
    ],
)
def test_the_verdict_names_the_largest_of_causes_that_add_up(viewer, today, verdict, cause, text):
    # Later runs are no reference.
    store([*map(night, range(10)), night(10, **today), *(night(day, load=2000) for day in range(11, 25))])
    found = viewer.get(f"/api/v1/tasks/{task_id('day 10', 'load')}/stats/").json()
    late = found["lateness"]
    assert (late["verdict"], found["reference_runs"]) == (verdict, 10)
    assert late["seconds"] == pytest.approx(sum(late["causes"].values()))
    assert [name for name, seconds in late["causes"].items() if seconds > 150] == ([cause] if cause else [])
    assert text in text_of(viewer.get(f"/stats/tasks/{task_id('day 10', 'load')}/"))


def test_a_tasks_history_has_start_wait_and_work_apart_and_its_share_of_the_path(viewer):
    store([night(0, retry=20, wait=7), night(1, side=5000), night(2), night(3, dependencies_known=False)])
    found = viewer.get(f"/api/v1/tasks/{task_id('day 2', 'load')}/stats/").json()
    first, *_, last = found["runs"]
    assert (first["wait"], first["retry"], first["work"], first["try_count"]) == (7, 20, 300, 2)
    assert first["start"] == pytest.approx(607, abs=12)
    assert (found["critical_runs"], found["runs_with_a_path"], last["wait"]) == (2, 3, None)
    assert found["verdict"].startswith("There is no verdict")


def test_a_running_task_is_slower_only_once_it_has_outrun_the_usual(viewer):
    store(list(map(night, range(5))))
    for ran, verdict in (100, "as_usual"), (900, "slower"):
        start = since_start(seconds=601 + ran)
        tasks = (
            task("extract", (start, start + 600)),
            task("side"),
            task("load", (start + 601,), after="extract"),
        )
        run = save(*tasks, key=str(ran), planned_at=at(start))
        assert (
            viewer.get(f"/api/v1/tasks/{run.task_ids['load']}/stats/").json()["lateness"]["verdict"]
            == verdict
        )


def test_the_latest_runs_are_not_hidden_behind_a_steady_trend(viewer):
    store([night(day, load=300 if day < 20 else 2000) for day in range(23)])
    assert stats(viewer)["verdict"].startswith("Slower lately: the last 3 runs took about 43 min")
    store([on_day(day, task("extract", (0, 9, "error")), state="error") for day in (23, 24)])
    assert stats(viewer)["verdict"].startswith(
        "The last 2 runs failed. Of those that finished: slower lately,"
    )


def test_each_of_a_few_iterations_has_its_own_verdict(viewer):
    full = [night(day, load=300 if day < 10 else 750, iteration="full") for day in range(20)]
    store(full + [night(day / 2 + 0.2, extract=60, load=30, side=9, iteration="delta") for day in range(40)])
    found = stats(viewer)
    assert found["verdict"].startswith("Iteration full: slower, +50% since")
    assert found["other_iterations"]["delta"].startswith("Steady")


def test_a_small_step_that_is_clear_has_its_date_and_task_and_the_task_says_so_too(viewer):
    store([night(day, extract=3000, load=930 if day >= 0 else 600) for day in range(-20, 25)])
    (change,) = stats(viewer)["changes"]
    assert (change["kind"], change["since"], change["tasks"][0]["name"]) == ("step", "2026-03-14", "load")
    assert change["percent"] == pytest.approx(9.2, abs=1)
    found = viewer.get(f"/api/v1/tasks/{task_id('day 24', 'load')}/stats/").json()
    assert found["verdict"].startswith("Slower: it worked 5 min 30 s longer than it did before 14 March")
    assert found["lateness"]["seconds"] == pytest.approx(sum(found["lateness"]["causes"].values()))
    before = viewer.get(f"/api/v1/tasks/{task_id('day -1', 'load')}/stats/").json()
    assert before["lateness"]["verdict"] == "as_usual"


def test_a_task_off_the_path_that_became_slower_is_named(viewer):
    store([night(day, side=190 if day >= 0 else 100) for day in range(-20, 10)])
    found = stats(viewer)
    assert re.fullmatch(
        r"Steady: .* the task side has become slower \(\+90% since 14 March.*", found["verdict"]
    )
    assert [(it["name"], it["before"], it["after"]) for it in found["slower_tasks"]] == [("side", 100, 190)]
    assert "Tasks that have become slower side 1 min 40 s → 3 min 10 s" in text_of(viewer.get("/stats/"))


def test_a_task_that_is_back_where_it_was_has_not_become_slower(viewer):
    store([night(day, side=50 if 10 <= day < 20 else 100) for day in range(30)])
    assert stats(viewer)["slower_tasks"] == []


def test_runs_of_other_tasks_are_no_baseline_but_a_new_heavy_task_is_a_step(viewer):
    store([on_day(day, task("rebuild", (0, 12_000 + day))) for day in range(-20, 0)])
    store([night(day) for day in range(10)])
    assert re.fullmatch(
        r"Steady.* leaves out 20 runs that had mostly other tasks, and took about 3 h 20 min\.",
        stats(viewer)["verdict"],
    )
    tasks = task("extract", (0, 600)), task("load", (601, 901)), task("new", (901, 9000))
    store([on_day(day, *tasks) for day in range(10, 20)])
    assert [it["tasks"][0]["name"] for it in stats(viewer)["changes"]] == ["new"]


def test_a_step_before_the_latest_runs_is_found_in_a_sample_of_the_rest(viewer, monkeypatch):
    monkeypatch.setattr(window, "MOST_RUNS", 40)
    monkeypatch.setattr(window, "SAMPLED_RUNS", 100)
    store([night(hour / 8, load=1200 if hour >= 80 else 300) for hour in range(240)])
    found = stats(viewer)
    assert (found["changes"][0]["since"], found["run_count"]) in (("2026-03-24", 240), ("2026-03-25", 240))
    assert f"These are {len(found['runs'])} of the 240 runs" in text_of(viewer.get("/stats/"))


def test_many_runs_of_a_few_first_days_are_not_called_steady(viewer):
    store([night(hour / 8, load=300 if hour < 12 else 1500) for hour in range(120)])
    assert "The 12 runs before that took 14 min 56 s" in stats(viewer)["verdict"]


def test_a_drift_beside_a_step_is_told_in_the_durations_of_its_own_time(viewer):
    store([night(day, load=30_000 if day < 6 else 300 + 8 * day) for day in range(50)])
    drift = next(it for it in stats(viewer)["changes"] if it["kind"] == "drift")
    assert (drift["before"], drift["after"]) == pytest.approx((950, 1300), rel=0.05)


def test_tasks_with_the_date_in_their_names_are_one_job(viewer):
    store([on_day(day, task(f"load {day}", (0, 100 if day < 10 else 300))) for day in range(20)])
    assert stats(viewer)["verdict"].startswith("Slower: +200%")


def test_a_task_that_has_given_back_a_little_is_still_slower(viewer):
    store([night(day, side=(100, 400, 300)[day // 12]) for day in range(36)])
    assert [(it["before"], it["after"]) for it in stats(viewer)["slower_tasks"]] == [(100, 300)]

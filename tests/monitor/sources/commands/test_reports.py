import json
from datetime import timedelta
from itertools import permutations

import pytest
from django.db import transaction
from django.utils import timezone

from monitor.models import Attempt, Job, Run
from monitor.sources.commands.folding import ReportFolder, collect_and_fold, fold_pending, sweep
from monitor.store.read import load_run
from tests.builders import HOUR, by_name, save, task, text_of
from tests.monitor.sources.commands.reporting import client_of, report, send
from tests.monitor.sources.mirroring import document_of


def runs():
    documents = [load_run(it.id).document for it in Run.objects.order_by("listed_at")]
    return [(it["state"], {one["name"]: len(one["attempts"]) for one in it["tasks"]}) for it in documents]


def fall_silent():
    Job.objects.update(heard_at=timezone.now() - timedelta(minutes=4))


def test_a_job_runs_and_then_fails_with_its_error(sender):
    send(sender, report("dump", 0))
    assert runs() == [("running", {"dump": 1})]
    send(sender, report("dump", 0, 9, 1, output="start\npg_dump: error: no such host\ncleaning up\n"))
    (attempt,) = document_of("backup")["tasks"][0]["attempts"]
    assert (runs()[0][0], attempt["message"]) == ("error", "pg_dump: error: no such host\n(exit status 1)")


@pytest.mark.parametrize(
    ("status", "state"), [(0, "finished"), (-2, "cancelled"), (-15, "error"), (130, "error")]
)
def test_only_a_ctrl_c_is_no_failure(sender, status, state):
    send(sender, report("dump", 0, 9, status))
    assert Run.objects.get().state == state


def test_reports_may_come_twice_and_in_any_order(sender):
    all_of_them = [
        report("a", 0, key="k"),
        report("a", 0, 5, key="k"),
        report("b", 5, 9, key="k", after=["a"]),
    ]
    exports = []
    for order in permutations(all_of_them):
        with transaction.atomic():
            send(sender, *order, *order)
            run = document_of("backup")
            exports.append(run | {"tasks": by_name(run)})
            transaction.set_rollback(True)
    assert all(it == exports[0] for it in exports)
    assert (exports[0]["tasks"]["b"]["after"], exports[0]["state"]) == (["a"], "finished")
    assert exports[0]["dependencies_known"]


def test_each_start_without_a_key_is_a_run_and_steps_share_one(sender):
    for night in 0, 24 * HOUR:
        send(sender, report("dump", night, night + 60), report("pack", night + 70, night + 80))
        send(sender, report("copy", night + HOUR, night + HOUR + 5, after=["dump", "pack"]))
    send(sender, report("dump", 25.1 * HOUR, 25.2 * HOUR), report("other", 30 * HOUR, 31 * HOUR))
    whole = "finished", {"dump": 1, "pack": 1, "copy": 1}
    assert runs() == [whole, whole, ("finished", {"dump": 1}), ("finished", {"other": 1})]


def test_a_step_that_is_run_again_after_a_failure_is_another_attempt(sender):
    send(sender, report("a", 0, 1), report("b", 1, 2, 1, after=["a"]))
    assert runs() == [("error", {"a": 1, "b": 1})]
    send(sender, report("b", HOUR, after=["a"]))
    assert runs() == [("running", {"a": 1, "b": 2})]
    send(sender, report("b", HOUR, HOUR + 1, after=["a"]))
    assert runs() == [("finished", {"a": 1, "b": 2})]


def test_a_parent_that_never_reports_is_named_and_holds_nothing_up(sender):
    send(sender, report("b", 1, 2, after=["typo"]))
    assert (runs(), "typo" in document_of("backup")["caveat"]) == ([("finished", {"b": 1})], True)


def test_a_silent_job_is_lost_until_it_is_heard_again(sender):
    send(sender, report("dump", 0))
    fall_silent()
    sweep(may_give_up=True)
    fold_pending()
    assert (Run.objects.get().state, Attempt.objects.get().outcome) == ("error", "lost")
    send(sender, report("dump", 0, number=2))
    assert (runs(), Attempt.objects.get().message) == ([("running", {"dump": 1})], None)
    send(sender, report("dump", 0, 600, number=3))
    assert runs() == [("finished", {"dump": 1})]


def test_our_own_outage_loses_no_job(sender):
    send(sender, report("dump", 0))
    fall_silent()
    ReportFolder().step()
    assert Run.objects.get().state == "running"


def test_a_heartbeat_writes_no_run_but_keeps_it_from_going_stale(sender):
    send(sender, report("dump", 0), report("dump", 0, number=2, output="more"))
    assert (Run.objects.get().revision, Job.objects.get().output) == (1, "more")
    Run.objects.update(
        heard_at=timezone.now() - timedelta(days=2), stale_at=timezone.now() - timedelta(days=1)
    )
    sweep(may_give_up=True)
    assert not Run.objects.get().stale


def test_a_job_is_inside_the_task_or_the_job_that_runs_it(sender):
    save(task("t", (0, 9)), scenario="dag", namespace="prod")
    inside = {"scenario": "dag", "key": "1", "task": "t", "attempt": "1"}
    send(
        sender,
        report("outer", 1, inside=inside, key="k"),
        report("inner", 2, 3, scenario="sub", outer_job="outer-1"),
    )
    assert document_of("backup")["inside"] == inside | {"attempt": 1, "namespace": "prod"}
    assert document_of("sub")["inside"] == {"scenario": "backup", "key": "k", "task": "outer", "attempt": 1}


def test_a_run_that_cannot_be_stored_holds_up_no_other_and_the_sources_page_says_why(sender, viewer):
    send(sender, report("a", 0, 1, key="k", after=["b"]), report("b", 1, 2, key="k", after=["a"]))
    assert "could not be stored: run 'k': the dependencies form a cycle" in text_of(viewer.get("/sources/"))
    send(sender, report("c", 2, 3, scenario="other"))
    assert (Run.objects.count(), Job.objects.filter(is_pending=True).count()) == (2, 0)


@pytest.mark.parametrize(
    "body",
    [
        "[]",
        "{",
        json.dumps(report("a", 0, scenario=None)),
        json.dumps(report("a", 0, at="9999-01-01T00:00:00Z")),
    ],
)
def test_a_bad_report_is_refused_for_good(sender, body):
    assert sender.post("/api/v1/reports/", body, "application/json").status_code == 422


def test_bytes_that_are_no_text_lose_no_report(sender):
    send(sender, report("a\udcff", 0, 1, 1, id="x", output="error: \x00 \udc80"))
    assert Attempt.objects.get().message == "error: ␀ ?\n(exit status 1)"


def test_a_token_for_one_scenario_reports_only_that_and_reads_nothing(operator, viewer):
    client = client_of(operator.user, scenario="backup")
    send(client, report("a", 0, 1))
    for other in {"scenario": "other"}, {"namespace": "other"}, {"scenario": None, "dbt": {}}:
        assert client.post("/api/v1/reports/", report("a", 2) | other, "application/json").status_code == 403
    for address in (
        "/api/v1/runs/",
        "/metrics",
        "/api/v1/",
        f"/api/v1/attempts/{Attempt.objects.get().id}/log/",
    ):
        assert client.get(address).status_code == 403
    assert client.post("/api/v1/lineage", [], "application/json").status_code == 403
    assert client_of(viewer.user).get("/api/v1/reports/").status_code == 403


def test_reports_that_wait_on_this_machine_are_collected(db, settings, tmp_path):
    settings.TASKER_HOME = tmp_path
    (folder := tmp_path / "reports").mkdir()
    (folder / "1.json").write_text("half")
    (folder / "2.json").write_text(json.dumps(report("a", 0, 1)))
    collect_and_fold()
    assert (runs(), list(folder.iterdir())) == ([("finished", {"a": 1})], [])


def test_removing_a_run_removes_its_output(sender, operator):
    send(sender, report("a", 0, 1, output="private"))
    operator.delete(f"/api/v1/runs/{Run.objects.get().id}/")
    assert not Job.objects.exists()


def test_steps_of_two_dag_runs_at_once_stay_apart(sender):
    monday, tuesday = (
        {"scenario": "dag", "key": it, "task": "t", "attempt": 1} for it in ("monday", "tuesday")
    )
    send(sender, report("dump", 0, 1, inside=monday), report("dump", 2, 3, inside=tuesday))
    send(sender, report("copy", 4, 5, 1, after=["dump"], inside=monday))
    send(sender, report("copy", 6, 7, after=["dump"], inside=tuesday))
    assert runs() == [(state, {"dump": 1, "copy": 1}) for state in ("error", "finished")]


def test_the_hundred_and_first_step_after_one_parent_joins_its_run(sender):
    send(
        sender,
        report("extract", 0, 1),
        *(report(f"t{it}", 2 + it, 3 + it, after=["extract"]) for it in range(101)),
    )
    assert Run.objects.get().task_count == 102


@pytest.mark.parametrize("other", [{"task": "y"}, {"attempt": 2}])
def test_steps_of_two_tasks_or_tries_of_one_dag_run_stay_apart(sender, other):
    one = {"scenario": "dag", "key": "monday", "task": "x", "attempt": 1}
    send(sender, report("dump", 0, 1, inside=one), report("dump", 2, 3, inside=one | other))
    send(sender, report("copy", 4, 5, 1, after=["dump"], inside=one))
    send(sender, report("copy", 6, 7, after=["dump"], inside=one | other))
    assert runs() == [(state, {"dump": 1, "copy": 1}) for state in ("error", "finished")]

import json
import threading
from datetime import UTC, datetime, timedelta

import pytest
from django.core.management import call_command

from analytics.explaining.explanation import explain
from monitor.lib.refusals import Refusal
from monitor.lib.wording import plain
from monitor.models import Run, Scenario, Source
from monitor.sources import http
from monitor.sources.airflow import follower as mirroring
from monitor.sources.following import SourceFollower
from tests.airflow import PASSWORD, RUN_1, RUN_2, RUN_3, Airflow, listening, moment
from tests.builders import by_name, saved_source, text_of
from tests.monitor.sources.mirroring import mirror_of, stored, sync, tasks

pytestmark = pytest.mark.django_db


def states(key):
    return {name: task["state"] for name, task in tasks(key).items()}


def as_a_fresh_sync_gives(airflow, key):
    sync(airflow, namespace="fresh")
    return stored(key, "fresh").exported() | {"namespace": "default"}


def failing(airflow, times, *reply, part="taskInstances"):
    left = [reply] * times
    airflow.fault = lambda path: left.pop() if left and part in path else None
    return left


def test_a_run_followed_as_it_goes_ends_as_one_read_afterwards(airflow):
    airflow.delete(RUN_1)
    mirror = mirror_of(airflow)
    mirror.poll()
    run, rows = airflow.data["moments"]["run1/midflight_retry"].values()
    blank = dict.fromkeys(["state", "scheduled_when", "queued_when", "start_date", "end_date"])
    untouched = [row | blank | {"try_number": 0, "map_index": -1} for row in rows]
    airflow.show(run | {"state": "queued", "start_date": None}, untouched)
    mirror.poll()
    assert (stored(RUN_1).row.state, set(states(RUN_1).values())) == ("waiting", {"waiting"})
    assert tasks(RUN_1)["choose_refresh"]["after"][0] == "load_partition"

    airflow.show_moment("run1/midflight_retry")
    mirror.poll()
    retrying = tasks(RUN_1)["extract.clickstream"]
    assert (retrying["state"], retrying["source_state"], stored(RUN_1).stuck) == (
        "error",
        "up_for_retry",
        set(),
    )
    assert (states(RUN_1)["wait_for_vendor_feed"], "load_partition" in states(RUN_1)) == ("running", False)

    airflow.show_moment("run1/midflight_pool")
    mirror.poll()
    said = " ".join(map(plain, explain(stored(RUN_1)).diagnosis))
    assert "Waiting for a slot of the pool warehouse: transform.dims.customer." in said
    airflow.show_end(RUN_1)
    mirror.poll()
    followed, fresh = stored(RUN_1).exported(), as_a_fresh_sync_gives(airflow, RUN_1)
    assert (by_name(followed), followed) == (by_name(fresh), fresh)


@pytest.mark.parametrize("seen_before", [True, False])
def test_cleared_tasks_wait_again_and_keep_their_tries(airflow, seen_before):
    airflow.show_moment("run3/before_clear" if seen_before else "run3/just_cleared")
    mirror = mirror_of(airflow)
    mirror.poll()
    airflow.show_moment("run3/just_cleared")
    mirror.poll()
    cleared = tasks(RUN_3)["marts.finance"]
    assert (cleared["state"], [it["outcome"] for it in cleared["attempts"]]) == ("waiting", ["finished"])
    assert (stored(RUN_3).row.finished_at, states(RUN_3)["extract.orders"]) == (None, "finished")
    airflow.show_end(RUN_3)
    mirror.poll()
    assert stored(RUN_3).exported()["tasks"] == as_a_fresh_sync_gives(airflow, RUN_3)["tasks"]
    if seen_before:
        assert stored(RUN_3).row.started_at == moment(
            airflow.data["moments"]["run3/before_clear"]["run"]["start_date"]
        )


def test_a_retry_that_is_queued_does_not_take_the_failed_trys_times_for_its_own(airflow):
    run, rows = airflow.data["moments"]["run1/midflight_retry"].values()
    again = {"state": "queued", "try_number": 2}
    airflow.show(run, [row | again if row["state"] == "up_for_retry" else row for row in rows])
    mirror_of(airflow).poll()
    task = tasks(RUN_1)["extract.clickstream"]
    assert (task["state"], [(it["id"], it["outcome"]) for it in task["attempts"]]) == (
        "waiting",
        [("1", "error")],
    )


def test_a_task_marked_successful_without_running_is_resolved(airflow):
    airflow.instances["warehouse_nightly", RUN_2, "export_finance", -1]["state"] = "success"
    sync(airflow)
    assert states(RUN_2)["export_finance"] == "resolved"
    assert Run.objects.get(key=RUN_2).tasks.get(named_task__name="marts.finance").retry_limit == 2


def test_what_a_poll_costs_follows_what_changed(airflow):
    airflow.page = 100
    airflow.show_moment("run1/midflight_retry")
    mirror = mirror_of(airflow)
    mirror.poll()
    mirror.read_history(60)
    revisions = list(Run.objects.order_by("id").values_list("revision"))
    mirror.poll()
    assert (mirror.source.requests, list(Run.objects.order_by("id").values_list("revision"))) == (
        2,
        revisions,
    )
    airflow.show_moment("run1/midflight_pool")
    mirror.poll()
    assert mirror.source.requests == 2
    assert Run.objects.get(key=RUN_1).revision == revisions[0][0] + 1


def test_a_second_sync_reads_no_run_again_but_one_that_changed(airflow):
    airflow.show_moment("run3/before_clear")
    for row in (*airflow.runs.values(), *airflow.instances.values()):
        row["updated_at"] -= timedelta(hours=1)
    sync(airflow)
    airflow.requests.clear()
    assert sync(airflow) == []
    assert not [it for it in airflow.requests if "warehouse_nightly" in it]
    airflow.show_end(RUN_3)
    assert sync(airflow) == [RUN_3]


def test_the_history_goes_on_where_it_was_after_a_restart(airflow):
    mirror = mirror_of(airflow)
    mirror.poll()
    mirror.read_history(0)
    assert [run.key for run in Run.objects.all()] == [RUN_3]
    mirror = mirror_of(airflow)
    mirror.poll()
    mirror.read_history(60)
    assert (Run.objects.count(), Source.objects.get().history_read) == (3, True)


def test_what_changed_while_nobody_followed_is_caught_up(airflow):
    airflow.delete(RUN_2)
    mirror = mirror_of(airflow)
    mirror.poll()
    mirror.read_history(60)
    airflow.show_end(RUN_2)
    for row in (*airflow.runs.values(), *airflow.instances.values()):
        row["updated_at"] -= timedelta(days=1)
    Source.objects.update(cursor=(datetime.now(UTC) - timedelta(days=2)).isoformat())
    mirror_of(airflow).poll()
    assert stored(RUN_2).row.state == "error"


def test_an_airflow_without_cursors_is_paged_by_offset(airflow):
    airflow.cursors, airflow.page = False, 2
    sync(airflow)
    assert [len(tasks(key)) for key in (RUN_1, RUN_2, RUN_3)] == [29] * 3


@pytest.mark.parametrize("airflow", ["awkward"], indirect=True)
def test_dags_tags_and_since_choose_the_runs(airflow):
    assert len(sync(airflow, namespace="a", tags=["odd"])) == 2
    assert len(sync(airflow, namespace="b", dags=["hog", "other"])) == 1
    assert sync(airflow, namespace="c", since=moment(airflow.runs["awkward", "second"]["run_after"])) == [
        "second"
    ]
    with pytest.raises(Refusal, match="no DAG that this user may read matches hgo"):
        sync(airflow, dags=["hgo"])


@pytest.mark.parametrize("airflow", ["awkward"], indirect=True)
def test_owners_and_tags_filter_and_a_pause_ends_the_schedule(airflow, viewer):
    sync(airflow)
    for query in "owner=reporting", "tag=odd":
        assert {it["scenario"] for it in viewer.get(f"/api/v1/runs/?{query}").json()["results"]} == {
            "awkward"
        }
        assert "scheduled__" not in text_of(viewer.get(f"/monitor/?{query}"))
    airflow.data["dags"][1] |= {"is_paused": True, "owners": ["platform"]}
    sync(airflow)
    assert Run.objects.get(scenario__name="hog").details["schedule"] == ""
    assert Scenario.objects.get(name="hog").owners == ["platform"]


@pytest.mark.parametrize("airflow", ["awkward"], indirect=True)
def test_a_dags_zone_is_told_from_its_ticks_and_a_backfill_is_not_late(airflow):
    run = next(row for (dag, _), row in airflow.runs.items() if dag == "hog")
    airflow.data["dags"][1]["next_dagrun_run_after"] = "2026-12-31T16:30:00Z"  # 01:30 in Tokyo
    run |= dict.fromkeys(["run_after", "logical_date"], "2026-12-30T16:30:00Z")
    airflow.runs["awkward", "second"] |= {"run_type": "backfill", "run_after": "2026-01-01T00:00:00Z"}
    sync(airflow)
    row, backfill = stored(run["dag_run_id"]).row, stored("second").row
    assert (row.timezone, str(row.date)) == ("Etc/GMT-9", "2026-12-31")
    assert (backfill.started_at - backfill.planned_at).total_seconds() < 2


def test_tasks_that_the_runs_timeout_cut_off_are_no_success(airflow):
    run, rows = airflow.data["moments"]["run1/midflight_pool"].values()
    cut = [row if row["state"] == "success" else row | {"state": "skipped", "end_date": None} for row in rows]
    airflow.show(run | {"state": "failed", "end_date": "2026-12-30T23:04:00Z"}, cut)
    sync(airflow)
    assert ("skipped" in states(RUN_1).values(), states(RUN_1)["end"]) == (False, "waiting")
    assert tasks(RUN_1)["extract.orders"]["attempts"][0]["outcome"] == "timeout"
    assert "dagrun_timeout" in stored(RUN_1).document["caveat"]


def test_a_deleted_run_is_closed_and_one_triggered_again_replaces_it(airflow, monkeypatch):
    monkeypatch.setattr(mirroring, "SWEEP_SECONDS", 0)
    airflow.show_moment("run1/midflight_pool")
    mirror = mirror_of(airflow)
    mirror.poll()
    airflow.delete(RUN_1)
    mirror.poll()
    assert (stored(RUN_1).row.state, stored(RUN_1).document["caveat"]) == (
        "cancelled",
        "This run was deleted in Airflow before it ended.",
    )
    run, rows = airflow.data["moments"]["run1/midflight_pool"].values()
    airflow.show(run | {"run_after": "2026-12-30T23:03:28Z"}, rows[:1])
    mirror.poll()
    assert (stored(RUN_1).row.state, list(tasks(RUN_1))) == ("running", ["start"])


def test_a_long_task_does_not_make_its_run_stale(airflow, monkeypatch):
    monkeypatch.setattr(mirroring, "SWEEP_SECONDS", 0)
    airflow.show_moment("run1/midflight_pool")
    mirror = mirror_of(airflow)
    mirror.poll()
    Run.objects.update(stale_at=datetime.now(UTC) - timedelta(hours=1))
    mirror.poll()
    assert not stored(RUN_1).row.stale


@pytest.mark.parametrize(
    "reply", [(401, {"detail": "Token Expired"}), (403, {"detail": "Invalid JWT token"})]
)
def test_a_token_that_expires_is_renewed(airflow, reply):
    failing(airflow, 1, *reply)
    assert len(sync(airflow)) == 3
    assert airflow.requests.count("/auth/token") == 2


def test_a_rate_limit_is_waited_out(airflow):
    failing(airflow, 5, 429, {}, ("Retry-After", "7"))
    pauses = []
    assert (len(sync(airflow, pauses)), [it for it in pauses if it]) == (3, [7] * 5)


@pytest.mark.parametrize("reply", [(503, {}), (0, None)], ids=["503", "a broken connection"])
@pytest.mark.parametrize("after", [1, 4, 9, 14])
def test_an_outage_at_any_point_loses_nothing(airflow, reply, after):
    airflow.fault = lambda path: reply if after < len(airflow.requests) <= after + 8 else None
    sync(airflow)
    assert ([len(tasks(key)) for key in (RUN_1, RUN_2, RUN_3)], Source.objects.get().unread.count()) == (
        [29] * 3,
        0,
    )


def test_a_timeout_is_survived(airflow, monkeypatch):
    monkeypatch.setattr(http, "TIMEOUT_SECONDS", 0.3)
    done = threading.Event()
    airflow.fault = lambda path: (0, done.wait(30)) if len(airflow.requests) == 8 else None
    assert len(sync(airflow)) == 3
    done.set()


def test_a_follower_shows_an_outage_and_then_catches_up(airflow, monkeypatch):
    monkeypatch.setattr(http, "RETRY_PAUSES", ())
    airflow.show_moment("run1/midflight_pool")
    source = saved_source(name="prod", url=airflow.url)
    follower = SourceFollower(source)
    assert [follower.step() for _ in range(2)] == [0, source.poll_seconds]
    airflow.fault = lambda path: (0, None)
    airflow.show_end(RUN_1)
    assert [follower.step() for _ in range(6)] == [1, 2, 4, 8, 15, 15]
    assert Source.objects.get(failing=True).error.startswith("cannot reach Airflow")
    airflow.fault, airflow.token = lambda path: None, "token-2"
    assert follower.step() == source.poll_seconds
    assert (stored(RUN_1).row.state, Source.objects.get().status) == ("finished", "current")


@pytest.mark.parametrize("fault", ["an error", "a row"])
def test_a_run_that_cannot_be_read_is_reported_and_stops_no_other(
    airflow, viewer, capsys, monkeypatch, fault
):
    monkeypatch.setattr(http, "RETRY_PAUSES", ())
    row = airflow.instances["warehouse_nightly", RUN_2, "notify", -1]
    if fault == "a row":
        row["try_number"] = "many"
    else:
        airflow.fault = lambda path: (500, {}) if RUN_2 in path else None
    with pytest.raises(Refusal, match=f"1 run could not be read:\n  warehouse_nightly/{RUN_2}: Airflow"):
        call_command("sync", "airflow", airflow.url, "--json")
    assert {run.key for run in Run.objects.all()} == {RUN_1, RUN_3}
    assert f"1 run could not be read The next sync tries again. warehouse_nightly/{RUN_2}" in text_of(
        viewer.get("/sources/")
    )
    assert len(json.loads(capsys.readouterr().out)["runs"]) == 2
    row["try_number"], airflow.fault = 1, lambda path: None
    assert (sync(airflow), Source.objects.get().unread.count()) == ([RUN_2], 0)


def test_a_wrong_password_is_tried_once_and_never_shown(airflow, monkeypatch):
    monkeypatch.setenv("AIRFLOW_PASSWORD", "wrong-word")
    with pytest.raises(Refusal, match="Airflow rejects AIRFLOW_USERNAME and AIRFLOW_PASSWORD") as refusal:
        sync(airflow)
    assert airflow.requests == ["/auth/token"]
    assert "wrong-word" not in str(refusal.value) + Source.objects.get().error


def test_a_token_alone_will_do_and_an_answer_that_repeats_it_is_not_shown(airflow, monkeypatch):
    monkeypatch.delenv("AIRFLOW_PASSWORD")
    monkeypatch.setenv("AIRFLOW_TOKEN", f"{airflow.token}\n")
    assert len(sync(airflow)) == 3
    airflow.fault = lambda path: (401, {"detail": f"{airflow.token} has expired"})
    with pytest.raises(Refusal, match=r"rejects the token \(… has expired\); set a new one"):
        sync(airflow)


def test_credentials_go_to_no_other_server(airflow, monkeypatch):
    with listening(Airflow()) as other:
        monkeypatch.setenv("HTTP_PROXY", other.url)
        monkeypatch.setenv("NO_PROXY", "")
        airflow.fault = lambda path: (307, {}, ("Location", other.url + path))
        with pytest.raises(Refusal, match="redirects to"):
            sync(airflow)
        monkeypatch.setenv("AIRFLOW_URL", airflow.url)
        with pytest.raises(Refusal, match="AIRFLOW_URL names another server"):
            sync(other)
    assert other.requests == []
    with pytest.raises(Refusal, match="leave the user and password out") as refusal:
        call_command("sync", "airflow", airflow.url.replace("//", f"//me:{PASSWORD}@"))
    assert PASSWORD not in str(refusal.value)


def test_without_credentials_it_says_what_to_set(airflow, monkeypatch):
    monkeypatch.delenv("AIRFLOW_PASSWORD")
    with pytest.raises(Refusal, match="set AIRFLOW_USERNAME and AIRFLOW_PASSWORD, or AIRFLOW_TOKEN"):
        sync(airflow)
    assert not Source.objects.exists()


def test_a_user_who_may_not_read_the_audit_log_is_told_what_the_run_lacks(airflow):
    airflow.fault = lambda path: "eventLogs" in path and (403, {"detail": "Forbidden"})
    sync(airflow)
    assert "may not read the audit log" in stored(RUN_1).document["caveat"]


def test_a_pools_holder_that_still_runs_is_named_though_airflow_3_0_0_filters_it_out(airflow):
    airflow.ends_are_open = False
    run, rows = airflow.data["moments"]["run1/midflight_pool"].values()
    (row,) = [it for it in rows if it["state"] == "running" and it["pool"] == "warehouse"][:1]
    start = moment(row["start_date"])
    waited = row | {"scheduled_when": start - timedelta(minutes=50), "queued_when": start}
    holder = row | {"dag_run_id": "other", "task_id": "hog", "pool_slots": 99, "end_date": None}
    holder |= dict.fromkeys(["scheduled_when", "queued_when", "start_date"], start - timedelta(hours=1))
    airflow.show(run, [waited])
    airflow.show(run | {"dag_run_id": "other"}, [holder])
    sync(airflow)
    (wait,) = next(it for it in tasks(RUN_1).values() if it["attempts"])["attempts"][-1]["waits"]
    assert ("warehouse" in wait["subject"], "hog" in str(wait["tasks"])) == (True, True)

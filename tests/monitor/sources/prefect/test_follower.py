from datetime import timedelta

import pytest

from analytics.milestones.loading import load_situation
from monitor.lib.refusals import Refusal
from monitor.models import Run, SourceSchedule
from monitor.sources.prefect import client
from monitor.sources.prefect import follower as following
from monitor.sources.prefect.own_code import own_code
from monitor.sources.prefect.replies import FlowRun, State
from monitor.store.read import load_run
from monitor.store.write import store
from tests.airflow import moment
from tests.analytics.milestones.nights import card
from tests.builders import at, by_name, on_day, task
from tests.monitor.sources.mirroring import every, follow, log_at, synced, what_happened

pytestmark = pytest.mark.django_db
NIGHTLY = "nightly.berlin"


@pytest.fixture(autouse=True)
def at_the_end_of_the_recording(prefect):
    prefect.now = moments(prefect)[-1]


def moments(prefect, seconds=2):
    times = [
        moment(it[name])
        for it in prefect.data["flow_runs"]
        if it["end_time"]
        for name in ("created", "end_time")
    ]
    return every(seconds, min(times), max(times))


def row_of(prefect, flow):
    (flow_id,) = (it["id"] for it in prefect.data["flows"] if it["name"] == flow)
    return min(
        (it for it in prefect.data["flow_runs"] if it["flow_id"] == flow_id),
        key=lambda it: it["expected_start_time"],
    )


def test_tasks_have_the_same_names_in_each_run_and_each_try_its_real_error(prefect):
    good, broken = map(by_name, synced("prefect", prefect)[NIGHTLY])
    assert good.keys() - broken.keys() == {"audit", "mail"}
    assert good["publish"]["after"] == ["flaky", "part[0]", "part[1]", "part[2]"]
    assert [it.get("message") for it in good["flaky"]["attempts"]] == [
        "ConnectionError: the vendor's server went away",
        None,
    ]
    assert broken["publish"]["attempts"][0]["message"] == "ValueError: the totals do not add up"
    assert (broken["announce"]["state"], broken["announce"]["after"]) == ("waiting", ["publish"])


def test_a_subflow_is_waited_for_and_a_run_that_is_only_started_is_not(prefect):
    found = synced("prefect", prefect)
    good = found[NIGHTLY][0]
    audit, mail = (by_name(good)[it] for it in ("audit", "mail"))
    assert audit["waits_for"] == audit["triggers"] == [{"scenario": "audit", "key": found["audit"][0]["key"]}]
    assert (mail["triggers"][0]["key"], "waits_for" in mail) == (found["mail"][0]["key"], False)
    assert good["finished_at"] < found["mail"][0]["finished_at"]
    assert (audit["own_after"], audit["after"]) == ([], ["announce"])
    assert "For 2 tasks (audit and mail), a parent is guessed" in good["caveat"]


def test_waits_for_limits_name_their_holders_and_are_no_work(prefect, viewer):
    found = synced("prefect", prefect)
    good = found[NIGHTLY][0]
    waits = [wait for it in good["tasks"] for one in it["attempts"] for wait in one.get("waits", ())]
    assert {it["subject"] for it in waits} == {
        f"the limit of 1 on connection {it}" for it in ("api", "tag:dwh")
    }
    assert all(it["inferred"] for it in waits)
    assert any(name.startswith("vacuum of hog/") for it in waits for name in it["tasks"])
    for part in (by_name(good)[f"part[{it}]"]["attempts"][0] for it in range(3)):
        assert (part["finished_at"] - part["started_at"]).total_seconds() == pytest.approx(2, abs=0.7)
    assert any(
        "for its deployment's concurrency limit, behind " in it.get("caveat", "") for it in found["hog"]
    )
    first = viewer.get(f"/api/v1/runs/{Run.objects.get(key=good['key']).id}/advice/").json()["advice"][0]
    assert (
        first["edit"]["text"] == f"prefect global-concurrency-limit update tag:dwh --limit {first['value']}"
    )


def test_runs_that_are_yet_to_come_are_the_schedule(prefect):
    assert len(synced("prefect", prefect)[NIGHTLY]) == 2
    schedule = SourceSchedule.objects.get(scheduled=True)
    assert (schedule.cron, schedule.timezone) == ("30 2 * * *", "Europe/Berlin")
    assert timedelta() < schedule.next_run_at - prefect.now <= timedelta(days=1)


def test_following_it_live_gives_what_its_history_gives(prefect):
    seen = list(follow("prefect", prefect, moments(prefect), namespace="live"))
    assert any(
        by_name(it[NIGHTLY][0]).get("left", {}).get("state") == "running" for it in seen if NIGHTLY in it
    )
    assert what_happened(seen[-1]) == what_happened(synced("prefect", prefect))


def test_nothing_is_missed_in_an_outage_that_outlasts_its_events(prefect):
    times = moments(prefect)
    polls = follow(
        "prefect", prefect, [times[0], times[8], *[times[-1] + timedelta(hours=1)] * 2], namespace="live"
    )
    next(polls), next(polls), prefect.data["events"].clear(), next(polls)
    assert {it["state"] for runs in next(polls).values() for it in runs} == {"finished", "error"}
    assert Run.objects.count() == 6


def test_the_usual_tasks_are_expected_beside_those_that_wait(prefect, viewer):
    broken = next(it for it in prefect.data["flow_runs"] if it["state_type"] == "FAILED")
    prefect.now = moment(broken["start_time"]) + timedelta(seconds=3)
    assert "waiting" in {it["state"] for it in synced("prefect", prefect)[NIGHTLY][1]["tasks"]}
    assert "audit" in load_situation(load_run(Run.objects.get(key=broken["id"]).id)).run.tasks


def test_a_log_is_of_its_own_try(prefect):
    key = synced("prefect", prefect)[NIGHTLY][0]["key"]
    (first, error), (second, none) = (log_at(key, "flaky", it) for it in (1, 2))
    assert ("went away" in error, none) == (True, None)
    assert ["try 1" in first[0], "try 2" in " ".join(first), "try 2" in second[0]] == [True, False, True]


def test_a_failure_of_the_flows_own_code_is_a_task_and_a_crash_ends_its_tasks(prefect):
    mail, hog = row_of(prefect, "mail"), row_of(prefect, "hog")
    ends_as(prefect, mail, "FAILED", "Flow run encountered an exception: KeyError: 'to'")
    ends_as(prefect, hog, "CRASHED", "The process was killed")
    (vacuum,) = (it for it in prefect.data["task_runs"] if it["flow_run_id"] == hog["id"])
    vacuum["state"]["type"] = "RUNNING"
    found = synced("prefect", prefect)
    itself = by_name(found["mail"][0])["(flow)"]
    assert (itself["after"], itself["attempts"][0]["message"]) == (["count"], "KeyError: 'to'")
    assert [it["outcome"] for task in found["hog"][0]["tasks"] for it in task["attempts"]] == ["lost"]


def test_a_flow_that_is_tried_again_gives_its_tasks_further_tries(prefect):
    mail = row_of(prefect, "mail")
    (count,) = (it for it in prefect.data["task_runs"] if it["flow_run_id"] == mail["id"])
    again = count | {
        "id": "again",
        "flow_run_run_count": 2,
        "expected_start_time": count["end_time"],
        "start_time": count["end_time"],
    }
    prefect.data["task_runs"].append(again)
    prefect.data["states"]["again"], mail["run_count"] = prefect.data["states"][count["id"]], 2
    assert [(it["name"], len(it["attempts"])) for it in synced("prefect", prefect)["mail"][0]["tasks"]] == [
        ("count", 2)
    ]


def test_flows_and_tags_choose_the_runs_and_pages_miss_none(prefect, monkeypatch):
    whole = what_happened(synced("prefect", prefect))
    for module in client, following:
        monkeypatch.setattr(module, "PAGE", 2)
    prefect.now += timedelta(hours=1)  # so that it is all history
    assert what_happened(synced("prefect", prefect, "paged")) == whole
    assert synced("prefect", prefect, "a", flows=["nightly", "h*"]).keys() == {NIGHTLY, "hog"}
    assert synced("prefect", prefect, "b", tags=["sales"]).keys() == {NIGHTLY}


def test_a_wrong_password_version_or_address_is_named(prefect, monkeypatch):
    prefect.version = "2.20.1"
    with pytest.raises(Refusal, match=r"this is Prefect 2\.20\.1, and it takes Prefect 3"):
        synced("prefect", prefect)
    monkeypatch.setenv("PREFECT_PASSWORD", "wrong")
    with pytest.raises(Refusal, match="rejects PREFECT_USERNAME and PREFECT_PASSWORD"):
        synced("prefect", prefect)
    monkeypatch.delenv("PREFECT_PASSWORD")
    with pytest.raises(Refusal, match="asks for credentials"):
        synced("prefect", prefect)
    prefect.fault = lambda asked: (404, {})
    with pytest.raises(Refusal, match="is it that of Prefect's server"):
        synced("prefect", prefect)


def ends_as(prefect, run, kind, message):
    for state in run["state"], max(prefect.data["states"][run["id"]], key=lambda it: moment(it["timestamp"])):
        state |= {"type": kind, "message": message}


def test_a_failure_that_the_flow_caught_does_not_hide_its_own(prefect):
    broken = next(it for it in prefect.data["flow_runs"] if it["state_type"] == "FAILED")
    ends_as(prefect, broken, "FAILED", "Flow run encountered an exception: PermissionError: no")
    run = synced("prefect", prefect)[NIGHTLY][1]
    assert by_name(run)["(flow)"]["attempts"][0]["message"] == "PermissionError: no"
    assert run["caveat"].startswith("The flow itself ended with: PermissionError: no")


def test_a_run_whose_tasks_are_done_is_not_done_before_its_flow(prefect, viewer):
    mail = row_of(prefect, "mail")
    max(prefect.data["states"][mail["id"]], key=lambda it: moment(it["timestamp"]))["timestamp"] = (
        "2199-01-01T00:00:00Z"
    )
    synced("prefect", prefect)
    (found,) = viewer.get(f"/api/v1/runs/{Run.objects.get(key=mail['id']).id}/explain/").json()["milestones"]
    assert found["status"] != "met"


def test_a_run_that_was_started_before_it_was_due_is_in_the_history(prefect):
    prefect.now += timedelta(hours=1)
    row_of(prefect, "mail")["expected_start_time"] = (prefect.now + timedelta(days=1)).isoformat()
    assert "mail" in synced("prefect", prefect)


def test_calls_with_names_of_their_own_keep_them_unless_those_hold_a_date(prefect):
    parts = [it for it in prefect.data["task_runs"] if it["name"].startswith("part-")]
    good = row_of(prefect, "nightly")["id"]
    for number, it in enumerate(parts):
        it["name"] = f"region {number}" if it["flow_run_id"] == good else f"{number} of 2027-01-01"
    first, second = (
        [it for it in by_name(run) if it.startswith("part")] for run in synced("prefect", prefect)[NIGHTLY]
    )
    assert (all(it.startswith("part[region ") for it in first), sorted(second)) == (
        True,
        ["part[0]", "part[1]", "part[2]"],
    )


@pytest.mark.parametrize("is_a_retry", [False, True])
def test_the_flows_own_code_between_tasks_takes_no_estimate_away(viewer, is_a_retry):
    def night(day, *tasks, **more):
        return on_day(day, *tasks, source_system="prefect", started_at=at(0), **more)

    store([night(day, task("x", (0, 10)), task("y", (20, 50), after="x")) for day in (-3, -2, -1)])
    going = [task("x", (0, 10)), task("(flow)", (10,), after="x")]
    if is_a_retry:
        itself = task("(flow)", (10, 10, "error"), after="y", state="waiting", retry_limit=2)
        going = [going[0], task("y", (12,), after="x"), itself]
    found = card(viewer, night(0, *going, state="running"), 15)
    assert 40 <= found["estimated_finish"] * 60 <= 56


def test_a_flow_that_is_being_tried_again_does_not_work_beside_its_tasks(prefect):
    start, second = moments(prefect)[0], timedelta(seconds=1)
    run = FlowRun.model_validate(row_of(prefect, "mail") | {"state_type": "RUNNING", "end_time": None})
    kinds = "RUNNING", "SCHEDULED", "RUNNING"
    states = [State(type=it, timestamp=start + number * second) for number, it in enumerate(kinds)]
    going = {"name": "y", "state": "running", "after": [], "attempts": [{"started_at": start + 3 * second}]}
    itself = own_code(run, states, [going])
    assert (itself["state"], itself["after"], len(itself["attempts"])) == ("waiting", ["y"], 1)

from datetime import UTC, datetime

import pytest

from monitor.lib.refusals import Refusal
from monitor.models import Run, Source, SourceSchedule
from monitor.sources.dagster import client
from monitor.sources.dagster.execution import message_of
from monitor.sources.dagster.replies import Error
from tests.builders import by_name
from tests.monitor.sources.mirroring import every, follow, log_at, synced, what_happened

pytestmark = pytest.mark.django_db


def moments(dagster, seconds=2):
    times = [it[name] for it in dagster.data["runs"] for name in ("creationTime", "endTime") if it[name]]
    return every(seconds, *(datetime.fromtimestamp(it, UTC) for it in (min(times), max(times))))


def row_of(dagster, job):
    """Its first run."""
    return next(it for it in reversed(dagster.data["runs"]) if it["jobName"] == job)


def test_a_run_has_its_graph_its_dynamic_steps_and_each_try_with_its_real_error(dagster):
    good, *_ = synced("dagster", dagster)["nightly"]
    steps = by_name(good)
    assert (good["state"], good["limit"], good["owners"], good["tags"]) == (
        "finished",
        3,
        ["data"],
        ["domain=sales"],
    )
    assert steps["flaky"]["after"] == ["left", "right"]
    assert [it.get("message") for it in steps["flaky"]["attempts"]] == [
        "ConnectionError: the vendor's server went away",
        None,
    ]
    assert steps["regions.check[west]"]["after"] == ["regions.part[west]"]
    assert steps["regions.total"]["after"] == ["regions.check[east]", "regions.check[west]"]
    assert (steps["regions.part[east]"]["group"], len(steps)) == ("regions", 12)
    assert good["url"] == f"{dagster.url}/runs/{good['key']}"


def test_a_reexecution_is_further_tries_of_its_run_and_a_step_behind_a_failure_waits(dagster):
    _, mended, broken = synced("dagster", dagster)["nightly"]
    publish = by_name(mended)["publish"]
    assert (mended["state"], [it["outcome"] for it in publish["attempts"]]) == (
        "finished",
        ["error", "finished"],
    )
    assert publish["cleared_after"] == [publish["attempts"][0]["id"]]
    assert (broken["state"], by_name(broken)["announce"]["state"]) == ("error", "waiting")


def test_a_wait_for_a_pool_names_its_holders_and_advice_names_the_command(dagster, viewer):
    found = synced("dagster", dagster)
    steps, hog = by_name(found["nightly"][0]), found["hog"][0]["key"]
    last = max(steps["left"], steps["right"], key=lambda it: it["attempts"][0]["started_at"])
    (wait,) = last["attempts"][0]["waits"]
    assert (wait["subject"], f"vacuum of hog/{hog}" in wait["tasks"]) == (
        "the limit of 1 on connection dwh",
        True,
    )
    run = Run.objects.get(key=found["nightly"][0]["key"])
    first = viewer.get(f"/api/v1/runs/{run.id}/advice/").json()["advice"][0]
    assert first["edit"]["text"] == f"dagster instance concurrency set dwh {first['value']}"


def test_what_made_a_sensor_fire_is_linked_and_marked_as_a_guess(dagster):
    found = synced("dagster", dagster)
    assert [it["triggered_by"] for it in found["marts"]] == [
        [{"scenario": "nightly", "key": it["key"]}] for it in found["nightly"][:2]
    ]
    assert found["mail"][0]["triggered_by"] == [
        {"scenario": "marts", "key": found["marts"][0]["key"], "task": "revenue"}
    ]
    assert all("is a guess" in it["caveat"] for it in found["marts"] + found["mail"])
    assert (found["marts"][0]["owners"], by_name(found["marts"][0])["orders"]["group"]) == (
        ["finance"],
        "marts",
    )


def test_a_scheduled_run_is_planned_for_its_tick_and_a_stopped_schedule_expects_nothing(dagster):
    beat = synced("dagster", dagster)["heartbeat"][0]
    assert (beat["run_type"], beat["planned_at"].timestamp() % 120, beat["limit"]) == ("scheduled", 0, 1)
    schedule = SourceSchedule.objects.get(scenario__name="heartbeat")
    assert (schedule.cron, schedule.timezone, schedule.timezone_known) == (
        "*/2 * * * *",
        "Europe/Berlin",
        True,
    )
    dagster.data["answers"]["Workspace"]["repositoriesOrError"]["nodes"][0]["schedules"].clear()
    synced("dagster", dagster)
    assert not SourceSchedule.objects.filter(scheduled=True)


def test_following_it_live_gives_what_its_history_gives(dagster):
    seen = list(follow("dagster", dagster, moments(dagster), namespace="live"))
    first = [by_name(it["nightly"][0]) for it in seen if "nightly" in it]
    assert {"regions.part[?]", "announce"} <= first[0].keys()
    assert any(it[name].get("source_state") == "scheduled" for it in first for name in ("left", "right"))
    assert "regions.part[east]" in next(by_name(it["nightly"][1]) for it in seen if it.get("nightly", [])[1:])
    states = [it["nightly"][1]["state"] for it in seen if it.get("nightly", [])[1:]]
    assert states[-1] == "finished"
    assert what_happened(seen[-1]) == what_happened(synced("dagster", dagster))


def test_nothing_is_missed_in_an_outage(dagster):
    first, *_, middle, _, last = (times := moments(dagster))[:20] + times[-1:]
    *_, seen = follow("dagster", dagster, [first, middle, last], namespace="live")
    assert what_happened(seen) == what_happened(synced("dagster", dagster))


def test_a_log_is_of_its_own_try(dagster):
    key = synced("dagster", dagster)["nightly"][0]["key"]
    (first, error), (second, none) = (log_at(key, "flaky", it) for it in (1, 2))
    assert (error, none) == ("ConnectionError: the vendor's server went away", None)
    assert ("try 1" in first, "try 2" in first, "try 2" in second) == (True, False, True)


def test_a_run_that_could_not_be_launched_has_its_cause(dagster):
    hog = row_of(dagster, "hog")
    hog["status"] = "FAILURE"
    error = {"message": "dagster.DagsterUserCodeUnreachableError: Could not reach it\n\nStack Trace:\n  …"}
    event = {"__typename": "EngineEvent", "timestamp": str(int(hog["endTime"] * 1000)), "error": error}
    dagster.data["answers"][f"Events {hog['id']}"]["logsForRun"]["events"] = [event]
    (run,) = synced("dagster", dagster)["hog"]
    assert by_name(run)["(run)"]["attempts"][0]["message"].endswith("Could not reach it")
    assert (run["state"], by_name(run)["vacuum"]["state"]) == ("error", "waiting")


@pytest.mark.parametrize(
    ("status", "state", "outcome"), [("FAILURE", "error", "lost"), ("CANCELED", "cancelled", "cancelled")]
)
def test_a_step_does_not_outlive_its_run(dagster, status, state, outcome):
    hog = row_of(dagster, "hog")
    hog["status"] = status
    events = dagster.data["answers"][f"Events {hog['id']}"]["logsForRun"]["events"]
    events[:] = [it for it in events if it["__typename"] != "ExecutionStepSuccessEvent"]
    (run,) = synced("dagster", dagster)["hog"]
    assert (run["state"], [it["outcome"] for task in run["tasks"] for it in task["attempts"]]) == (
        state,
        [outcome],
    )


def test_a_run_that_is_deleted_while_it_goes_is_cancelled(dagster):
    hog = row_of(dagster, "hog")
    at = datetime.fromtimestamp(hog["endTime"] - 3, UTC)
    polls = follow("dagster", dagster, [at, at])
    assert next(polls)["hog"][0]["state"] == "running"
    dagster.data["runs"].remove(hog)
    assert next(polls)["hog"][0]["state"] == "cancelled"


def test_jobs_and_tags_choose_the_runs_and_pages_miss_none(dagster, monkeypatch):
    monkeypatch.setattr(client, "PAGE", 2)
    assert synced("dagster", dagster, "a", jobs=["ma*"]).keys() == {"marts", "mail"}
    assert len(synced("dagster", dagster, "b", tags=["domain=sales"])["nightly"]) == 3


def test_one_job_in_two_code_locations_has_two_histories(dagster):
    nodes = dagster.data["answers"]["Workspace"]["repositoriesOrError"]["nodes"]
    nodes.append(nodes[0] | {"location": {"name": "other"}, "pipelines": [{"name": "hog"}], "schedules": []})
    assert {"hog (shop)", "nightly"} <= synced("dagster", dagster).keys()


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ((404, {}), "there is no /graphql at this URL"),
        ((200, b"<html>"), "is this the URL of Dagster's webserver"),
        ((401, {}), "asks for credentials .401.; set DAGSTER_USERNAME"),
        (
            (400, {"errors": [{"message": "Cannot query field 'owners'"}]}),
            "'owners'.; it takes 1.13 or later",
        ),
    ],
)
def test_a_wrong_address_or_version_is_named(dagster, answer, message):
    dagster.fault = lambda asked: answer
    with pytest.raises(Refusal, match=message):
        synced("dagster", dagster)


def family_of(dagster):
    again = next(it for it in dagster.data["runs"] if it["rootRunId"])
    return next(it for it in dagster.data["runs"] if it["id"] == again["rootRunId"]), again


def events_of(dagster, run):
    return dagster.data["answers"][f"Events {run['id']}"]["logsForRun"]["events"]


@pytest.mark.parametrize(
    ("chain", "message"),
    [
        (["Exceeded max_retries of 1", "ValueError: no"], "ValueError: no"),
        (
            ["dagster._core.definitions.events.Failure: It is missing", "KeyError: 'cache'"],
            "Failure: It is missing",
        ),
        (
            ["dagster._core.errors.DagsterExecutionStepExecutionError: x", "OSError: a", "KeyError: b"],
            "OSError: a",
        ),
    ],
)
def test_only_dagsters_wrappers_are_taken_off_an_error(chain, message):
    error = Error(message=chain[0], errorChain=[{"error": {"message": it}} for it in chain[1:]])
    assert message_of(error) == message


def test_a_reexecution_counts_without_its_tag_and_not_if_it_was_cancelled_before_any_step(dagster):
    _, again = family_of(dagster)
    again["tags"] = []
    assert synced("dagster", dagster)["nightly"][1]["state"] == "finished"
    again["status"] = "CANCELED"
    events_of(dagster, again).clear()
    assert synced("dagster", dagster, "other")["nightly"][1]["state"] == "error"


def test_a_step_that_a_successful_reexecution_did_without_is_no_failure(dagster):
    events = events_of(dagster, family_of(dagster)[1])
    events[:] = [it for it in events if it.get("stepKey") != "publish"]
    run = synced("dagster", dagster)["nightly"][1]
    assert (run["state"], by_name(run)["publish"]["state"]) == ("finished", "skipped")


def test_the_tries_of_a_deleted_execution_are_kept(dagster):
    first, again = family_of(dagster)
    before = what_happened(synced("dagster", dagster))["nightly", first["id"]][1]
    dagster.data["runs"].remove(first)
    again["endTime"] += 1
    after = what_happened(synced("dagster", dagster))["nightly", first["id"]][1]
    assert [it[:4] for it in after] == [it[:4] for it in before]


def test_a_code_location_that_fails_to_load_keeps_its_schedules(dagster):
    synced("dagster", dagster)
    entries = [{"name": "shop", "locationOrLoadError": {"__typename": "PythonError"}}]
    dagster.data["answers"]["Workspace"] |= {
        "repositoriesOrError": {},
        "workspaceOrError": {"locationEntries": entries},
    }
    synced("dagster", dagster)
    assert SourceSchedule.objects.filter(scheduled=True).count() == 2
    assert "cannot load the code location shop" in Source.objects.get().error


def test_a_part_of_a_job_is_another_scenario_and_a_failed_check_is_a_warning(dagster):
    hog = row_of(dagster, "hog")
    hog["solidSelection"], hog["tags"] = ["vacuum"], [{"key": "dagster/partition", "value": "eu|2026-12-21"}]
    events = events_of(dagster, hog)
    at = next(at for at, it in enumerate(events) if it["__typename"] == "ExecutionStepSuccessEvent")
    events.insert(
        at, events[at] | {"__typename": "AssetCheckEvaluationEvent", "message": "Check 'a' did not pass."}
    )
    (run,) = synced("dagster", dagster)["hog (only vacuum)"]
    assert (str(run["date"]), run["tasks"][0]["state"]) == ("2026-12-21", "warning")

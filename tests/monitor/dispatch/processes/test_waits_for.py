from django.utils import timezone

from monitor.dispatch.waits import obstructions
from monitor.models import QueueWait
from monitor.store.read import load_run
from tests.builders import save, signed_in, task, text_of
from tests.monitor.dispatch.processes.rig import work
from tests.processes import until
from tests.scenarios import attempts, started, states, task_of

LOAD = "load in the run 2026-03-14 of ingest"


def waits_for(rig, run, name, subject):
    until(lambda: rig.queue_wait(run, name).subject == subject)


def test_it_waits_without_a_slot_for_a_mirrored_task_through_a_failure_and_a_restart(local):
    leader = local.dispatcher()
    run = local.start(work("a", waits_for={"scenario": "ingest", "task": "load"}), work("b"), limit=1)
    waits_for(local, run, "a", f"{LOAD}, but no such scenario is stored")
    until(lambda: states(run)["b"] == "finished")
    save(task("load", (0, 1)), scenario="ingest", key="other day", date="2026-03-13")
    waits_for(local, run, "a", f"{LOAD}, but there is no such run yet")
    failed = save(task("load", (0, 1, "error")), scenario="ingest", state="error")
    waits_for(local, run, "a", f"{LOAD}, which has failed")
    (it,) = obstructions(load_run(run.id))
    assert (it.tasks, it.outside, it.needs_a_person) == (["a"], True, False)
    viewer = signed_in("viewer")
    panel = viewer.get(task_of(run, "a").get_absolute_url())
    assert f"It is ready, and waits for {LOAD}, which has failed (open load of ingest/1)." in text_of(panel)
    assert f"a is waiting for {LOAD}, which has failed" in text_of(viewer.get(run.get_absolute_url()))
    assert (
        viewer.get(f"/api/v1/runs/{run.id}/waits/").json()["results"][0]["holders"][0]["run_id"]
        == failed.row.id
    )

    killed_at = timezone.now()
    leader.kill()
    local.dispatcher()
    save(task("load", (5,)), scenario="ingest", key="again")
    waits_for(local, run, "a", LOAD)
    assert local.begun == ["b"]
    save(task("load", (5, 6)), task("rest", (6,)), scenario="ingest", key="again")
    stored_at = timezone.now()
    assert local.ended(run).state == "finished"
    (attempt,) = load_run(run.id).document["tasks"][0]["attempts"]
    (wait,) = attempt["waits"]
    assert (wait["reason"], wait["subject"]) == ("sensor", LOAD)
    assert wait["started_at"] < killed_at
    assert (attempt["started_at"] - stored_at).total_seconds() < 2
    until(lambda: not QueueWait.objects.exists())


def test_it_waits_for_whole_runs_of_ours_in_either_order(local):
    local.dispatcher()
    ingest = local.apply(work("load"), scenario="ingest")
    local.ended(started(local.apply(work("rate"), scenario="rates")))
    local.shut("load")
    report = local.apply(work("a", waits_for=["rates", "ingest"]))
    run = started(report)
    waits_for(local, run, "a", "the run 2026-03-14 of ingest, but there is no such run yet")
    above = started(ingest)
    waits_for(local, run, "a", "the run 2026-03-14 of ingest")
    local.act(run, "priority", "a", value=3)
    local.open("load")
    assert local.ended(run).state == "finished"
    (attempt,) = attempts(run, "a")
    assert attempt.started_at >= local.ended(above).finished_at
    assert [it["subject"] for it in attempt.waits] == ["the run 2026-03-14 of ingest"]
    later = local.ended(started(report, iteration="again"))
    assert attempts(later, "a")[0].waits is None


def test_an_operator_resolves_or_cancels_a_task_that_waits(local):
    local.dispatcher()
    run = local.start(work("a", waits_for="never"), work("b", waits_for="never"), work("c"))
    local.queue_wait(run, "a")
    assert [it.tasks for it in obstructions(load_run(run.id)) if it.outside] == [["a", "b"]]
    local.act(run, "resolve", "a")
    local.act(run, "cancel", "b")
    assert local.ended(run).state == "cancelled"
    assert local.begun == ["c"]
    until(lambda: not QueueWait.objects.exists())


def test_a_command_that_waits_also_runs_the_run_in_its_way(local):
    started(local.apply(work("load"), scenario="ingest"))
    local.apply(work("a", waits_for="ingest"))
    command = local.spawn("run", "nightly", "--date", "2026-03-14", "--wait")
    until(lambda: command.poll() is not None)
    assert (command.returncode, local.begun) == (0, ["load", "a"])

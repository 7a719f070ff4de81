"""Each lever, by what the tasks really did. On both executors."""

import re
import signal

from analytics.explaining.explanation import explain
from analytics.milestones.outlook import outlook
from monitor.dispatch import capacities
from monitor.dispatch.actions import set_paused
from monitor.lib.wording import plain
from monitor.models import Capacity, Execution
from monitor.store.read import load_run
from tests.monitor.dispatch.processes.rig import work
from tests.processes import until
from tests.scenarios import attempts, outcomes, started, states, step


def diagnosis(run):
    return list(map(plain, explain(load_run(run.id)).diagnosis))


def test_a_limit_holds_over_all_runs_and_each_wait_is_recorded(rig):
    names = [f"t{n}" for n in range(6)]
    rig.shut(*names)
    scenario = rig.apply(
        *(work(name, slots=2, group="g") for name in names), limit=5, groups={"g": {"limit": 2}}
    )
    first, second = started(scenario), started(scenario, 1)
    rig.has_begun("t0", "t1")
    queue_wait = rig.queue_wait(second, "t0")
    assert (queue_wait.reason, queue_wait.subject) == ("limit", "the limit of 2 on group g")
    assert {(it.run_id, it.name) for it in queue_wait.holders} == {(first.id, "t0"), (first.id, "t1")}
    rig.open("t1")
    rig.has_begun("t2")
    (wait,) = attempts(first, "t2")[0].waits
    assert (wait["reason"], wait["freed_by"], wait["tasks"]) == ("limit", "t1", ["t1", "t0"])
    rig.open(*set(names) - {"t1"})
    assert rig.ended(first).state == rig.ended(second).state == "finished"


def test_priority_passes_up_task_dependencies_and_not_up_groups(rig):
    chain = work("h1"), work("h2", ["h1"]), work("h3", ["h2"], priority=10)
    grouped = work("early", group="p"), work("late", group="q", priority=20)
    rig.run(*grouped, work("l", priority=1), *chain, limit=1, groups={"q": {"after": ["p"]}})
    assert rig.begun == ["h1", "h2", "h3", "l", "early", "late"]


def test_a_long_wait_is_put_down_to_all_who_filled_the_limit(local):
    local.dispatcher()
    run = local.run(step("long", "sleep 0.6"), step("short", "sleep 0.1"), step("last"), limit=1)
    assert re.search("last waited .* for the limit of 1, filled by long and short", diagnosis(run)[0])


def test_a_load_is_kept_for_a_heavy_task(rig):
    light = [f"l{n}" for n in range(8)]
    rig.shut("first", "heavy", *light[:4])
    heavy = work("heavy", ["first"], weight=4, priority=9, group="g")
    run = rig.start(
        work("first"), heavy, *(work(name, group="g") for name in light), groups={"g": {"load": 4}}
    )
    rig.has_begun(*light[:4])
    rig.open("first")
    rig.queue_wait(run, "heavy")
    rig.open(*light[:3])
    until(lambda: rig.queue_wait(run, "l4").subject == "the load of 4 on group g, kept for heavy")
    assert len(rig.begun) == 5
    rig.open("l3")
    rig.has_begun("heavy")
    assert len(rig.begun) == 6
    rig.open("heavy")
    assert rig.ended(run).state == "finished"


def test_exclusive_tasks_take_turns_across_runs(rig):
    rig.shut("a")
    scenario = rig.apply(work("a"), work("b", exclusive=["a"]))
    first = started(scenario)
    rig.has_begun("a")
    second = started(scenario, 1)
    queue_wait = rig.queue_wait(second, "b")
    assert (queue_wait.reason, queue_wait.holders[0].name, "b" in rig.begun) == ("exclusive", "a", False)
    rig.open("a")
    assert rig.ended(first).state == rig.ended(second).state == "finished"


def test_later_dates_wait_for_a_failed_one_and_hold_no_slot(rig):
    (failing := rig.folder / "fail.2026-03-14.b").touch()
    ordered = work("b", ["a"], multiday="in_order", retry_limit=1)
    scenario = rig.apply(work("a"), ordered, work("c", multiday="fully_processed"), work("d", ["a"]), limit=1)
    first = rig.ended(started(scenario))
    second = started(scenario, 1)
    until(lambda: states(second)["d"] == "finished")
    assert rig.queue_wait(second, "b").subject == "b of the earlier run 2026-03-14"
    assert rig.queue_wait(second, "c").subject == "the earlier run 2026-03-14"
    assert not Execution.objects.exists()
    stopped = "b is waiting for b of the earlier run 2026-03-14, which has failed"
    assert stopped in diagnosis(second)[0]
    assert [(it.status, stopped in it.text) for it in outlook(load_run(second.id)).cards] == [
        ("blocked", True)
    ]
    failing.unlink()
    rig.act(first, "retry", "b")
    assert rig.ended(first).state == rig.ended(second).state == "finished"
    assert attempts(first, "b")[-1].finished_at <= attempts(second, "b")[0].started_at


def test_a_connections_slot_comes_back_after_a_cancel_a_kill_and_during_a_backoff(rig):
    rig.shut("cancelled", "killed")
    own = {"connection": "c", "slots": 1, "backoff_seconds": 600}
    backs_off = step("backs off", "false", connection="c", backoff_seconds=600)
    run = rig.start(
        work("cancelled", **own), work("killed", **own), backs_off, connections={"c": {"limit": 1}}
    )
    rig.has_begun("cancelled")
    other = rig.start(work("last", **own), scenario="other")
    assert rig.queue_wait(other, "last").subject == "the limit of 1 on connection c"
    wait = "the limit of 1 on connection c"
    assert diagnosis(other) == [
        f"This run has not started: last is waiting for {wait}, held by cancelled of nightly/2026-03-14."
    ]
    rig.act(run, "hold", "backs off")
    rig.act(other, "priority", "last", value=-1)
    rig.act(run, "cancel", "cancelled")
    rig.has_begun("killed")
    rig.act(run, "release", "backs off")
    for process in rig.workers or rig.task_processes():
        process.send_signal(signal.SIGKILL)
    if rig.workers:
        rig.spawn("worker")
    assert rig.ended(other).state == "finished"
    assert re.match(f"Finished in .*: last waited .* for {wait}", diagnosis(other)[0])
    assert [outcomes(run, it) for it in ("cancelled", "killed", "backs off")] == [
        ["cancelled"],
        ["lost" if rig.workers else "error"],
        ["error"],
    ]
    run.refresh_from_db()
    assert run.state == "running"


def test_a_pause_a_priority_and_a_limit_take_effect_while_a_run_is_going(rig):
    rig.shut("a", "b", "c")
    scenario = rig.apply(work("a"), work("b"), work("c"), limit=1)
    set_paused(scenario, True, "tester")
    run = started(scenario)
    assert rig.queue_wait(run, "a").subject == "its scenario, which is paused"
    rig.act(run, "priority", "c", value=5)
    set_paused(scenario, False, "tester")
    rig.has_begun("c")
    assert rig.begun == ["c"]
    capacities.change(Capacity.objects.get(scope="scenario").id, {"limit": 3}, "tester", "")
    rig.has_begun("a", "b")
    rig.open("a", "b", "c")
    details = rig.ended(run).details
    assert (details["limit"], details["limit_changes"][0]["before"]) == (3, {"limit": 1})


def test_tasks_that_no_worker_has_taken_yet_count_against_the_limit(celery):
    celery.dispatcher()
    for worker in celery.workers:
        worker.send_signal(signal.SIGSTOP)
    run = celery.start(*(work(f"t{n}", slots=3) for n in range(12)), limit=3)
    assert celery.queue_wait(run, "t3").holder_count == Execution.objects.count() == 3
    told = diagnosis(run)
    for worker in celery.workers:
        worker.send_signal(signal.SIGCONT)
    assert told[0].endswith("t0, t1 and t2 are waiting for a worker.")
    assert celery.ended(run).state == "finished"
    assert len(celery.begun) == 12


def test_renaming_a_group_or_a_connection_lifts_no_limit_from_a_run_that_is_going(local):
    def tasks(name):
        return [work(it, group=name) for it in "ab"] + [work(it, connection=name) for it in "cd"]

    def limits(name):
        return {"groups": {name: {"limit": 1}}, "connections": {name: {"limit": 1}}}

    local.shut(*"abcd")
    run = local.start(*tasks("old"), **limits("old"))
    local.apply(*tasks("new"), **limits("new"))
    local.dispatcher()
    assert [local.queue_wait(run, it).subject for it in "bd"] == [
        "the limit of 1 on group old",
        "the limit of 1 on connection old",
    ]
    local.open(*"abcd")
    local.ended(run)
    local.apply(*tasks("new"), **limits("new"))
    assert not Capacity.objects.filter(name="old").exists()


def test_a_schedules_runs_of_one_day_keep_their_order(local):
    local.shut("a")
    local.dispatcher()
    scenario = local.apply(work("a", slots=1, multiday="fully_processed"), schedule="* * * * * *")
    second = until(lambda: list(scenario.runs.order_by("planned_at")[1:2]))[0]
    assert (local.queue_wait(second, "a").reason, local.begun) == ("earlier_date", ["a"])
    local.open("a")
    assert local.ended(second).state == "finished"

import psutil
import psycopg

from monitor.dispatch.leadership import has_leader
from monitor.models import Run
from tests.builders import ROOT
from tests.monitor.dispatch.processes.rig import database_address, work
from tests.processes import until
from tests.scenarios import states, step


def test_the_example_pipeline_loads_and_sums_its_orders(local):
    local.tasker.environment |= {"EXAMPLE_DWH_URL": database_address(), "TMPDIR": str(local.folder)}
    local.tasker.json("apply", *(ROOT / "examples/scenarios").rglob("*.yaml"))
    reply = local.tasker.json("run", "shop_orders", "--from", "2026-03-14", "--to", "2026-03-15", "--wait")
    assert [it["state"] for it in reply["runs"]] == ["finished", "finished"]
    with psycopg.connect(database_address()) as database:
        loaded = database.execute("SELECT count(*), sum(amount) FROM tasker_example.orders").fetchone()
        summed = database.execute("SELECT sum(orders), sum(amount) FROM tasker_example.sales").fetchone()
        database.execute("DROP SCHEMA tasker_example CASCADE")
    assert loaded == summed
    assert loaded[0] > 10_000


def test_waiting_for_a_run_that_fails_names_the_task_and_exits_with_1(local):
    local.apply(step("load", "false", retry_limit=1))
    done = local.tasker.run("run", "nightly", "--wait")
    assert (done.returncode, "load failed" in done.stdout) == (1, True)


def test_waiting_also_dispatches_the_earlier_dates(local):
    local.start(work("a", multiday="in_order"))
    local.tasker.json("run", "nightly", "--date", "2026-03-15", "--wait")
    assert list(Run.objects.values_list("state", flat=True)) == ["finished", "finished"]


def test_cancel_stops_the_tasks_though_no_dispatcher_is_up(local):
    local.shut("a")
    leader, run = local.dispatcher(), local.start(work("a"))
    local.has_begun("a")
    leader.kill()
    until(lambda: not has_leader())
    assert local.tasker.run("cancel", run.id).returncode == 0
    assert (states(run), Run.objects.get().state, local.task_processes()) == (
        {"a": "cancelled"},
        "cancelled",
        [],
    )


def test_serve_replaces_a_killed_dispatcher_and_takes_it_along_when_it_stops(local):
    with local.tasker.serving() as server:
        until(has_leader)
        children = psutil.Process(server.process.pid).children()
        next(it for it in children if "dispatch" in it.cmdline()).kill()
        assert local.run(work("a")).state == "finished"
    until(lambda: not has_leader(), 10)


def test_a_schedule_fires_by_itself(local):
    local.dispatcher()
    local.apply(work("a"), schedule="* * * * * *")
    until(Run.objects.filter(state="finished", initiator="schedule").exists)

"""Nothing is lost. The tasks themselves note a passed limit, an early start, or a twin."""

import os
import signal
from pathlib import Path

import psutil
import psycopg
import pytest
from django.conf import settings
from django.db import connection

from monitor.dispatch.leadership import has_leader
from monitor.models import Execution, Heartbeat, Run
from tasker_site.cluster import Cluster
from tests.builders import rows
from tests.metrics import scrape
from tests.monitor.dispatch.processes.rig import database_address, work
from tests.processes import until
from tests.scenarios import outcomes, states

EACH_ONCE = ["a", "b", "c", "d", "done"]
DISPATCHERS = (
    "FROM pg_stat_activity WHERE application_name LIKE '%dispatcher' AND datname = current_database()"
)


def in_flight(rig):
    """One task has finished, two run, one waits for a slot, and one for its parents."""
    rig.shut("a", "b")
    own = {"slots": 2, "backoff_seconds": 0}
    middle = (work(name, ["done"], **own) for name in "abc")
    run = rig.start(work("done", **own), *middle, work("d", ["a", "b", "c"], **own), limit=2)
    rig.has_begun("a", "b")
    return run


def begun_by_the_end(rig, run, *gates):
    rig.open(*gates)
    assert rig.ended(run).state == "finished"
    return sorted(rig.begun)


def test_the_next_dispatcher_follows_the_attempts_of_a_killed_one(rig):
    run = in_flight(rig)
    rig.leader.kill()
    rig.open("a")
    until((rig.folder / "done.2026-03-14.a").exists)
    rig.dispatcher()
    assert begun_by_the_end(rig, run, "b") == EACH_ONCE


def test_kills_at_any_moment_repeat_no_task(idle_rig):
    rig, names = idle_rig, [f"t{n}" for n in range(160)]
    run = rig.start(
        *(work(name, names[max(n - 4, 0) : n - 3][: n // 4], slots=3) for n, name in enumerate(names)),
        limit=3,
    )
    for progress in 10, 40, 70:
        leader = rig.dispatcher()
        until(lambda: len(rig.begun) >= progress)  # noqa: B023
        leader.kill()
    rig.dispatcher()
    assert begun_by_the_end(rig, run) == sorted(names)


@pytest.mark.parametrize("kill", [os.kill, os.killpg])
def test_a_killed_task_is_tried_again(rig, kill):
    run = in_flight(rig)
    kill(rig.pid("a") if kill is os.kill else os.getpgid(rig.pid("a")), signal.SIGKILL)
    until(lambda: outcomes(run, "a")[0])
    assert begun_by_the_end(rig, run, "a", "b") == ["a", *EACH_ONCE]
    assert outcomes(run, "a") == ["error", "finished"]


def test_a_task_that_has_lost_its_supervisor_is_stopped_before_its_retry(rig):
    rig.shut("a")
    run = rig.start(work("a", backoff_seconds=0), work("b", ["a"]))
    rig.has_begun("a")
    psutil.Process(os.getsid(rig.pid("a"))).parent().kill()
    rig.has_begun("a", "a")
    assert begun_by_the_end(rig, run, "a") == ["a", "a", "b"]
    assert outcomes(run, "a") == ["lost", "finished"]


def test_a_frozen_leader_that_wakes_starts_and_records_nothing(rig):
    run, standby = in_flight(rig), rig.standby()
    rig.leader.send_signal(signal.SIGSTOP)
    rig.shut("c")
    rig.open("a")
    assert "leads" in standby.stdout.readline()
    rig.has_begun("c")
    rig.leader.send_signal(signal.SIGCONT)
    assert [rig.leader.stdout.readline() for _ in range(2)][1].endswith("stands by.\n")
    assert begun_by_the_end(rig, run, "b", "c") == EACH_ONCE


def test_a_killed_listen_is_made_again(rig):
    run = in_flight(rig)
    assert len(rows(f"SELECT pg_terminate_backend(pid, 5000) {DISPATCHERS}")) == 1
    rig.open("a")
    rig.has_begun("c")
    rig.act(run, "cancel", "b")
    until(lambda: states(run)["b"] == "cancelled", 20)
    rig.act(run, "retry", "b")
    assert begun_by_the_end(rig, run, "b") == ["a", "b", *EACH_ONCE[1:]]


def test_a_database_restart_loses_nothing(rig):
    run, cluster = in_flight(rig), Cluster(settings.TASKER_HOME)
    connection.close()
    connection.close_pool()
    cluster._run("pg_ctl", "stop", "-D", "{}/data", "-m", "immediate")
    try:
        rig.open("a")
        until((rig.folder / "done.2026-03-14.a").exists)
    finally:
        cluster._start()
    begun = begun_by_the_end(rig, run, "b")
    assert outcomes(run, "a") == outcomes(run, "done") == ["finished"]
    # A worker that is cut off for long enough stops its task.
    assert begun == EACH_ONCE or (rig.workers and outcomes(run, "b") == ["lost", "finished"])


def test_ctrl_c_leaves_the_tasks_to_the_next_dispatcher(idle_rig):
    rig = idle_rig
    rig.shut("a")
    rig.apply(work("a"), work("b", ["a"]))
    waiting = rig.spawn("run", "nightly", "--wait")
    rig.has_begun("a")
    os.killpg(waiting.pid, signal.SIGINT)
    assert waiting.wait(30) == 130
    assert (psutil.pid_exists(rig.pid("a")), until(lambda: not has_leader())) == (True, True)
    rig.dispatcher()
    assert begun_by_the_end(rig, Run.objects.get(), "a") == ["a", "b"]


def test_a_dispatcher_that_stands_still_is_not_up(local, viewer):
    local.dispatcher()
    until(lambda: scrape(viewer)["dispatcher_up",])
    with psycopg.connect(database_address()) as blocker:
        blocker.execute("LOCK monitor_execution IN EXCLUSIVE MODE")
        run = local.start(work("a"))
        until(lambda: not scrape(viewer)["dispatcher_up",])
        assert (has_leader(), Heartbeat.objects.get(name="dispatcher").status) == (True, "stuck")
    assert local.ended(run).state == "finished"
    until(lambda: scrape(viewer)["dispatcher_up",])


def worker_of(rig, name):
    above = {it.pid for it in psutil.Process(rig.pid(name)).parents()}
    return next(worker for worker in rig.workers if worker.pid in above)


def test_a_killed_workers_task_runs_on_the_other(celery):
    celery.dispatcher()
    run = in_flight(celery)
    worker_of(celery, "a").kill()
    until(lambda: outcomes(run, "a")[0] == "lost")
    assert begun_by_the_end(celery, run, "a", "b").count("done") == 1
    assert outcomes(run, "a") == ["lost", "finished"]


def test_a_worker_that_wakes_late_cannot_finish_anothers_retry(celery):
    celery.dispatcher()
    celery.shut("a")
    run = celery.start(work("a", backoff_seconds=0), work("b", ["a"]))
    celery.has_begun("a")
    frozen, (first,) = worker_of(celery, "a"), Execution.objects.all()
    frozen.send_signal(signal.SIGSTOP)
    try:
        celery.has_begun("a", "a")
    finally:
        frozen.send_signal(signal.SIGCONT)
    until(lambda: not Path(first.spool, first.token).exists())
    assert outcomes(run, "a") == ["lost", None]
    assert begun_by_the_end(celery, run, "a") == ["a", "a", "b"]

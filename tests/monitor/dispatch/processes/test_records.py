"""A task's record tells what happened. On both executors."""

import socket
import subprocess
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

import psycopg
from django.conf import settings
from django.db import connection
from django.utils import timezone
from psycopg.conninfo import make_conninfo

from analytics.alerts import of_runs
from monitor.dispatch.actions import cancel_run
from monitor.models import AppliedScenario, Execution, Output, Run
from monitor.store.announcing import wake_dispatcher
from tests.builders import rows
from tests.monitor.dispatch.processes.rig import PASSWORD, Rig, database_address, work
from tests.processes import TASKER, Installation, until
from tests.scenarios import attempts, outcomes, output, started, states, step

ONCE = {"retry_limit": 1}
JOB = """
import pathlib, signal, sys, time

name, answer = sys.argv[1:]

def stop(*_):
    time.sleep(0.5)
    print("cleaned up")
    sys.exit(int(answer))

signal.signal(signal.SIGTERM, signal.SIG_IGN if answer == "ignore" else stop)
with open("begun", "a") as begun:
    print(name, file=begun)
while pathlib.Path(f"gate.{name}").exists():
    time.sleep(0.05)
"""


def job(rig, name, answer, then="", **more):
    (rig.folder / "job.py").write_text(JOB)
    rig.shut(name)
    return step(name, f"python3 job.py {name} {answer}{then}", **more)


def test_a_pipeline_fails_with_any_of_its_parts_and_output_is_whole(rig):
    run = rig.run(
        step("pipe", "cat /no/such | gzip > out.gz", **ONCE),
        step("load", after=["pipe"]),
        step("nested", 'rows=$(false; echo 1); echo "$rows"', **ONCE),
        step("head", "yes | head -1", **ONCE),
        step("allowed", "set +o pipefail; yes | head -1"),
        step("reopens", "echo cause; echo bye >/dev/stderr; echo end >/dev/stdout; exit 1", **ONCE),
        step("late", "(sleep 0.1; echo flushed) & echo first"),
    )
    failed = dict.fromkeys(("pipe", "nested", "head", "reopens"), "error")
    assert states(run) == {**failed, "load": "waiting", "allowed": "finished", "late": "finished"}
    assert (output(run, "reopens"), output(run, "late")) == ("cause\nbye\nend\n", "first\nflushed\n")
    assert "stopped reading" in attempts(run, "head")[0].message


def test_a_script_for_sh_means_what_it_did(local):
    local.dispatcher()
    script = 'alias say=echo\nGROUPS="sales hr"; say $GROUPS {a:1,b:2} "$(read -r line || echo no input)"'
    assert output(local.run(step("a", script)), "a") == "sales hr {a:1,b:2} no input\n"


def test_an_exit_trap_waits_for_the_stopped_program_and_sees_its_failure(rig):
    trapped = job(rig, "a", 3, timeout_seconds=2, **ONCE)
    trapped["shell"] = f"trap 'echo status $?' EXIT; {trapped['shell']}"
    assert output(rig.run(trapped), "a") == "cleaned up\nstatus 143\n"


def test_a_helper_that_ends_with_0_keeps_no_task_from_its_retry(local):
    local.dispatcher()
    helper = "import subprocess, time; p = subprocess.Popen('trap \"\" TERM; cat', shell=True, stdin=-1)"
    (local.folder / "pool.py").write_text(f"{helper}; time.sleep(600)")
    run = local.run(step("a", "python3 pool.py 2>&1", timeout_seconds=1, retry_limit=2, backoff_seconds=0))
    assert outcomes(run, "a") == ["timeout", "timeout"]


def test_a_stopped_program_cleans_up_though_its_shell_has_died(rig):
    moved = job(rig, "moved", 1, " & wait")
    moved["shell"] = f"setsid {moved['shell']}"
    run = rig.start(job(rig, "plain", 1), job(rig, "first", 1, " >log; echo next"), moved)
    rig.has_begun("plain", "first", "moved")
    cancel_run(run, "tester")
    assert set(states(rig.ended(run)).values()) == {"cancelled"}
    assert [output(run, "plain"), output(run, "moved")] == ["cleaned up\n"] * 2
    assert (rig.lines("log"), output(run, "first")) == (["cleaned up"], "")


def test_a_task_that_exits_with_0_after_a_stop_is_not_run_again(rig):
    limits = {"timeout_seconds": 2, "backoff_seconds": 0}
    run = rig.start(
        job(rig, "deaf", "ignore", **limits),
        job(rig, "polite", 0, **limits),
        job(rig, "wrapped", 0, " 2>&1; echo next", **limits),
        *(step(f"below {it}", after=[it]) for it in ("deaf", "polite")),
    )
    until(lambda: outcomes(run, "polite") == ["timeout"])
    rig.open("deaf")
    assert states(rig.ended(run)) == {
        "deaf": "warning",
        "below deaf": "finished",
        "polite": "error",
        "below polite": "waiting",
        "wrapped": "error",
    }
    assert sorted(rig.begun) == ["deaf", "polite", "wrapped"]
    assert "ignored that and succeeded" in attempts(run, "deaf")[0].message
    assert "may or may not have done its work" in attempts(run, "polite")[0].message
    rig.open("polite", "wrapped")
    rig.act(run, "retry", "polite", "wrapped")
    assert rig.ended(run).state == "finished"


def test_timeouts_and_the_limit_on_output_hold_while_no_dispatcher_is_up(rig):
    rig.shut("slow", "flood")
    flood = "echo flood >>begun; while [ -e gate.flood ]; do sleep 0.05; done; seq 3000000; touch flooded"
    run = rig.start(work("slow", timeout_seconds=2, **ONCE), step("flood", f"{flood}; sleep 600"))
    rig.has_begun("slow", "flood")
    rig.leader.kill()
    rig.open("flood")
    until((rig.folder / "flooded").exists)
    until(lambda: not Path(f"/proc/{rig.pid('slow')}").exists())
    spooled = Execution.objects.get(job__variables__TASKER_TASK="flood")
    kept = Path(spooled.spool, spooled.token, "output")
    until(lambda: kept.exists() and kept.read_bytes().endswith(b"3000000\n"))
    assert kept.stat().st_size < 260_000
    rig.dispatcher()
    until(lambda: outcomes(run, "slow") == ["timeout"])
    assert attempts(run, "slow")[0].duration < 10


def test_a_password_is_masked_before_anything_is_stored(rig):
    (rig.folder / "jobs.py").write_text(
        "import os, psycopg\n"
        "def load(): raise ValueError(psycopg.conninfo.conninfo_to_dict(os.environ['CRM_URL']))"
    )
    rig.shut("halves")
    wait = "while [ -e gate.halves ]; do sleep 0.05; done"
    halves = f'printf "%.25s" "$CRM_URL"; {wait}; echo "$CRM_URL" | cut -c26-'
    run = rig.start(
        step("traced", 'set -x; test "$CRM_URL" = ""', **ONCE),
        step("raises", python="jobs:load", **ONCE),
        step("reports", 'echo "warning $CRM_URL" >"$TASKER_REPORT"'),
        step("halves", halves),
    )
    assert until(lambda: output(run, "halves")) == "postgresql://loader:"
    rig.open("halves")
    rig.ended(run)
    masked = "postgresql://loader:***@crm.invalid/crm"
    assert (output(run, "halves"), attempts(run, "reports")[0].message) == (f"{masked}\n", masked)
    assert masked in attempts(run, "traced")[0].message
    assert "'password': \"***\"" in attempts(run, "raises")[0].message
    stored = [*Output.objects.values(), *rows("SELECT message FROM monitor_attempt"), *of_runs.failures()]
    assert "s3cret" in PASSWORD
    assert "s3cret" not in str(stored)


def test_the_pauses_begin_anew_after_a_retry(rig):
    run = rig.run(step("a", "false", retry_limit=2))
    rig.act(run, "retry", "a")
    *_, third, fourth = attempts(rig.ended(run), "a")
    assert (fourth.started_at - third.finished_at).total_seconds() >= 2
    assert (fourth.number, Run.objects.get().tasks.get().backoff_seconds) == (4, 4)


def test_a_scenario_that_is_being_imported_holds_up_no_other(rig):
    rig.shut("a")
    busy = rig.start(work("a"), scenario="busy", schedule="0 1 1 1 *")
    rig.has_begun("a")
    with psycopg.connect(database_address()) as importing:
        importing.execute("SELECT FROM monitor_scenario WHERE name = 'busy' FOR NO KEY UPDATE")
        AppliedScenario.objects.update(next_tick=timezone.now())
        wake_dispatcher([], settings=True)
        rig.open("a")
        assert rig.ended(busy).state == rig.run(step("b"), scenario="other").state == "finished"
        assert Run.objects.count() == 2
    until(Run.objects.filter(initiator="schedule", state="finished").exists)


def test_a_task_never_waits_for_its_own_run(local):
    scenario = local.apply(step("first"), step("load", after=["first"], multiday="in_order"))
    runs = [started(scenario, day) for day in range(4)]
    local.act(runs[0], "hold", "first")
    local.dispatcher()
    assert local.queue_wait(runs[3], "load").subject == "load of the earlier run 2026-03-14"
    local.act(runs[0], "release", "first")
    waits = [attempts(local.ended(run), "load")[0].waits or [] for run in runs]
    assert [[it["subject"][-2:] for it in its] for its in waits] == [
        [],
        ["14"],
        ["14", "15"],
        ["14", "15", "16"],
    ]


def test_a_dispatcher_of_another_database_in_the_same_home_leaves_our_tasks_alone(local):
    local.dispatcher()
    local.shut("a")
    run = local.start(work("a"))
    local.has_begun("a")
    other = Installation(local.tasker.home)
    assert other.run("apply", local.folder / "nightly.yaml").returncode == 0
    waiting = subprocess.Popen([TASKER, "run", "nightly", "--wait"], env=other.environment)
    until(lambda: len(local.begun) == 2)
    local.open("a")
    assert (waiting.wait(60), local.ended(run).state, outcomes(run, "a")) == (0, "finished", ["finished"])


@contextmanager
def server_without(setting):
    """The tests' own PostgreSQL, behind a relay that misspells the setting."""
    real = f"{connection.settings_dict['HOST']}/.s.PGSQL.{connection.settings_dict['PORT'] or 5432}"

    def relay(origin, target):
        with suppress(OSError):
            while data := origin.recv(65536):
                target.sendall(data.replace(setting, setting[::-1]))

    def accept(listener):
        with listener.accept()[0] as client, socket.socket(socket.AF_UNIX) as server:
            server.connect(real)
            threading.Thread(target=relay, args=[server, client], daemon=True).start()
            relay(client, server)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, args=[listener], daemon=True).start()
        yield make_conninfo(settings.DATABASE_ADDRESS, host="127.0.0.1", port=listener.getsockname()[1])


def test_an_sql_task_runs_on_a_server_that_cannot_check_for_lost_clients(transactional_db, tmp_path):
    with server_without(b"client_connection_check_interval") as address:
        rig = Rig(tmp_path, OLD_URL=address)
        try:
            rig.dispatcher()
            query = step("q", sql="select 1", connection="old", **ONCE)
            run = rig.run(query, connections={"old": {"url_env": "OLD_URL"}})
        finally:
            rig.close()
    assert (run.state, output(run, "q")) == ("finished", "SELECT 1\n")

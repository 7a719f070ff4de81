"""What a task gets, and how it ends. On both executors."""

import psycopg

from monitor.dispatch.actions import cancel_run
from tests.builders import rows
from tests.monitor.dispatch.processes.rig import database_address, work
from tests.processes import until
from tests.scenarios import applied, attempts, outcomes, output, started, states, step, task_of

DWH = {"dwh": {"url_env": "DWH_URL"}}


def test_each_kind_of_task_gets_its_run_as_values_and_none_of_our_settings(rig):
    odd = "it's $(touch faults); --"
    (rig.folder / "jobs.py").write_text("import os\ndef build(): print('built', os.environ['TASKER_DATE'])")
    scenario = rig.apply(
        step(odd, 'echo "$TASKER_TASK|$TASKER_RUN|$TASKER_TRY|$PWD|$DATABASE_URL$TASKER_HOME"'),
        step("python", python="jobs:build"),
        step(
            f"sql {odd}",
            sql=["create table seen as select %(date)s a, %(iteration)s b, %(task)s c, 7 % 4 d"],
            connection="dwh",
        ),
        connections=DWH,
    )
    run = rig.ended(started(scenario, iteration="2"))
    seen = rows("SELECT a::text, b, c, d FROM seen")
    with psycopg.connect(database_address()) as database:
        database.execute("DROP TABLE seen")
    assert seen == [{"a": "2026-03-14", "b": "2", "c": f"sql {odd}", "d": 3}]
    assert output(run, odd) == f"{odd}|2026-03-14.2|1|{rig.folder}|\n"
    assert (run.state, output(run, "python")) == ("finished", "built 2026-03-14\n")


def test_a_plain_command_ends_as_it_does_in_a_shell(rig):
    scripts = {
        "says": '#!/bin/sh\necho "$# $* $PWD $TASKER_TRY"; cat; echo warning few >"$TASKER_REPORT"',
        "fails": "#!/bin/sh\necho disk full >&2; exit 3",
        "killed": "#!/bin/sh\nkill -9 $$",
        "bare": "echo no first line",
    }
    for name, text in scripts.items():
        (rig.folder / name).write_text(text)
        (rig.folder / name).chmod(0o700)
    (rig.folder / "data").touch()
    commands = [
        *(f"./{it} --day=1  a,b" for it in [*scripts, "data", "missing"]),
        "/usr/bin/printenv PWD\n",
        "/bin/echo f* ~+ 'a  b'",
        "A=/b ./says",
        "/bin/echo a\n/bin/false",
    ]
    ways = {"plain": "", "shell": ": ; "}
    run = rig.run(
        *(step(f"{way} {n}", ways[way] + it, retry_limit=1) for n, it in enumerate(commands) for way in ways)
    )
    plain, in_a_shell = (
        [(it.outcome, it.message, output(run, name)) for name in names for it in attempts(run, name)]
        for names in ([f"{way} {n}" for n in range(len(commands))] for way in ways)
    )
    assert plain == in_a_shell
    assert plain[0] == ("warning", "few", f"2 --day=1 a,b {rig.folder} 1\n")


def test_a_task_knows_its_real_folder_however_the_file_was_named(rig):
    real = rig.folder / "releases" / "1"
    real.mkdir(parents=True)
    (link := rig.folder / "current").symlink_to(real)
    tasks = step("shell", 'echo "$PWD"; cd ..; pwd'), step("plain", "/usr/bin/printenv PWD")
    run = rig.ended(started(applied(link, *tasks)))
    assert (output(run, "shell"), output(run, "plain")) == (f"{real}\n{real.parent}\n", f"{real}\n")


def test_the_ways_to_end(rig):
    (rig.folder / "jobs.py").write_text("def rows(): yield 1")
    once, warn = {"retry_limit": 1}, "do $$ begin raise warning 'no rows'; end $$"
    run = rig.run(
        step("fails", "echo disk full >&2; exit 3", retry_limit=2, backoff_seconds=0),
        step("below", after=["fails"]),
        step("flaky", '[ "$TASKER_TRY" = 2 ]', backoff_seconds=1),
        step("asks", '[ "$TASKER_TRY" = 2 ] || ! echo backoff 0 >"$TASKER_REPORT"', backoff_seconds=600),
        step("final", "false", retryable=False),
        step("warns", 'echo warning few rows >"$TASKER_REPORT"'),
        step("slow", "sleep 600", timeout_seconds=1, **once),
        step("sql warns", sql=warn, connection="dwh"),
        step("sql fails", sql="select 1/0", connection="dwh", **once),
        step("stops early", "false\necho loaded", **once),
        step("generator", python="jobs:rows", **once),
        step("garbled", 'echo backoff 10m >"$TASKER_REPORT"'),
        step("no module", python="nowhere:build", **once),
        connections=DWH,
    )
    assert {name: outcomes(run, name) for name in states(run)} == {
        "fails": ["error", "error"],
        "below": [],
        "flaky": ["error", "finished"],
        "asks": ["error", "finished"],
        "final": ["error"],
        "warns": ["warning"],
        "slow": ["timeout"],
        "sql warns": ["warning"],
        "sql fails": ["error"],
        "stops early": ["error"],
        "generator": ["error"],
        "garbled": ["warning"],
        "no module": ["error"],
    }
    said = {name: attempts(run, name)[-1].message for name in states(run) if name != "below"}
    assert (said["fails"], said["warns"]) == ("disk full\n(Exit status 3)", "few rows")
    assert (said["sql warns"], said["sql fails"]) == ("no rows", "division by zero")
    assert said["no module"] == "ModuleNotFoundError: No module named 'nowhere'"
    first, second = attempts(run, "flaky")
    assert (second.started_at - first.finished_at).total_seconds() >= 1
    assert (run.state, task_of(run, "below").blocked) == ("error", True)


def test_output_follows_live_and_a_flood_keeps_its_two_ends(rig):
    rig.shut("a")
    talk = "echo first; while [ -e gate.a ]; do sleep 0.05; done; seq 8000000; printf 'last\\0\\377'"
    run = rig.start(step("a", talk))
    until(lambda: output(run, "a") == "first\n")
    rig.open("a")
    assert rig.ended(run).state == "finished"
    text = output(run, "a")
    assert (text[:6], text[-6:]) == ("first\n", "last␀�")
    assert "bytes left out" in text
    assert len(text) < 260_000


def test_nothing_that_a_task_started_outlives_it(rig):
    run = rig.run(
        step("leaves", "sleep 600 &"),
        step("escapes", "setsid sleep 600 & sleep 0.2; false", retry_limit=1),
        step("after", after=["leaves"]),
    )
    assert states(run) == {"leaves": "finished", "escapes": "error", "after": "finished"}
    until(lambda: not rig.task_processes(), 10)


def test_cancelling_a_run_stops_its_process_and_its_query(rig):
    rig.shut("a")
    sleeping = "SELECT 1 FROM pg_stat_activity WHERE query = 'select pg_sleep(600)'"
    query = step("query", sql="select pg_sleep(600)", connection="dwh")
    run = rig.start(work("a"), work("b", ["a"]), query, connections=DWH)
    until(lambda: rig.begun and rows(sleeping))
    cancel_run(run, "tester")
    assert rig.ended(run).state == "cancelled"
    assert set(states(run).values()) == {"cancelled"}
    until(lambda: not rig.task_processes() and not rows(sleeping), 10)


def test_a_retry_reopens_a_run_and_a_rerun_takes_all_downstream(rig):
    (failing := rig.folder / "fail.2026-03-14.b").touch()
    run = rig.run(work("a"), work("b", ["a"], retry_limit=1), work("c", ["b"]), work("apart", ["a"]))
    assert run.state == "error"
    failing.unlink()
    rig.act(run, "retry", "b")
    assert rig.ended(run).state == "finished"
    rig.act(run, "rerun", "b")
    assert rig.ended(run).state == "finished"
    assert sorted(rig.begun) == ["a", "apart", "b", "b", "b", "c", "c"]


def test_a_task_that_was_held_while_it_backed_off_can_still_be_retried_at_once(local):
    local.dispatcher()
    run = local.start(step("a", '[ "$TASKER_TRY" = 2 ]', backoff_seconds=600))
    until(lambda: states(run)["a"] == "error")
    for action in "hold", "release", "retry":
        local.act(run, action, "a")
    assert local.ended(run).state == "finished"


def test_a_hold_keeps_a_failed_run_open_and_a_resolution_lets_it_go_on(rig):
    rig.shut("a")
    run = rig.start(
        work("a"), work("held", ["a"]), step("bad", "false", retry_limit=1), step("c", after="bad")
    )
    rig.act(run, "hold", "held")
    rig.open("a")
    until(lambda: states(run) == {"a": "finished", "held": "held", "bad": "error", "c": "waiting"})
    rig.act(run, "resolve", "bad")
    until(lambda: states(run)["c"] == "finished")
    run.refresh_from_db()
    assert (run.state, rig.begun) == ("running", ["a"])
    rig.act(run, "release", "held")
    assert rig.ended(run).state == "finished"

"""The wrapper as a real process, alone and with nothing but the standard library."""

import ast
import gzip
import json
import os
import pty
import signal
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import psutil
import pytest

from monitor.lib import tasker_exec
from tests.processes import TASKER, until

pytestmark = pytest.mark.slow
WRAPPER = [sys.executable, "-I", "-S", tasker_exec.__file__]
COUNTS_SIGNALS = """
import os, signal, sys
got = []
signal.signal(signal.SIGTERM, lambda *_: got.append(1) or os.write(1, b"%d\\n" % len(got)))
print("ready", flush=True)
sys.stdin.readline()
print("in all", len(got))
"""


class Console(ThreadingHTTPServer):
    def __init__(self):
        self.reports, self.status, self.answering = [], 202, threading.Event()
        self.asked, self.refused = 0, None
        self.answering.set()
        console = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                console.asked += 1
                console.answering.wait(60)
                status = (
                    413 if console.refused and console.refused in gzip.decompress(body) else console.status
                )
                console.reports += [json.loads(gzip.decompress(body))] if body and status == 202 else []
                self.send_response(status)
                self.end_headers()

            do_GET = do_POST

            def log_message(self, *arguments):
                pass

        super().__init__(("127.0.0.1", 0), Handler)

    def end(self, task=None):
        return until(
            lambda: [it for it in self.reports if "finished_at" in it and task in (None, it.get("task"))]
        )[-1]


@pytest.fixture
def console(tmp_path):
    with Console() as console:
        threading.Thread(target=console.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{console.server_port}"
        console.environment = {"PATH": os.defpath, "TASKER_HOME": str(tmp_path / "home"), "TASKER_URL": url}
        console.environment["TASKER_TOKEN"] = "tasker_s3cret"
        yield console
        console.status = 202
        console.answering.set()
        for waiting in tmp_path.glob("home/*/*.json"):  # so that no reporter lingers
            waiting.unlink(missing_ok=True)
        console.shutdown()


def start(console, *command, options=("--scenario", "s"), environment=(), **more):
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | more
    return subprocess.Popen(
        [*WRAPPER, *options, "--", *command], env=console.environment | dict(environment), **streams
    )


def run(console, *command, given=b"", **more):
    with start(console, *command, **more) as process:
        return *process.communicate(given, timeout=60), process.returncode


def test_input_output_and_the_exit_status_pass_through_unchanged(console):
    data = os.urandom(3_000_000)
    assert run(console, "sh", "-c", "cat; echo oops >&2; exit 7", given=data) == (data, b"oops\n", 7)
    end = console.end()
    assert (end["task"], end["exit_status"], "bytes left out" in end["output"][:40]) == ("sh", 7, True)


def test_two_streams_to_one_place_keep_their_order(console):
    script = "for n in $(seq 200); do echo $n; echo $n >&2; done"
    output, _, _ = run(console, "sh", "-c", script, stderr=subprocess.STDOUT)
    assert output.split() == [b"%d" % (it // 2) for it in range(2, 402)]


def test_the_environment_gains_only_the_jobs_id(console):
    names = {line.partition("=")[0] for line in run(console, "env")[0].decode().splitlines()}
    assert names == {*console.environment, "TASKER_JOB"}


def test_a_terminal_stays_a_terminal(console):
    ours, theirs = pty.openpty()
    assert (
        run(console, "sh", "-c", "test -t 1 && test -t 2 && echo yes", stdout=theirs, stderr=theirs)[2] == 0
    )
    assert os.read(ours, 100) == b"yes\r\n"


def test_a_reader_that_goes_away_ends_the_command_as_it_would(console):
    with start(console, "yes") as process:
        process.stdout.read(10)
        process.stdout.close()
    assert process.returncode == -signal.SIGPIPE


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1])
def test_a_signal_reaches_the_command_and_its_death_is_ours(console, number):
    with start(console, "sh", "-c", "echo; exec sleep 60") as process:
        process.stdout.readline()
        process.send_signal(number)
    assert process.returncode == console.end()["exit_status"] == -number


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_a_signal_arrives_once_whether_it_was_for_us_or_for_the_group(console, send):
    with start(console, sys.executable, "-c", COUNTS_SIGNALS, start_new_session=True) as process:
        process.stdout.readline()
        until(lambda: console.reports)
        for count in 1, 2:
            send(process.pid, signal.SIGTERM)
            assert process.stdout.readline() == b"%d\n" % count
        assert process.communicate(b"\n")[0] == b"in all 2\n"


def test_a_wrapper_that_is_killed_is_lost_at_once_and_takes_the_command_along(console):
    with start(console, "sh", "-c", "echo $$; exec sleep 60") as process:
        command = psutil.Process(int(process.stdout.readline()))
        until(lambda: console.reports)
        process.kill()
    assert console.end()["lost"]
    until(lambda: not command.is_running() or command.status() == psutil.STATUS_ZOMBIE)


def test_what_the_command_leaves_running_is_not_waited_for_and_keeps_its_output(console):
    with start(console, "sh", "-c", "exec 3<&0; (read line <&3; echo $line) &") as process:
        assert process.wait(60) == 0
        assert process.communicate(b"later\n")[0] == b"later\n"


@pytest.mark.parametrize(("command", "status"), [("/no/such", 127), ("/etc/passwd", 126)])
def test_a_command_that_cannot_start_ends_as_in_a_shell(console, command, status):
    assert run(console, command)[2] == console.end()["exit_status"] == status


def test_secrets_are_masked_in_the_report_and_not_in_the_output(console):
    environment = {"DB": "postgresql://app:hunter-22@db/x"}
    assert b"hunter-22" in run(console, "sh", "-c", "echo $DB $TASKER_TOKEN", environment=environment)[0]
    assert console.end()["output"] == "postgresql://app:***@db/x ***\n"


def test_a_console_that_hangs_holds_up_nothing_and_gets_the_report_later(console):
    console.answering.clear()
    with start(console, "sh", "-c", "read line; echo done") as process:
        until(lambda: console.asked)
        assert process.communicate(b"\n", timeout=15) == (b"done\n", b"")
    console.answering.set()
    assert console.end()["exit_status"] == 0


@pytest.mark.parametrize("status", [503, 404, 200], ids=["down", "a wrong path", "another server"])
def test_reports_are_kept_and_sent_by_themselves_in_order(console, status):
    console.status = status
    for task in "abc":
        assert run(console, "true", options=("--scenario", "s", "--task", task)) == (b"", b"", 0)
    until(lambda: console.asked)
    console.status = 202
    console.end("c")
    assert [it["task"] for it in console.reports] == ["a", "b", "c"]


def test_reports_outlast_a_wrong_token_and_send_says_what_is_wrong(console):
    console.status = 401
    run(console, "true")
    _, said, status = run(console, options=["--send"])
    assert (status, b"answers 401" in said, b"s3cret" in said) == (1, True, False)
    console.status = 202
    assert (run(console, options=["--send"])[2], console.end()["exit_status"]) == (0, 0)


def test_it_names_the_airflow_task_that_runs_it(console):
    names = {"DAG_ID": "etl", "DAG_RUN_ID": "manual__1", "TASK_ID": "load", "TRY_NUMBER": "2"}
    run(console, "true", environment={f"AIRFLOW_CTX_{name}": it for name, it in names.items()})
    assert console.end()["inside"] == {"scenario": "etl", "key": "manual__1", "task": "load", "attempt": "2"}


@pytest.mark.parametrize("options", [[], ["--scenario"], ["--senario", "s"], ["--scenario", "x" * 251]])
def test_wrong_options_run_nothing(console, options):
    output, said, status = run(console, "echo", "ran", options=options)
    assert (output, said.endswith(b"See --help.\n"), status) == (b"", True, 2)


def test_dbts_log_is_followed_through_a_rotation_and_past_another_invocation(tmp_path):
    def line(mark, node):
        info = {
            "name": "NodeStart",
            "invocation_id": mark,
            "ts": "2026-03-14T01:00:00Z",
            "extra": {"job": mark},
        }
        return json.dumps({"data": {"node_info": {"unique_id": node}}, "info": info}) + "\n"

    log = tmp_path / "dbt.log"
    log.write_text(line("ours", "from before"))
    dbt = tasker_exec.Dbt(["run", f"--log-path={tmp_path}"], "ours")
    with log.open("a", buffering=1) as file:
        file.write(line("theirs", "x") + "plain text\n" + line("ours", "a")[:30])
        file.flush()
        dbt.follow()
        file.write(line("ours", "a")[30:])
    log.rename(tmp_path / "dbt.log.1")
    log.write_text(line("ours", "b"))
    dbt.follow()
    assert [it["unique_id"] for it in dbt.account()["results"]] == ["a", "b"]


def test_the_console_serves_it_and_it_is_written_for_python_3_9(client, db):
    source = client.get("/tasker_exec.py").content
    assert source == Path(tasker_exec.__file__).read_bytes()
    assert ast.parse(source, feature_version=(3, 9))


def test_through_the_tasker_command_it_loads_no_django(console):
    environment = console.environment | {"PYTHONPROFILEIMPORTTIME": "1"}
    done = subprocess.run(
        [TASKER, "exec", "--scenario", "s", "true"], env=environment, capture_output=True, check=True
    )
    assert (b"tasker_exec" in done.stderr, b"django" in done.stderr) == (True, False)


def test_output_that_cannot_be_written_is_a_failure_but_stops_no_work(console, tmp_path):
    with Path("/dev/full").open("w") as full:
        _, said, status = run(console, "sh", "-c", f"seq 100000; touch {tmp_path}/done", stdout=full)
    assert (status, b"No space left" in said, (tmp_path / "done").exists()) == (1, True, True)
    assert console.end()["output"].endswith("No space left on device\n")


def test_a_report_that_is_refused_holds_up_no_later_one(console):
    console.status = 413
    run(console, "true", options=("--scenario", "s", "--task", "first"))
    until(lambda: console.asked)
    console.status, console.refused = 202, b"first"
    run(console, "true", options=("--scenario", "s", "--task", "second"))
    assert console.end()["task"] == "second"


@pytest.mark.parametrize(
    ("words", "command"),
    [
        ("deps --target test", "deps"),
        ("--target test --quiet run", "run"),
        ("ls -s build", "ls"),
        ("-q test", "test"),
    ],
)
def test_dbts_command_is_told_from_an_options_value(words, command):
    assert tasker_exec.command_of_dbt(words.split()) == command


def test_secrets_are_masked_in_dbts_messages(tmp_path):
    results = {"metadata": {"env": {"key": "hunter-22"}}, "results": [{"message": "login hunter-22 failed"}]}
    (tmp_path / "run_results.json").write_text(json.dumps(results))
    dbt = tasker_exec.Dbt(["retry", "--target-path", str(tmp_path)], "ours")
    dbt.masker = tasker_exec.Masker({"PGPASSWORD": "hunter-22"})
    dbt.follow()
    assert ("login *** failed" in str(dbt.account()), "hunter" in str(dbt.account())) == (True, False)


def test_output_that_goes_to_a_file_of_its_own_is_not_reported(console, tmp_path):
    with (tmp_path / "dump").open("w") as dump:
        run(console, "sh", "-c", "echo private; echo https://ann:pw@host/a >&2", stdout=dump)
    assert ((tmp_path / "dump").read_text(), console.end()["output"]) == (
        "private\n",
        "https://ann:***@host/a\n",
    )


def test_an_empty_key_stops_no_job(console):
    assert run(console, "echo", "ran", options=["--scenario", "s", "--key", ""])[0] == b"ran\n"
    assert "key" not in console.end()


def test_a_file_of_its_own_is_not_reported_when_standard_error_is_closed(console, tmp_path):
    closing = ["sh", "-c", f'exec "$@" >{tmp_path}/dump 2>&-', "sh", *WRAPPER, "--scenario", "s", "--"]
    subprocess.run([*closing, "echo", "private"], env=console.environment, check=True)
    assert ((tmp_path / "dump").read_text(), console.end().get("output", "")) == ("private\n", "")


@pytest.mark.parametrize(("seconds", "is_interrupted"), [(60, True), (0, False)])
def test_a_failure_long_after_a_ctrl_c_is_not_put_down_to_it(console, seconds, is_interrupted):
    wrapper = f"import runpy, sys; it = runpy.run_path({WRAPPER[-1]!r})['main']"
    wrapper += f"; it.__globals__['WINDING_UP_SECONDS'] = {seconds}; it(sys.argv[1:])"
    script = "trap 'exit 3' INT; echo; while :; do sleep 0.01; done"
    command = [sys.executable, "-c", wrapper, "--scenario", "s", "--", "sh", "-c", script]
    with subprocess.Popen(command, env=console.environment, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
    assert (console.end()["exit_status"], console.end()["interrupted"]) == (3, is_interrupted)

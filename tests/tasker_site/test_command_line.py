"""Real processes, real clusters."""

import json
import os
import pwd
import signal
import socket
import stat
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import quote, urlsplit

import httpx
import psycopg
import pytest

from monitor.lib.refusals import MAX_REQUEST_BYTES
from tasker_site.cluster import Cluster
from tests.builders import ROOT, document, task
from tests.processes import Installation

EXAMPLE = ROOT / "examples/nightly.json"


@pytest.fixture
def fresh(tmp_path):
    return Installation(tmp_path / "home")


@pytest.fixture(scope="module")
def tasker(tmp_path_factory):
    installation = Installation(tmp_path_factory.mktemp("shared") / "home")
    with Cluster(installation.home).in_use():
        installation.json("import", EXAMPLE)
        yield installation


def test_help_writes_nothing(tmp_path):
    for asked in ["--help"], ["import", "--help"], ["help", "serve"]:
        assert Installation(tmp_path / "home").run(*asked).stdout
    assert not (tmp_path / "home").exists()


def test_help_lists_our_commands_first_and_needs_no_database(fresh):
    assert fresh.run().stdout.splitlines()[2].split()[0] == "demo"
    assert "--day-first" in fresh.run("import", "--help").stdout
    assert not (fresh.home / "postgres").exists()


def test_import_prints_the_diagnosis_and_how_to_open_it(tasker):
    done = tasker.run("import", ROOT / "examples/nightly.csv", "--scenario", "from csv")
    assert "from csv/2026-03-14. Finished in 1 h 30 min: load_orders lost 25 min 45 s" in done.stdout
    assert "http://127.0.0.1:8000/runs/" in done.stdout
    assert "columns: task=task, started_at=started_at" in done.stderr


def test_explain_for_people_and_for_programs(tasker):
    assert (
        "load_orders waited 18 min for the limit of 1 on connection dwh, filled by reindex"
        in tasker.run("explain", "nightly").stdout
    )
    path = tasker.json("explain", "finance:nightly/2026-03-14", "--task", "load_orders")["critical_path"]
    assert [it["name"] for it in path["tasks"]] == ["extract_orders", "load_orders"]


def test_an_export_piped_into_import_is_the_same_run_and_can_be_removed(tasker):
    exported = tasker.run("export", "nightly").stdout
    (copy,) = tasker.json("import", "-", "--scenario", "copy", input=exported)["runs"]
    assert tasker.json("export", copy["id"]) == json.loads(exported) | {"scenario": "copy"}
    assert "is a scenario" in tasker.run("remove", "copy").stderr
    assert tasker.run("remove", copy["id"]).returncode == 0
    assert "copy" not in [run["scenario"] for run in tasker.json("runs")["runs"]]


def test_names_cannot_steer_the_terminal(tasker):
    hostile = json.dumps(document(task("[red]\x1b[2J", (0, 1)), scenario="[/b]\x1b]0;x"))
    (run,) = tasker.json("import", "-", input=hostile)["runs"]
    for output in tasker.run("explain", run["id"]).stdout, tasker.run("runs").stdout:
        assert "[/b]" in output
        assert "\x1b" not in output


@pytest.mark.parametrize(
    "arguments",
    [("import", "missing.csv"), ("explain", "ghost"), ("explain", "nightly", "--at", "x"), ("token", "a b")],
)
def test_a_refusal_is_one_message_on_standard_error(tasker, arguments):
    done = tasker.run(*arguments)
    assert (done.returncode, done.stdout, done.stderr[:8], "Traceback" in done.stderr) == (
        1,
        "",
        "tasker: ",
        False,
    )


def test_first_commands_at_once_share_one_private_cluster_and_the_last_stops_it(fresh):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda key: fresh.json("import", EXAMPLE, "--key", key), range(4)))
    assert len(fresh.json("runs")["runs"]) == 4
    assert not fresh.cluster_is_running
    for path, mode in (fresh.home / "postgres", 0o700), (fresh.home / "secret_key", 0o600):
        assert stat.S_IMODE(path.stat().st_mode) == mode


def test_a_home_too_long_for_a_socket_with_spaces_in_it(tmp_path):
    assert Installation(tmp_path / ("long, it's " * 12)).json("runs") == {"runs": []}
    Cluster(tmp_path / ("long, it's " * 12)).socket_folder.rmdir()


def test_the_cluster_runs_for_an_ordinary_user_with_no_network_port():
    with tempfile.TemporaryDirectory() as home:
        nobody = pwd.getpwnam("nobody") if os.geteuid() == 0 else None
        if nobody:
            os.chown(home, nobody.pw_uid, nobody.pw_gid)
        # A fork rather than a new process, as that user may not be able to read root's Python.
        if (child := os.fork()) == 0:
            status = 1
            try:
                if nobody:
                    os.setgid(nobody.pw_gid)
                    os.setuid(nobody.pw_uid)
                cluster = Cluster(Path(home))
                with (
                    cluster.in_use(),
                    psycopg.connect(host=cluster.socket_folder, user="tasker", dbname="postgres") as db,
                ):
                    status = db.execute(
                        "SELECT current_setting('listen_addresses'), 'É' ILIKE 'é'"
                    ).fetchone() != ("", True)
            finally:
                os._exit(status)
        assert os.waitpid(child, 0)[1] == 0


def test_an_outside_database_is_migrated_and_no_cluster_is_made(tasker, tmp_path):
    folder = str(Cluster(tasker.home).socket_folder)
    with psycopg.connect(host=folder, user="tasker", dbname="postgres", autocommit=True) as db:
        db.execute("CREATE DATABASE outside")
    outside = Installation(tmp_path, DATABASE_URL=f"postgresql://tasker@{quote(folder, safe='')}/outside")
    with ThreadPoolExecutor(2) as pool:
        assert {
            it["runs"][0]["id"] for it in pool.map(lambda _: outside.json("import", EXAMPLE), range(2))
        } == {1}
    assert not (tmp_path / "postgres").exists()
    missing = Installation(tmp_path, DATABASE_URL=f"postgresql://tasker@/missing?host={folder}").run("runs")
    assert (
        missing.returncode,
        'database "missing" does not exist' in missing.stderr,
        "Traceback" in missing.stderr,
    ) == (1, True, False)


def test_serve_prints_the_password_once_keeps_its_key_and_outlives_other_commands(fresh):
    with (
        fresh.serving() as server,
        httpx.Client(base_url=server.address, trust_env=False, timeout=60) as browser,
    ):
        browser.get("/accounts/login/")
        form = {
            "username": "admin",
            "password": server.password,
            "csrfmiddlewaretoken": browser.cookies["csrftoken"],
        }
        assert browser.post("/accounts/login/", data=form).status_code == 302
        assert f"{server.address}/runs/1/" in fresh.run("import", EXAMPLE).stdout
        assert browser.get("/runs/1/").status_code == 200
        assert "URLconf" not in browser.get("/nowhere/").text
        assert "choose another --port" in fresh.run("serve", "--port", urlsplit(server.address).port).stderr
        server.process.send_signal(signal.SIGINT)
        server.process.wait(30)
    assert not fresh.cluster_is_running

    with fresh.serving("serve", "--port", "0", "--workers", "2") as again:
        assert again.password is None
        assert (
            httpx.get(
                f"{again.address}/runs/1/", cookies=browser.cookies, trust_env=False, timeout=60
            ).status_code
            == 200
        )
    assert not fresh.cluster_is_running


def test_the_next_command_takes_over_the_cluster_of_one_that_was_killed(fresh):
    with fresh.serving() as server:
        server.process.kill()
    assert fresh.cluster_is_running
    assert "Start `tasker serve`" in fresh.run("import", EXAMPLE).stdout
    assert not fresh.cluster_is_running


def test_a_request_past_the_limit_is_refused_before_its_body_is_sent(tasker):
    with (
        tasker.serving("runserver", "0") as server,
        socket.create_connection(("127.0.0.1", urlsplit(server.address).port), 60) as client,
    ):
        client.sendall(
            "POST /api/v1/runs/ HTTP/1.1\r\nHost: localhost\r\n"
            f"Content-Length: {MAX_REQUEST_BYTES + 1}\r\n\r\n".encode()
        )
        reply = client.makefile().read()
    assert reply.startswith("HTTP/1.1 413")
    assert "at most 200 MB" in reply

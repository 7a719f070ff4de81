"""Real web processes: who may do what, a flood, alerts through a crash, and what the schema allows."""

import json
import os
import subprocess
import sys
from itertools import count, islice
from pathlib import Path

import httpx
import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from tasker_site.cluster import Cluster
from tests.builders import ROOT, at, every_address, since_start, task
from tests.metrics import scrape
from tests.processes import TASKER, Installation, until
from tests.receivers import webhook

ROLES = "nobody", "viewer", "operator", "admin"
PUBLIC = "/accounts/login/", "/accounts/logout/", "/admin/login/", "/admin/logout/", "/health/"
# The pool's processes name their connections, so no list of processes, with its zombies, is needed.
FROM_THE_POOL = "SELECT 1 FROM pg_stat_activity WHERE application_name = 'tasker pool'"
USERS = """
from django.test import Client
from monitor.accounts.roles import set_role
for role in "viewer", "operator", "admin":
    set_role(user := User.objects.create_user(f"the {role}"), role)
    (client := Client()).force_login(user)
    print(client.cookies["tasker_session"].value)
"""

FUZZING = """
[parameters]
"path.id" = 1

# They refuse to answer while deadlines are still being recorded.
[[operations]]
include-path = ["/api/v1/sla/", "/api/v1/deliveries/"]
checks.not_a_server_error.expected-statuses = ["2xx", "4xx", "503"]
"""


@pytest.fixture(scope="module")
def tasker(tmp_path_factory):
    return Installation(tmp_path_factory.mktemp("served") / "home")


@pytest.fixture(scope="module")
def server(tasker):
    with tasker.serving("serve", "--port", "0", "--workers", "2", "--no-dispatcher") as server:
        tasker.json("import", ROOT / "examples/dbt/target")
        yield server


FOR_ADMINS = ("PATCH", "/api/v1/limits/1/"), ("POST", "/api/v1/resume/"), ("PATCH", "/api/v1/deadlines/")
FOR_ADMINS += (("PATCH", "/api/v1/scenarios/1/"),)
FOR_TOKENS_ONLY = "/api/v1/ping/", "/api/v1/reports/"


def least_role(method, address):
    if address.startswith(PUBLIC) or address == "/tasker_exec.py":  # workers download it without a token
        return "nobody"
    if address.startswith(("/admin/", "/sla/deadline/")) or (method, address) in FOR_ADMINS:
        return "admin"
    if address.startswith("/api/v1/links/") and method != "GET":
        return "admin"
    writes = method != "GET" and address.startswith(("/api/", "/metrics"))
    reads_a_log = method == "GET" and address.endswith("/log/")
    return "operator" if writes or address == "/import/" or reads_a_log else "viewer"


def test_every_address_and_the_socket_as_nobody_viewer_operator_and_admin(tasker, server):
    sessions = ["none", *tasker.run("shell", "-c", USERS).stdout.split()[-3:]]
    every = sorted(it for it in every_address() if not it.endswith("/logout/"))
    assert {"/monitor/", "/metrics", "/api/v1/runs/1/explain/", "/admin/auth/user/1/change/"} <= set(every)
    for rank, session in enumerate(sessions):
        csrf = "c" * 32
        headers = {"Cookie": f"tasker_session={session}; csrftoken={csrf}", "X-CSRFToken": csrf}
        with httpx.Client(base_url=server.address, headers=headers, trust_env=False, timeout=60) as client:
            for address in every:
                for method in ("GET", "POST", "PATCH", "DELETE")[: 4 if "/api/" in address else 2]:
                    reply = client.request(method, address)
                    refused = reply.status_code in (401, 403) or "/login/" in reply.headers.get(
                        "Location", ""
                    )
                    allowed = rank >= ROLES.index(least_role(method, address))
                    allowed &= not address.startswith(FOR_TOKENS_ONLY)
                    # The admin itself refuses some changes to everyone.
                    read_only = allowed and address.startswith("/admin/") and reply.status_code == 403
                    assert reply.status_code < 500, (ROLES[rank], method, address)
                    assert refused != allowed or read_only, (ROLES[rank], method, address)
                    assert "default-src 'self'" in reply.headers["Content-Security-Policy"]
        for path in "/live/", "/other/":
            address = server.address.replace("http", "ws") + path
            try:
                with connect(
                    address, origin=server.address, additional_headers=headers, proxy=None
                ) as socket:
                    spoke = "changed" in json.loads(socket.recv(10))
            except InvalidStatus:
                spoke = False
            assert spoke == (rank > 0 and path == "/live/")


def test_a_flood_of_events_moves_to_the_pool_and_is_stored_whole(tasker, server):
    headers = {"Authorization": f"Bearer {tasker.run('token', 'flood', '--role', 'operator').stdout.strip()}"}
    sent = count()

    def pooled():
        events = [
            {
                "eventType": "START",
                "eventTime": at(0),
                "run": {"runId": f"r{n}"},
                "job": {"namespace": "flood", "name": f"j{n % 40}"},
            }
            for n in islice(sent, 40)
        ]
        httpx.post(
            f"{server.address}/api/v1/lineage", json=events, headers=headers, trust_env=False
        ).raise_for_status()
        return tasker.sql(FROM_THE_POOL)

    until(pooled)
    stored = "SELECT count(*) FROM monitor_run WHERE source_system = 'openlineage'"
    total = next(sent)
    until(lambda: tasker.sql(stored) == [(total,)])


def test_an_alert_goes_out_once_from_two_processes_and_after_a_crash(tmp_path):
    tasker = Installation(tmp_path / "home", TASKER_ALERT_HEALTH="0")
    serve = "serve", "--port", "0", "--no-dispatcher"
    with webhook() as hook, tasker.serving(*serve) as first, tasker.serving(*serve) as second:
        hook.up = False
        tasker.run("shell", "-c", f"Receiver.objects.create(name='team', url='{hook.url}')")
        tasker.store(task("load", (since_start(seconds=9), since_start(seconds=5), "error"), retry_limit=1))
        until(lambda: tasker.sql("SELECT 1 FROM analytics_receiver WHERE failures > 0"))
        for server in first, second:
            server.process.kill()
        hook.up = True
        with tasker.serving(*serve):
            until(lambda: tasker.sql("SELECT 1 FROM analytics_notification WHERE sent_at IS NOT NULL"))
            assert tasker.sql("SELECT count(*) FROM analytics_alert") == [(1,)]
        assert [it["title"] for it in hook.taken] == ["nightly/1 is blocked"]


def test_background_does_the_work_of_web_processes_that_leave_it_and_its_end_is_an_alert(tmp_path):
    tasker = Installation(tmp_path / "home", TASKER_ALERT_SERVICE_MINUTES="0.05")
    serve = "serve", "--port", "0", "--no-dispatcher", "--no-background", "--workers", "2"
    with webhook() as hook, tasker.serving(*serve) as server:
        client = server.signed_in()
        run = tasker.store(task("a", (0, 10)), task("b", (10, 20)), limit=1, dependencies_known=True)
        until(lambda: scrape(client).get(("service_up", "forecaster")) == 0)
        assert "Trying changes" in client.get(f"/runs/{run}/whatif/").text
        assert tasker.sql("SELECT 1 FROM analytics_storedoutlook") == []
        with subprocess.Popen([TASKER, "background"], env=tasker.environment) as background:
            try:
                until(lambda: "Raise the limit" in client.get(f"/runs/{run}/whatif/").text)
                until(lambda: tasker.sql("SELECT 1 FROM analytics_storedoutlook"))
                until(lambda: all(it for key, it in scrape(client).items() if key[0] == "service_up"))
                until(lambda: not tasker.sql("SELECT 1 FROM analytics_alert WHERE ended_at IS NULL"))
                tasker.sql("DELETE FROM analytics_alert")
                tasker.run("shell", "-c", f"Receiver.objects.create(name='team', url='{hook.url}')")
            finally:
                background.terminate()
        assert background.returncode == 143
        until(lambda: "The forecaster is not running" in str(hook.taken))


def test_schemathesis_finds_no_server_error(tasker, server, tmp_path):
    token = tasker.run("token", "fuzz", "--role", "admin").stdout.strip()
    (tmp_path / "schemathesis.toml").write_text(FUZZING)
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{server.address}/api/schema/"]
    command += ["--header", f"Authorization: Bearer {token}", "--checks", "not_a_server_error"]
    command += ["--phases", "coverage,fuzzing", "--seed", "1", "--suppress-health-check", "all"]
    command += ["--max-examples", os.environ.get("FUZZ_EXAMPLES", "5")]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout[-12000:]


def test_the_private_database_is_started_again_if_it_stops(tasker, server):
    Cluster(tasker.home).stop()
    until(lambda: httpx.get(f"{server.address}/health/ready", trust_env=False, timeout=60).is_success)

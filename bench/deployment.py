"""Tries the examples as a team would run them: nginx with TLS, three web processes, and PgBouncer.

It needs nginx, pgbouncer, openssl and systemd-analyze, and everything listens on loopback.
"""

import json
import os
import re
import socket
import ssl
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx
from django.conf import settings
from websockets.sync.client import connect

from bench.harness import sql
from tasker_site.cluster import PORT, ROLE, Cluster
from tasker_site.database import database
from tests.builders import ROOT, document, task
from tests.processes import TASKER, Installation, until

EXAMPLES = ROOT / "examples/deployment"
PASSWORD = "for this trial"
POOLER = """
[databases]
team = host={sockets} port={port} user={role}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {listen}
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 4
"""


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def answers(port: int) -> bool:
    with socket.socket() as probe:
        return not probe.connect_ex(("127.0.0.1", port))


@contextmanager
def started(port: int, *command: object) -> Iterator[None]:
    with subprocess.Popen(list(map(str, command)), stderr=subprocess.DEVNULL) as process:
        try:
            until(lambda: answers(port))
            yield
        finally:
            process.terminate()


def pooler(folder: Path, port: int) -> object:
    sockets = Cluster(settings.TASKER_HOME).socket_folder
    settings.TASKER_HOME.chmod(0o711)
    (folder / "pooler.ini").write_text(POOLER.format(sockets=sockets, port=PORT, role=ROLE, listen=port))
    return started(port, "pgbouncer", *["-u", "postgres"] * (os.geteuid() == 0), folder / "pooler.ini")


def proxy(folder: Path, port: int, console: int) -> object:
    key = ["-newkey", "rsa:2048", "-nodes", "-keyout", folder / "key.pem", "-out", folder / "cert.pem"]
    names = ["-subj", "/CN=localhost", "-addext", "subjectAltName=DNS:localhost"]
    subprocess.run(["openssl", "req", "-x509", *key, *names], check=True, capture_output=True)
    site = (EXAMPLES / "nginx.conf").read_text().replace("/etc/ssl/tasker", str(folder))
    site = site.replace(":8000", f":{console}").replace("listen 443", f"listen 127.0.0.1:{port}")
    site = site.replace("listen 80", f"listen 127.0.0.1:{free_port()}")
    (folder / "nginx.conf").write_text(
        f"daemon off; pid {folder}/pid; events {{}} http {{ access_log off;\n{site}}}"
    )
    return started(port, "nginx", "-e", "stderr", "-c", folder / "nginx.conf")


def use(tasker: Installation, address: str, trust: ssl.SSLContext) -> Iterator[tuple[str, object]]:
    client = httpx.Client(base_url=address, verify=trust, trust_env=False, headers={"Origin": address})
    client.get("/accounts/login/")
    form = {"username": "ops", "password": PASSWORD, "csrfmiddlewaretoken": client.cookies["csrftoken"]}
    reply = client.post("/accounts/login/", data=form)
    yield "a sign-in gets a secure cookie", re.search("tasker_session=.*Secure", reply.headers["Set-Cookie"])
    yield "browsers are told to keep to TLS", "max-age" in reply.headers["Strict-Transport-Security"]
    client.headers["X-CSRFToken"] = client.cookies["csrftoken"]
    cookie = {"Cookie": f"tasker_session={client.cookies['tasker_session']}"}
    with ExitStack() as stack:
        live = f"{address.replace('http', 'ws')}/live/"
        sockets = [
            stack.enter_context(
                connect(live, ssl=trust, origin=address, additional_headers=cookie, proxy=None)
            )
            for _ in range(12)
        ]
        run = client.post("/api/v1/runs/", json=document(task("a", (0, 9)))).json()["id"]
        told = [
            until(lambda it=it: {str(run), "*"} & set(json.loads(it.recv(10))["changed"])) for it in sockets
        ]
        yield "a change reaches twelve sockets", all(told)
    pages = "/", "/monitor/", f"/runs/{run}/", "/stats/", "/alerts/", "/metrics", "/api/v1/contexts/"
    yield "210 pages through the pooler", all(client.get(it).status_code == 200 for it in pages * 30)
    tasker.run("apply", ROOT / "examples/scenarios/priority.yaml")
    yield "a scenario runs", tasker.run("run", "priority", "--wait").returncode == 0
    leaders = sql(
        "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND mode = 'ExclusiveLock' AND granted"
    )
    yield "one dispatcher, forecaster, follower, event folder and watcher lead", leaders == [(5,)]
    dump = tasker.home / "team.dump"
    yield "a backup goes round the pooler", tasker.run("backup", dump).returncode == 0


def main(folder: Path) -> Iterator[tuple[str, object]]:
    folder.chmod(0o755)
    unit = (EXAMPLES / "tasker.service").read_text().replace("/opt/tasker/bin/tasker", TASKER)
    (folder / "tasker.service").write_text(unit)
    verified = subprocess.run(
        ["systemd-analyze", "verify", folder / "tasker.service"], capture_output=True, check=False
    )
    yield "systemd accepts the unit", not (verified.returncode or verified.stderr)
    sql("CREATE DATABASE team")
    pool, console, tls = free_port(), free_port(), free_port()
    tasker = Installation(
        folder / "home",
        DATABASE_URL=f"postgresql://{ROLE}@127.0.0.1:{pool}/team",
        TASKER_DIRECT_DATABASE_URL=f"{Cluster(settings.TASKER_HOME).conninfo} dbname=team",
        TASKER_URL=(address := f"https://localhost:{tls}"),
    )
    with pooler(folder, pool), proxy(folder, tls, console):
        tasker.run("shell", "-c", f"User.objects.create_superuser('ops', password={PASSWORD!r})")
        with tasker.serving("serve", "--port", str(console), "--workers", "3"):
            until(
                lambda: (
                    httpx.get(
                        f"http://127.0.0.1:{console}/health/ready", trust_env=False, timeout=60
                    ).is_success
                )
            )
            yield from use(tasker, address, ssl.create_default_context(cafile=folder / "cert.pem"))


if __name__ == "__main__":
    with database(), tempfile.TemporaryDirectory() as scratch:
        results = [print("works:" if it else "FAILS:", name) or it for name, it in main(Path(scratch))]
    sys.exit(not all(results))

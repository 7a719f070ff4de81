"""The real `tasker` command, with a home of its own."""

import json
import os
import re
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx
import psycopg

from tasker_site.cluster import Cluster
from tests.builders import document

TASKER = str(Path(sys.executable).with_name("tasker"))


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it did not come to pass"
        time.sleep(0.02)
    return found


@dataclass
class Server:
    process: subprocess.Popen
    address: str
    password: str | None

    def signed_in(self):
        client = httpx.Client(base_url=self.address, trust_env=False, timeout=60)
        client.get("/accounts/login/")
        form = {
            "username": "admin",
            "password": self.password,
            "csrfmiddlewaretoken": client.cookies["csrftoken"],
        }
        assert client.post("/accounts/login/", data=form).status_code == 302
        return client


class Installation:
    def __init__(self, home, **environment):
        self.home = home
        self.environment = os.environ | {"TASKER_HOME": str(home), **environment}
        self.environment.pop("DJANGO_ALLOW_ASYNC_UNSAFE", None)

    def run(self, *arguments, **more):
        return subprocess.run(
            [TASKER, *map(str, arguments)],
            env=self.environment,
            capture_output=True,
            text=True,
            timeout=120,
            check=False,
            **more,
        )

    def json(self, *arguments, **more):
        done = self.run(*arguments, "--json", **more)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    def sql(self, statement, *arguments):
        """While something keeps the cluster running."""
        with psycopg.connect(Cluster(self.home).conninfo, autocommit=True) as database:
            cursor = database.execute(statement, arguments or None)
            return cursor.fetchall() if cursor.description else None

    def store(self, *tasks, **more):
        return self.json("import", "-", input=json.dumps(document(*tasks, **more)))["runs"][0]["id"]

    @property
    def cluster_is_running(self):
        return (self.home / "postgres/data/postmaster.pid").exists()

    @contextmanager
    def serving(self, *arguments):
        command = [TASKER, *(arguments or ("serve", "--port", "0"))]
        with subprocess.Popen(command, env=self.environment, stdout=subprocess.PIPE, text=True) as process:
            try:
                printed = ""
                while not (address := re.search(r"is at (\S+)/", printed)):
                    line = process.stdout.readline()
                    assert line, f"the server stopped after printing: {printed}"
                    printed += line
                password = re.search(r"password: (\S+)", printed)
                yield Server(process, address[1], password and password[1])
            finally:
                process.terminate()
                process.wait(60)

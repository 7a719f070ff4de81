"""The real `tasker` command, with a home of its own."""

import json
import os
import re
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

TASKER = str(Path(sys.executable).with_name("tasker"))


@dataclass
class Server:
    process: subprocess.Popen
    address: str
    password: str | None


class Installation:
    def __init__(self, home, **environment):
        self.home = home
        self.environment = os.environ | {"TASKER_HOME": str(home), **environment}
        del self.environment["DJANGO_ALLOW_ASYNC_UNSAFE"]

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

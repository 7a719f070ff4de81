"""Follows the README and each getting-started page as a reader would, with the real `tasker` command.

Only example values are changed. The reader's own programs, such as dbt, are stand-ins that replay recordings.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from tasker_site.cluster import Cluster
from tests.airflow import PASSWORD, USERNAME, Airflow, listening, recorded_events
from tests.builders import ROOT
from tests.monitor.sources.dbt.recordings import recorded
from tests.processes import TASKER, Installation, until
from tests.schedulers import Dagster, Prefect

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs/getting-started").glob("*.md"))]
NOT_RUN = "pip install", "pipx install", "scripts/test"  # every other command is
SCHEDULERS = {
    "https://airflow.example.com": Airflow,
    "http://localhost:3000": Dagster,
    "http://localhost:4200": Prefect,
}
CONSOLE_URLS = "http://127.0.0.1:8000", "https://tasker.example.org"
EXAMPLE_VALUES = {
    r"\bscripts/run\b": "tasker",  # which it calls, once it has installed it
    r"(?<=_USERNAME=)\S+": USERNAME,
    r"(?<=_PASSWORD=)\S+": PASSWORD,
    r"(?<=--since )\d+d": "9999d",  # the recordings get older every day
}
PROGRAMS = {
    "airflow": 'curl -fsS --oauth2-bearer "$OPENLINEAGE_API_KEY" -H "Content-Type: application/json"'
    ' --data-binary "@$RECORDINGS/events.json" "$OPENLINEAGE_URL/api/v1/lineage"',
    "dbt": "mkdir -p logs target; for it in target/manifest.json logs/dbt.log target/run_results.json; do"
    ' sed "s/THE_JOB/$DBT_ENV_CUSTOM_ENV_tasker_job/g; s|/opt/shop|$PWD|g" "$RECORDINGS/${it#*/}" >$it; done',
    "sleep": "true",  # the work of the example scenarios
}


def steps_of(path):
    """Each is a command of an `sh` block, or the name and text of a block that the reader is told to save."""
    tokens = MarkdownIt().parse(path.read_text())
    for at, block in enumerate(tokens):
        if block.type != "fence":
            continue
        if name := re.search(r"[Ss]ave this as `(.+)`:$", tokens[at - 2].content):
            yield name[1], block.content
        elif block.info in ("sh", "bash", "shell"):
            without_comments = re.sub(r"(?m)(^| +)# .*", "", block.content)
            yield from ((None, it) for it in re.split(r"(?<![\\&|])\n", without_comments) if it.strip())


def write_program(path, script):
    path.write_text(f"#!/bin/sh\nset -e\n{script}\n")
    path.chmod(0o755)


class Reader:
    """Has one shell, in which variables last from one command to the next, and another for a server."""

    def __init__(self, tasker, folder, stack):
        self.tasker, self.folder, self.stack = tasker, folder, stack
        self.variables, self.urls, self.token = tasker.environment, {}, None
        self.serving = stack.enter_context(ExitStack())

    def enter(self, command):
        command = self._with_real_values(command)
        words = shlex.split(command)
        if " ".join(words).startswith(NOT_RUN):
            assert not {"&&", ";", "|"} & set(words), f"give each command a line of its own: {command}"
        elif words[:2] in (["tasker", "serve"], ["tasker", "demo"]) and "--remove" not in words:
            self._serve(words[1:])
        else:
            self._run(command, words)

    def scenarios_with_runs(self):
        query = "SELECT s.name FROM monitor_run r JOIN monitor_scenario s ON s.id = r.scenario_id"
        return {name for (name,) in self.tasker.sql(query)}

    def _with_real_values(self, command):
        for example, scheduler in SCHEDULERS.items():
            if example in command and example not in self.urls:
                self.urls[example] = self.stack.enter_context(listening(scheduler())).url
        for pattern, value in EXAMPLE_VALUES.items():
            command = re.sub(pattern, value, command)
        command = re.sub(r"(?<=TASKER_TOKEN=)…|(?<= )TOKEN\b", lambda _: self.token, command)
        return re.sub(r"https?://[\w.:-]+", self._real_url, command)

    def _real_url(self, example):
        """So no command reaches a server that is not this test's."""
        assert example[0] in self.urls, f"no server stands in for {example[0]}"
        return self.urls[example[0]]

    def _serve(self, arguments):
        self.serving.close()
        on_loopback = *arguments, "--host", "127.0.0.1", "--port", "0"
        server = self.serving.enter_context(self.tasker.serving(*on_loopback))
        self.urls |= dict.fromkeys(CONSOLE_URLS, server.address)
        if server.password:
            server.signed_in().close()
        if arguments[0] == "demo":
            assert self.scenarios_with_runs()

    def _run(self, command, words):
        for script in re.findall(r"(?<!\S)\./(\w+\.sh)", command):
            if not (self.folder / script).exists():
                write_program(self.folder / script, "echo done")
        if words[:2] == ["tasker", "explain"]:  # events become a run a moment after they arrive
            until(lambda: not self.tasker.sql("SELECT 1 FROM monitor_lineagenews LIMIT 1"))
        kept = self.tasker.home / "variables"
        done = subprocess.run(
            ["bash", "-aeu", "-o", "pipefail", "-c", f"{command}\nstatus=$?; env -0 >{kept}; exit $status"],
            cwd=self.folder,
            env=self.variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=120,
            check=False,
        )
        print(f"$ {command}\n{done.stdout}{done.stderr}")
        assert done.returncode == 0, f"{command}\n{done.stderr}"
        self.variables = dict(it.split("=", 1) for it in kept.read_text().split("\0") if it)
        if words[:2] == ["tasker", "token"]:
            self.token = done.stdout.strip()


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    folder, dbt = tmp_path_factory.mktemp("programs"), recorded("exec", "good")
    files = {
        "events.json": json.dumps(recorded_events("nightly")),
        "manifest.json": json.dumps(dbt["manifest"]),
        "run_results.json": json.dumps(dbt["results"]),
        "dbt.log": "".join(f"{json.dumps(it)}\n" for it in dbt["log"]),
    }
    for name, text in files.items():
        (folder / name).write_text(text.replace(dbt["results"]["metadata"]["env"]["tasker_job"], "THE_JOB"))
    for name, script in PROGRAMS.items():
        write_program(folder / name, f"RECORDINGS={folder}\n{script}")
    return folder


@pytest.fixture(scope="module")
def empty_home(tmp_path_factory):
    """Each page gets a copy, which is much quicker than making a database."""
    tasker = Installation(tmp_path_factory.mktemp("manual") / "home")
    assert tasker.json("runs") == {"runs": []}
    return tasker.home


@pytest.fixture
def reader(empty_home, programs, tmp_path):
    subprocess.run(["cp", "-a", empty_home, tmp_path / "home"], check=True)  # keeps the cluster's owner
    shutil.copytree(ROOT / "examples", tmp_path / "work/examples")
    (tmp_path / "work/dbt_project.yml").write_text("name: shop\n")
    path = os.pathsep.join([str(programs), str(Path(TASKER).parent), os.environ["PATH"]])
    tasker = Installation(tmp_path / "home", PATH=path, no_proxy="127.0.0.1")
    with Cluster(tasker.home).in_use(), ExitStack() as stack:
        yield Reader(tasker, tmp_path / "work", stack)


@pytest.mark.parametrize("path", PAGES, ids=lambda it: it.stem)
def test_its_commands_succeed_and_give_runs(path, reader):
    named = set()
    for file, text in steps_of(path):
        if file:
            (reader.folder / file).write_text(text)
        else:
            reader.enter(text)
            named.update(re.findall(r"--scenario (\w+)", text))
    assert reader.scenarios_with_runs()
    until(lambda: named <= reader.scenarios_with_runs())  # a job succeeds even if its report is refused

"""`tasker exec` and a real installation."""

import subprocess
import sys

import httpx
import pytest

from tests.processes import TASKER, Installation, until


@pytest.fixture(scope="module")
def tasker(tmp_path_factory):
    return Installation(tmp_path_factory.mktemp("exec") / "home")


def test_with_no_server_the_next_command_finds_the_run(tasker):
    done = tasker.run("exec", "--scenario", "alone", "--", "sh", "-c", "echo 'fatal: full'; exit 3")
    assert (done.returncode, done.stdout, done.stderr) == (3, "fatal: full\n", "")
    assert (
        tasker.json("export", "alone")["tasks"][0]["attempts"][0]["message"] == "fatal: full\n(exit status 3)"
    )


def test_inside_one_of_our_tasks_it_links_itself_there(tasker, tmp_path):
    shell = f"{TASKER} exec --scenario inner --task step -- true"
    (tmp_path / "outer.yaml").write_text(f"scenario: outer\ntasks:\n  - name: work\n    shell: {shell}\n")
    assert (
        tasker.run("apply", tmp_path / "outer.yaml").returncode
        == tasker.run("run", "outer", "--wait").returncode
        == 0
    )
    key = tasker.json("export", "outer")["key"]
    assert tasker.json("export", "inner")["inside"] == {
        "scenario": "outer",
        "key": key,
        "task": "work",
        "attempt": 1,
    }


def test_a_server_shows_it_live_from_here_and_from_a_worker_with_the_served_module(tasker, tmp_path):
    def state(scenario):
        query = (
            "SELECT state FROM monitor_run r JOIN monitor_scenario s ON s.id = scenario_id WHERE name = %s"
        )
        return [it for (it,) in tasker.sql(query, scenario)]

    with tasker.serving() as server:
        (tmp_path / "w.py").write_bytes(
            httpx.get(f"{server.address}/tasker_exec.py", trust_env=False).content
        )
        token = tasker.run("token", "worker", "--scenario", "there").stdout.strip()
        worker = {"TASKER_URL": server.address, "TASKER_TOKEN": token, "TASKER_HOME": str(tmp_path / "home")}
        for scenario, wrapper, environment in (
            ("here", [TASKER, "exec"], tasker.environment),
            ("there", [sys.executable, "-S", tmp_path / "w.py"], worker),
        ):
            with subprocess.Popen(
                [*wrapper, "--scenario", scenario, "--", "cat"], env=environment, stdin=subprocess.PIPE
            ):
                until(lambda it=scenario: state(it) == ["running"])
            until(lambda it=scenario: state(it) == ["finished"])

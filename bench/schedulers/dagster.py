"""A real Dagster on loopback, and what it says itself of its runs."""

import json
import socket
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import httpx

from bench.schedulers.processes import PIPELINES, environment_of, free_port, patiently, started
from bench.schedulers.truth import Truth
from monitor.sources.dagster import queries

SETTINGS = {
    "telemetry": {"enabled": False},
    "nux": {"enabled": False},
    "concurrency": {"pools": {"granularity": "op", "default_limit": 1}},
}
PLACE = {"repositoryLocationName": "shop", "repositoryName": "__repository__"}
LAUNCH = (
    "mutation($it: ExecutionParams!) {launchRun(executionParams: $it) {... on LaunchRunSuccess {run {id}}}}"
)
AGAIN = """mutation($id: String!) {
    launchRunReexecution(reexecutionParams: {parentRunId: $id, strategy: FROM_FAILURE}) {__typename}
}"""
RUNS = "{runsOrError {... on Runs {results {id jobName status}}}}"
STATS = """{runsOrError {... on Runs {results {
    id jobName status rootRunId stepStats {stepKey status attempts {startTime}}
    executionPlan {steps {key inputs {dependsOn {key}}}}
}}}}"""
MATERIALIZATIONS = """{assetOrError(assetKey: {path: ["revenue"]}) {
    ... on Asset {assetMaterializations {runId stepKey timestamp}}
}}"""
STATES = {"SUCCESS": "finished", "FAILURE": "error"}


class Dagster:
    def __init__(self, url: str) -> None:
        self.url, self.secrets = url, {}

    def data(self, query: str, **variables: object) -> dict[str, Any]:
        body = {"query": query, "variables": variables}
        reply = httpx.post(f"{self.url}/graphql", json=body, trust_env=False, timeout=120)
        return reply.raise_for_status().json()["data"]

    def ask(self, query: str, **variables: object) -> Any:
        return next(iter(self.data(query, **variables).values()))

    def launch(self, job: str, **tags: str) -> str:
        metadata = {"tags": [{"key": key, "value": value} for key, value in tags.items()]}
        config = {"execution": {"config": {"multiprocess": {"max_concurrent": 3}}}}
        it = {"selector": PLACE | {"jobName": job}, "executionMetadata": metadata, "runConfigData": config}
        return self.ask(LAUNCH, it=it)["run"]["id"]

    def until_ended(self, job: str, runs: int) -> None:
        def ended() -> int:
            found = self.ask(RUNS)["results"]
            return sum(it["jobName"] == job and it["status"] in ("SUCCESS", "FAILURE") for it in found)

        patiently(lambda: ended() >= runs, 2)

    def work(self) -> None:
        self.launch("hog")
        self.launch("nightly")
        self.until_ended("mail", 1)
        broken = self.launch("nightly", broken="yes")
        self.until_ended("nightly", 2)
        self.ask(AGAIN, id=broken)
        self.until_ended("mail", 2)
        self.launch("nightly", broken="again")
        self.until_ended("nightly", 4)

    def truth(self) -> dict[str, Truth]:
        """From its step statistics, which the console does not read for this."""
        found: dict[str, Truth] = {}
        for run in reversed([it for it in self.ask(STATS)["results"] if it["status"] in STATES]):
            key = f"{run['jobName']}/{run['rootRunId'] or run['id']}"
            plan = {
                it["key"]: [one["key"] for way in it["inputs"] for one in way["dependsOn"]]
                for it in run["executionPlan"]["steps"]
            }
            tasks = (
                found[key].tasks if key in found else {it: ("waiting", 0) for it in plan if "[?]" not in it}
            )
            for it in run["stepStats"]:
                tasks[it["stepKey"]] = (
                    STATES[it["status"]],
                    tasks.get(it["stepKey"], ("", 0))[1] + len(it["attempts"]),
                )
            edges = (
                found[key].edges
                if key in found
                else {(a, b) for a in tasks for b in tasks if _feeds(a, b, plan)}
            )
            found[key] = Truth(STATES[run["status"]], tasks, edges)
        return found

    def recording(self) -> dict[str, Any]:
        runs = self.ask(
            queries.BESIDE.replace("going:", "all:").replace("statuses: [STARTED], ", ""), since=0, until=4e9
        )["results"]
        found: dict[str, Any] = {"runs": runs, "answers": {}}

        def keep(query: str, name: str, **variables: object) -> Any:
            found["answers"][name] = self.data(query, **variables)
            return next(iter(found["answers"][name].values()))

        keep(queries.WORKSPACE, "Workspace")
        found["materializations"] = self.ask(MATERIALIZATIONS)["assetMaterializations"]
        for run in runs:
            keep(queries.PLAN, f"Plan {run['id']}", run=run["id"])
            keep(queries.POOLS, f"Pools {run['pipelineSnapshotId']}", snapshot=run["pipelineSnapshotId"])
            for file in filter(
                None,
                (
                    it.get("fileKey")
                    for it in keep(queries.EVENTS, f"Events {run['id']}", run=run["id"])["events"]
                ),
            ):
                keep(queries.OUTPUT, f"Output {file}", key=[run["id"], "compute_logs", file])
            tags = {it["key"]: it["value"] for it in run["tags"]}
            if name := tags.get("dagster/schedule_name") or tags.get("dagster/sensor_name"):
                keep(
                    queries.TICK,
                    f"Tick {tags['dagster/tick']}",
                    of=PLACE | {"name": name},
                    tick=tags["dagster/tick"],
                )
        return found


def _feeds(parent: str, child: str, plan: dict[str, list[str]]) -> bool:
    (one, _, index), (other, _, its_index) = parent.partition("["), child.partition("[")
    is_planned = one + "[?]" * bool(index) in plan[other + "[?]" * bool(its_index)]
    return is_planned and (index == its_index or not (index and its_index))


def _is_open(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def running(venv: Path, home: Path) -> Iterator[Dagster]:
    code, port = free_port(), free_port()
    workspace = {"load_from": [{"grpc_server": {"host": "127.0.0.1", "port": code, "location_name": "shop"}}]}
    (home / "dagster.yaml").write_text(json.dumps(SETTINGS))
    (home / "workspace.yaml").write_text(json.dumps(workspace))
    environment = environment_of(venv, home, DAGSTER_HOME=str(home), DAGSTER_DISABLE_TELEMETRY="1")
    subprocess.run(
        [venv / "bin/dagster", "instance", "migrate"], env=environment, check=True, capture_output=True
    )
    with ExitStack() as stack:
        for program, *arguments in (
            ["dagster", "api", "grpc", "-h", "127.0.0.1", "-p", code, "-f", PIPELINES / "dagster_jobs.py"],
            ["dagster-webserver", "-h", "127.0.0.1", "-p", port, "-w", "workspace.yaml"],
            ["dagster-daemon", "run", "-w", "workspace.yaml"],
        ):
            stack.enter_context(started([venv / "bin" / program, *arguments], environment))
            patiently(lambda: _is_open(code))  # or the daemon fails the first runs
        dagster = Dagster(f"http://127.0.0.1:{port}")
        patiently(
            lambda: dagster.ask("{repositoriesOrError {... on RepositoryConnection {nodes {name}}}}")["nodes"]
        )
        yield dagster

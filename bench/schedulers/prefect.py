"""A real Prefect on loopback, and what it says itself of its runs."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import httpx

from bench.schedulers.processes import PIPELINES, environment_of, free_port, patiently, started
from bench.schedulers.truth import Truth

SWITCHED_OFF = (
    "SERVER_ANALYTICS_ENABLED",
    "CLOUD_ENABLE_ORCHESTRATION_TELEMETRY",
    "TELEMETRY_ENABLE_RESOURCE_METRICS",
    "SERVER_UI_SHOW_PROMOTIONAL_CONTENT",
)
STATES = {"COMPLETED": "finished", "FAILED": "error", "PENDING": "waiting"}


class Prefect:
    def __init__(self, url: str, password: str) -> None:
        self.url, self.secrets = url, {"PREFECT_USERNAME": "admin", "PREFECT_PASSWORD": password}
        self.api = httpx.Client(base_url=f"{url}/api", auth=("admin", password), trust_env=False, timeout=120)

    def post(self, path: str, **body: object) -> Any:
        """Its SQLite is often locked."""
        (reply,) = patiently(
            lambda: [it] if (it := self.api.post(path, json=body)).status_code != 503 else []
        )
        return reply.raise_for_status().json()

    def launch(self, deployment: str, **parameters: object) -> None:
        (found,) = self.post("/deployments/filter", deployments={"name": {"any_": [deployment]}})
        self.post(f"/deployments/{found['id']}/create_flow_run", parameters=parameters)

    def until(self, flow: str, runs: int, states: tuple[str, ...] = ("COMPLETED", "FAILED")) -> None:
        wanted = {"flows": {"name": {"any_": [flow]}}, "flow_runs": {"state": {"type": {"any_": states}}}}
        patiently(lambda: self.post("/flow_runs/count", **wanted) >= runs, 2)

    def work(self) -> None:
        self.post("/concurrency_limits/", tag="dwh", concurrency_limit=1)
        self.post("/v2/concurrency_limits/", name="api", limit=1)
        for deployment in "hog", "hog", "berlin":
            self.launch(deployment)
        self.until("mail", 1)
        self.until("hog", 2)
        self.launch("berlin", broken=True)
        self.until("nightly", 2)

    def truth(self) -> dict[str, Truth]:
        """From the graph that its own screens draw."""
        found = {}
        for run in (it for it in self.post("/flow_runs/filter") if it["start_time"]):
            rows = self.post(
                "/task_runs/filter", flow_runs={"id": {"any_": [run["id"]]}}, sort="EXPECTED_START_TIME_ASC"
            )
            calls = [self._function(it) for it in rows]
            names = {
                it["id"]: name + f"[{calls[:at].count(name)}]" * (calls.count(name) > 1)
                for at, (it, name) in enumerate(zip(rows, calls, strict=True))
            }
            graph = self.get(f"/flow_runs/{run['id']}/graph")
            found[f"{self._scenario(run)}/{run['id']}"] = Truth(
                STATES[run["state_type"]],
                {names[it["id"]]: (STATES[it["state_type"]], it["run_count"]) for it in rows},
                {(names[one["id"]], names[it["id"]]) for it in graph for one in it["upstream_dependencies"]},
            )
        return found

    def recording(self) -> dict[str, Any]:
        found = {
            what: self.post(f"/{what}/filter")
            for what in ("flows", "deployments", "flow_runs", "task_runs", "logs")
        }
        found["states"] = {
            it["id"]: self.get(f"/{kind}_states/", **{f"{kind}_id": it["id"]})
            for kind in ("flow_run", "task_run")
            for it in found[f"{kind}s"]
        }
        page, found["events"] = self.post("/events/filter", filter={"order": "ASC"}), []
        while page:
            found["events"] += [it | {"payload": {}} for it in page["events"]]
            page = page["next_page"] and self.get(page["next_page"])
        return found

    def get(self, path: str, **query: str) -> Any:
        return self.api.get(path, params=query or None).raise_for_status().json()

    def _scenario(self, run: dict[str, Any]) -> str:
        name = self.get(f"/flows/{run['flow_id']}")["name"]
        return "nightly.berlin" if name == "nightly" else name

    def _function(self, task: dict[str, Any]) -> str:
        child = task["state"]["state_details"]["child_flow_run_id"]
        return self._scenario(self.get(f"/flow_runs/{child}")) if child else task["name"].rpartition("-")[0]


@contextmanager
def running(venv: Path, home: Path) -> Iterator[Prefect]:
    port, password = free_port(), secrets.token_hex()
    prefect = Prefect(f"http://127.0.0.1:{port}", password)
    settings = dict.fromkeys(SWITCHED_OFF, "false") | {"HOME": str(home), "API_URL": f"{prefect.url}/api"}
    settings |= dict.fromkeys(["SERVER_API_AUTH_STRING", "API_AUTH_STRING"], f"admin:{password}")
    settings |= {"RUNNER_POLL_FREQUENCY": "2", "TASK_RUN_TAG_CONCURRENCY_SLOT_WAIT_SECONDS": "2"}
    environment = environment_of(venv, home, **{f"PREFECT_{name}": it for name, it in settings.items()})
    with started(
        [venv / "bin/prefect", "server", "start", "--host", "127.0.0.1", "--port", port], environment
    ):
        patiently(lambda: prefect.api.get("/health").is_success)
        with started([venv / "bin/python", PIPELINES / "prefect_flows.py"], environment):
            patiently(lambda: prefect.post("/deployments/count") == 3)
            yield prefect

"""An Airflow on loopback that answers with a real one's recorded rows, and can be made to change or fail."""

import gzip
import json
import re
import threading
from contextlib import contextmanager
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

from tests.builders import ROOT

SAMPLES = ROOT / "tests/samples/airflow"
USERNAME, PASSWORD = "reader", "s3cret-word"
LONG_AGO = datetime(2020, 1, 1, tzinfo=UTC)
RUN_1, RUN_2, RUN_3 = "nightly_2026-12-27", "nightly_2026-12-28", "manual__2026-12-30T23:10:35.859341+00:00"


def _unpacked(name):
    """A name with a folder, such as `estate/airflow`, is of the samples beside Airflow's."""
    return gzip.decompress(((SAMPLES.parent if "/" in name else SAMPLES) / f"{name}.gz").read_bytes())


def recorded(name):
    return json.loads(_unpacked(f"{name}.json"))


def recorded_events(name):
    return list(map(json.loads, _unpacked(f"{name}.events.jsonl").splitlines()))


def moment(text):
    return text and datetime.fromisoformat(text)


def _run_of(row):
    return row["dag_id"], row["dag_run_id"]


def _instance_of(row):
    return *_run_of(row), row["task_id"], row["map_index"]


class Airflow:
    def __init__(self, sample="nightly"):
        self.data = recorded(sample) if isinstance(sample, str) else sample
        self.runs = {_run_of(row): row | {"updated_at": LONG_AGO} for row in self.data["runs"]}
        self.instances = {_instance_of(row): row | {"updated_at": LONG_AGO} for row in self.data["instances"]}
        self.page, self.cursors, self.ends_are_open = 12, True, True
        self.token, self.requests = "token-1", []
        self.fault = lambda path: None  # may give a status, a body and headers in place of the answer

    @classmethod
    def of_one_dag(cls, name, children, rules=(), **more):
        """It has no run yet. `children` are by task, and so are the trigger `rules`."""
        tasks = [
            {
                "task_id": task,
                "downstream_task_ids": its,
                "trigger_rule": dict(rules).get(task, "all_success"),
            }
            for task, its in children.items()
        ]
        empty = {key: [] for key in ("runs", "instances", "tries", "logs", "pools")}
        return cls(
            empty | {"dags": [{"dag_id": name, "timezone": "UTC", **more}], "tasks": {name: {"tasks": tasks}}}
        )

    def show(self, run, instances):
        """The run is now so. Only the rows that differ count as updated."""
        now, before = {"updated_at": datetime.now(UTC)}, self.instances
        self.instances = {key: row for key, row in before.items() if key[:2] != _run_of(run)}
        for row in instances:
            old = before.get(_instance_of(row), {})
            self.instances[_instance_of(row)] = old if old | row == old else row | now
        self.runs[_run_of(run)] = run | now

    def show_moment(self, name):
        self.show(*self.data["moments"][name].values())

    def show_end(self, key):
        (run,) = (row for row in self.data["runs"] if row["dag_run_id"] == key)
        self.show(run, [row for row in self.data["instances"] if row["dag_run_id"] == key])

    def delete(self, key):
        self.runs = {run: row for run, row in self.runs.items() if run[1] != key}
        self.instances = {it: row for it, row in self.instances.items() if it[1] != key}

    def answer(self, path, query, token, body):
        self.requests.append(path)
        if fault := self.fault(path):
            return fault
        if path == "/auth/token":
            right = body == {"username": USERNAME, "password": PASSWORD}
            return (201, {"access_token": self.token}) if right else (401, {"detail": f"No: {body}"})
        if token != f"Bearer {self.token}":
            return 401, {"detail": "Token Expired"}
        try:
            return 200, self._found(
                [unquote(step) for step in path.removeprefix("/api/v2").split("/")[1:]], query
            )
        except (KeyError, StopIteration):
            return 404, {"detail": "Not found"}

    def _found(self, steps, query):
        data = self.data
        match steps:
            case ["version"]:
                return {"version": "3.3.2"}
            case ["pools"]:
                return self._listed("pools", data["pools"], query)
            case ["dags"]:
                return self._listed("dags", data["dags"], query)
            case ["assets"]:
                return self._listed("assets", data["assets"], query)
            case ["eventLogs"]:
                return self._listed("event_logs", data["logs"], query)
            case ["dags", dag] | ["dags", dag, "details"]:
                return next(row for row in data["dags"] if row["dag_id"] == dag)
            case ["dags", dag, "tasks"]:
                return data["tasks"][dag]
            case ["ui", "structure", "structure_data"]:
                return data["structures"][f"{query['dag_id'][0]} {query['version_number'][0]}"]
            case ["dags", dag, "dagRuns"]:
                rows = [row for run, row in self.runs.items() if dag in ("~", run[0])]
                return self._listed(
                    "dag_runs", sorted(rows, key=lambda it: it["run_after"], reverse=True), query
                )
            case ["dags", dag, "dagRuns", run]:
                return self.runs[dag, run]
            case ["dags", dag, "dagRuns", run, "taskInstances"]:
                _ = run == "~" or self.runs[dag, run]
                rows = [row for key, row in self.instances.items() if run == "~" or key[:2] == (dag, run)]
                return self._listed("task_instances", rows, query)
            case ["dags", dag, "dagRuns", run, "taskInstances", task, *index, "tries"]:
                row = self.instances[dag, run, task, int(index[0]) if index else -1]
                earlier = row["try_number"] + (row["state"] is None)
                tries = [it for it in data["tries"] if _instance_of(it) == _instance_of(row)]
                return {"task_instances": [it for it in tries if it["try_number"] < earlier] + [row]}
        return data["replies"]["/".join(steps)]

    def _listed(self, name, rows, query):
        for parameter, values in query.items():
            if bound := re.fullmatch(r"(\w+)_(gte|lte)", parameter):
                sign, limit = (1 if bound[2] == "gte" else -1), moment(values[0])
                rows = [row for row in rows if row[bound[1]] or self.ends_are_open]
                times = (moment(str(row[bound[1]] or datetime.now(UTC))) for row in rows)
                rows = [
                    row
                    for row, at in zip(rows, list(times), strict=True)
                    if sign * (at - limit).total_seconds() >= 0
                ]
            elif rows and parameter in rows[0]:
                rows = [row for row in rows if str(row[parameter]) in values]
        first = int(query.get("cursor" if self.cursors else "offset", [""])[0] or 0)
        last = first + min(int(query["limit"][0]), self.page)
        more = {"next_cursor": str(last) if last < len(rows) else None} if self.cursors else {}
        return {name: rows[first:last], "total_entries": len(rows), **more}


@contextmanager
def listening(airflow):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            address, length = urlsplit(self.path), int(self.headers.get("Content-Length", 0))
            asked = (
                parse_qs(address.query),
                self.headers["Authorization"],
                json.loads(self.rfile.read(length) or "0"),
            )
            status, body, *headers = airflow.answer(address.path, *asked)
            if status:  # or else the connection just ends
                (self.send_response_only if "Date" in dict(headers) else self.send_response)(status)
                for header in headers:
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(body if isinstance(body, bytes) else json.dumps(body, default=str).encode())

        do_POST = do_GET

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        airflow.url = f"http://127.0.0.1:{server.server_port}"
        try:
            yield airflow
        finally:
            server.shutdown()

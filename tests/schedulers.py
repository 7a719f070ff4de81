"""A Dagster, a Prefect and an Airflow 2 that answer with what real ones recorded.

The first two can be set back to any moment of their recordings, by `now`.
"""

import json
import re
from base64 import b64encode
from datetime import UTC, datetime
from email.utils import format_datetime
from urllib.parse import unquote

from tests.airflow import PASSWORD, USERNAME, moment, recorded

BASIC = f"Basic {b64encode(f'{USERNAME}:{PASSWORD}'.encode()).decode()}"


class StandIn:
    def __init__(self, sample):
        self.data, self.requests, self.now, self.password = recorded(sample), [], None, None
        self.fault = lambda asked: None  # may give a status, a body and headers in place of the answer

    def answer(self, path, query, token, body):
        name = re.match(r"query (\w+)", body["query"]) if path == "/graphql" else None
        self.requests.append(asked := f"{name[1] if name else unquote(path)} {json.dumps(body or query)}")
        if fault := self.fault(asked):
            return fault
        if self.password and token != self.password:
            return self.rejected, {"detail": None}
        try:
            found = self.found(unquote(path), query, body)
        except KeyError:
            return 404, {"detail": "Not found"}
        kind = "text/plain" if isinstance(found, bytes) else "application/json"
        return 200, found, ("Date", format_datetime(self.clock, usegmt=True)), ("Content-Type", kind)

    @property
    def clock(self):
        return self.now or datetime.now(UTC)


class Dagster(StandIn):
    rejected = 401

    def __init__(self):
        super().__init__("dagster/shop")
        self.page = 40

    def events_of(self, run):
        events = self.data["answers"][f"Events {run}"]["logsForRun"]["events"]
        return [it for it in events if int(it["timestamp"]) <= 1000 * self.clock.timestamp()]

    def runs(self, wanted=None, cursor=None, limit=None):
        now, wanted = self.clock.timestamp(), wanted or {}
        rows = [self._as_it_was(it, now) for it in self.data["runs"] if it["creationTime"] <= now]
        tests = {
            "runIds": lambda row, ids: row["id"] in ids,
            "statuses": lambda row, statuses: row["status"] in statuses,
            "root": lambda row, root: {"key": "dagster/root_run_id", "value": root} in row["tags"],
            "updatedAfter": lambda row, at: row["updateTime"] > at,
            "updatedBefore": lambda row, at: row["updateTime"] < at,
            "createdBefore": lambda row, at: row["creationTime"] < at,
        }
        ids = [it["id"] for it in rows]
        rows = rows[ids.index(cursor) + 1 if cursor in ids else len(rows) if cursor else 0 :]
        rows = [row for row in rows if all(tests[name](row, it) for name, it in wanted.items())]
        return {"__typename": "Runs", "results": rows[:limit]}

    def found(self, path, query, body):
        if path != "/graphql":
            raise KeyError(path)
        name, given = re.match(r"(?:query )?\{?(\w+)", body["query"])[1], body["variables"]
        return {"data": self._data(name, given)}

    def _data(self, name, given):
        match name:
            case "version":
                return {"version": "1.13.33"}
            case "Runs":
                return {"runsOrError": self.runs(given["filter"], given["cursor"], given["limit"])}
            case "Family":
                return {
                    "first": self.runs({"runIds": given["ids"]}),
                    "again": self.runs({"root": given["root"]}),
                }
            case "Beside":
                ended = self.runs({"updatedAfter": given["since"], "createdBefore": given["until"]})
                return {"going": self.runs({"statuses": ["STARTED"]}), "ended": ended}
            case "Events":
                return {"logsForRun": self._after(given["run"], given["cursor"])}
            case "News":
                runs = [it for it in given if it.startswith("run")]
                return {it: self._after(given[it], given[it.replace("run", "cursor")]) for it in runs}
            case "Materialized":
                before = [it for it in self.data["materializations"] if it["timestamp"] < given["before"]]
                return {"assetOrError": {"assetMaterializations": before[:1]}}
        subject = [given[it] for it in ("run", "snapshot", "tick") if it in given] + given.get("key", [])[-1:]
        return self.data["answers"][" ".join([name, *subject])]

    def _after(self, run, cursor):
        if run not in {it["id"] for it in self.data["runs"]}:
            return {"__typename": "RunNotFoundError"}
        events, first = self.events_of(run), int(cursor or 0)
        last = min(first + self.page, len(events))
        return {"events": events[first:last], "cursor": str(last), "hasMore": last < len(events)}

    def _as_it_was(self, run, now):
        start, end = (it if it and it <= now else None for it in (run["startTime"], run["endTime"]))
        status = run["status"] if end else "STARTED" if start else "QUEUED"
        return run | {
            "startTime": start,
            "endTime": end,
            "status": status,
            "updateTime": end or start or run["creationTime"],
        }


class Prefect(StandIn):
    rejected = 401

    def __init__(self):
        super().__init__("prefect/shop")
        self.password, self.version = BASIC, "3.9.9"

    def found(self, path, query, body):
        match path.split("/")[1:]:
            case ["api", "health"]:
                return True
            case ["api", "admin", "version"]:
                return self.version
            case ["api", "flow_run_states" | "task_run_states", ""]:
                return self._states(*next(iter(query.values())))
            case ["api", "events", "filter"]:
                return self._events(body["filter"], 0)
            case ["api", "events", "filter", "next"]:
                return self._events(*json.loads(bytes.fromhex(query["page-token"][0])))
            case ["api", what, "filter"]:
                rows = [it for it in self._rows(what) if _fits(it, body.get(what, {}))]
                field, _, order = body.get("sort", "ID_ASC").lower().rpartition("_")
                rows.sort(
                    key=lambda it: moment(it[field]) if field != "id" else it["id"], reverse=order == "desc"
                )
                assert body["limit"] <= 200
                return rows[body["offset"] :][: body["limit"]]
        raise KeyError(path)

    def _states(self, run):
        return [it for it in self.data["states"][run] if moment(it["timestamp"]) <= self.clock]

    def _rows(self, what):
        if what == "logs":
            return [it for it in self.data[what] if moment(it["timestamp"]) <= self.clock]
        if not what.endswith("_runs"):
            return self.data[what]
        return [self._as_it_was(it) for it in self.data[what] if self._states(it["id"])]

    def _as_it_was(self, run):
        states = sorted(self._states(run["id"]), key=lambda it: moment(it["timestamp"]))
        if len(states) == len(self.data["states"][run["id"]]):
            return run
        starts = [it["timestamp"] for it in states if it["type"] == "RUNNING"]
        return run | {
            "state": states[-1],
            "start_time": next(iter(starts), None),
            "end_time": None,
            "run_count": len(starts),
        }

    def _events(self, wanted, first):
        def fits(it):
            at, event, span = moment(it["occurred"]), wanted["event"], wanted["occurred"]
            ids = {"resource": [it["resource"]], "related": it["related"]}
            return (
                moment(span["since"]) <= at <= min(moment(span.get("until")) or self.clock, self.clock)
                and it["event"].startswith(tuple(event.get("prefix") or event["name"]))
                and all(
                    any(one["prefect.resource.id"] in wanted[name]["id"] for one in its)
                    for name, its in ids.items()
                    if name in wanted
                )
            )

        rows = list(filter(fits, self.data["events"]))[:: 1 if wanted["order"] == "ASC" else -1]
        token = json.dumps([wanted, first + 50]).encode().hex()
        following = f"http://prefect.internal/api/events/filter/next?page-token={token}"
        return {"events": rows[first:][:50], "next_page": following if first + 50 < len(rows) else None}


def _fits(row, wanted):
    for field, test in wanted.items():
        if field == "text":
            is_met = test["query"] in row["message"]
        elif field == "state":
            is_met = row["state"]["type"] in test["type"]["any_"]
        elif "any_" in test:
            is_met = row[field] in test["any_"]
        else:
            at = moment(row[field])
            is_met = not test or (
                at and (moment(test.get("after_")) or at) <= at <= (moment(test.get("before_")) or at)
            )
        if not is_met:
            return False
    return True


class Airflow2(StandIn):
    """Like the real one, it refuses a parameter that it does not know."""

    rejected = 403
    KNOWN = re.compile(
        r"limit|offset|only_active|order_by|state|pool|map_index|full_content"
        r"|(updated_at|start_date|end_date|execution_date)_(gte|lte)"
    )

    def __init__(self):
        super().__init__("version_2")
        self.password = BASIC

    def answer(self, path, query, token, body):
        if not path.startswith("/api/v1/"):
            return 404, "<html>"
        if path == "/api/v1/version":
            return self.fault(path) or (200, self.data["version"])
        if path == "/api/v1/eventLogs":
            return 403, {"detail": None}
        assert query.get("order_by", ["-id"]) == ["-id"]  # any other order has ties, so pages miss runs
        if not all(map(self.KNOWN.fullmatch, query)):
            return 400, {"detail": f"Extra query parameter(s) {query} not in spec"}
        return super().answer(path, query, token, body)

    def found(self, path, query, body):
        path = path.removeprefix("/api/v1/")
        match path.split("/"):
            case ["dags", dag]:
                return self.data[f"dags/{dag}/details"]
            case ["dags", dag, "dagRuns"]:
                return self._listed("dag_runs", "dags/~/dagRuns", query, dag_id=dag)
            case ["dags", dag, "dagRuns", run]:
                return {
                    it["dag_run_id"]: it
                    for it in self._listed("dag_runs", "dags/~/dagRuns", {}, dag_id=dag)["dag_runs"]
                }[run]
            case ["dags", dag, "dagRuns", run, "taskInstances"]:
                assert "order_by" not in query
                return self._listed(
                    "task_instances", "dags/~/dagRuns/~/taskInstances", query, dag_id=dag, dag_run_id=run
                )
            case [*_, "logs", _]:
                return self.data[path].encode()
        return self.data[path]

    def _listed(self, name, path, query, **ids):
        rows = [
            it for it in self.data[path][name] if all(value in ("~", it[key]) for key, value in ids.items())
        ]
        rows = [it for it in rows if "state" not in query or it["state"] in query["state"]]
        rows = [] if "updated_at_gte" in query else rows
        return {name: rows, "total_entries": len(rows)}

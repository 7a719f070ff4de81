"""Airflow 2's /api/v1 in the words of Airflow 3's /api/v2, so that one follower reads both."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

from monitor.sources.airflow.replies import LogLine, Raised
from monitor.sources.base import NotSignedIn
from monitor.sources.logs import TRACEBACK

Row = dict[str, Any]

OLDEST = 2, 10  # the first that lists a task's earlier tries
WHY_REJECTED = (
    "Airflow 2 answers so for a wrong password, for a user without the role Viewer, and while its API takes"
    " no passwords, which is the default: add airflow.api.auth.backend.basic_auth to [api] auth_backends"
)
ALL_AT_ONCE = 1_000_000  # task instances come in no fixed order, so pages of them would miss some
STEPS = {"assets": "datasets", "upstreamAssetEvents": "upstreamDatasetEvents"}
PARAMETERS = {
    "run_after_gte": "start_date_gte",
    "run_after_lte": "",
    "cursor": "",
    "run_type": "",
}
PRESETS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@quarterly": "0 0 1 */3 *",
    "@yearly": "0 0 1 1 *",
}
AT_ONCE = timedelta(minutes=1)
ENTRY = re.compile(r"\[(\d{4}-[^\]]{15,32})\] \{([\w.]+):\d+\} ([A-Z]+) - (.*)")


def check_version(version: str) -> None:
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < OLDEST:
        raise NotSignedIn(
            f"this is Airflow {version}; it takes 2.10 or later, or else send OpenLineage events"
        )


def request(path: str, query: Row) -> tuple[str, Row]:
    steps = path.split("/")[3:]
    if len(steps) in (1, 5):  # elsewhere it is a name of the user's
        steps[-1] = STEPS.get(steps[-1], steps[-1])
    query = {own: value for name, value in query.items() if (own := PARAMETERS.get(name, name))}
    if query.pop("exclude_stale", None):
        query["only_active"] = "false"
    if query.get("order_by") == "-run_after":
        # Pages by date would miss runs, as many share one. So the history always begins at the newest.
        query["order_by"] = "-id"
    if steps[4:] == ["taskInstances"]:
        query["limit"] = ALL_AT_ONCE
    return "/".join(["/api/v1", *steps]), query


def reply(path: str, body: Row, now: datetime) -> Row:
    match path.split("/")[3:]:
        case ["dags"]:
            return _each(body, "dags", _dag)
        case ["dags", _]:
            return _dag(body)
        case ["dags", _, "dagRuns"]:
            return _each(body, "dag_runs", lambda row: _run(row, now))
        case ["dags", _, "dagRuns", _]:
            return _run(body, now)
        case ["assets"]:
            body |= {"assets": body.get("datasets")}
            return _each(body, "assets", lambda row: row | {"scheduled_dags": row.get("consuming_dags", [])})
        case [*_, "upstreamAssetEvents"]:
            return {"asset_events": body.get("dataset_events")}
    return body


def log_entries(text: str) -> list[LogLine]:
    """Its logs are plain text. An entry goes on until the next that has a time."""
    entries: list[tuple[re.Match[str] | None, list[str]]] = []
    for line in text.splitlines():
        if (head := ENTRY.fullmatch(line)) or not entries:
            entries.append((head, [head[4] if head else line]))
        else:
            entries[-1][1].append(line)
    return [_entry(head, lines) for head, lines in entries]


def _entry(head: re.Match[str] | None, lines: list[str]) -> LogLine:
    if head is None:
        return LogLine(event="\n".join(lines))
    trace = max((at for at, it in enumerate(lines) if it.startswith(TRACEBACK)), default=len(lines))
    end = next((at for at in range(trace + 1, len(lines)) if lines[at][:1].strip()), len(lines))
    kind, _, value = "\n".join(lines[end:]).strip().partition(": ")
    return LogLine(
        event="\n".join(lines[:end]),
        timestamp=head[1],
        level=head[3].lower(),
        filename=head[2],
        error_detail=[Raised(exc_type=kind.rpartition(".")[2], exc_value=value)] if kind else None,
    )


def _each(body: Row, name: str, translated: Callable[[Row], Row]) -> Row:
    rows = body.get(name)
    return (
        body | {name: [translated(it) if isinstance(it, dict) else it for it in rows]}
        if isinstance(rows, list)
        else body
    )


def _dag(row: Row) -> Row:
    interval = row.get("schedule_interval") or {}
    summary = interval.get("value") or interval.get("__type") or ""
    return row | {
        "is_stale": row.get("is_active") is False,
        "timetable_summary": PRESETS.get(summary, summary.replace("Dataset", "Asset")) or None,
        "next_dagrun_run_after": row.get("next_dagrun_create_after"),
    }


def _run(row: Row, now: datetime) -> Row:
    """A scheduled run is due when its interval ends. A triggered one has only a logical date."""
    kind, date = row.get("run_type"), row.get("execution_date")
    is_by_interval = kind in ("scheduled", "backfill")
    was_due_then = kind == "scheduled"
    with suppress(TypeError, ValueError):
        if not is_by_interval:  # unless someone chose the date, it is the moment of the trigger
            start = datetime.fromisoformat(row["start_date"]) if row.get("start_date") else now
            logical = datetime.fromisoformat(str(date))
            was_due_then = kind == "dataset_triggered" or abs(start - logical) < AT_ONCE
    return row | {
        "run_after": (is_by_interval and row.get("data_interval_end")) or date,
        "run_type": "asset_triggered" if kind == "dataset_triggered" else kind,
        "was_due_then": was_due_then,
    }

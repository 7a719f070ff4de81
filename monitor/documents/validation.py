"""Turns raw data into a checked run document with every time in UTC, or refuses it."""

from collections.abc import Callable
from datetime import UTC, datetime, tzinfo
from typing import Any
from zoneinfo import ZoneInfo

from pydantic import TypeAdapter, ValidationError

from monitor.documents.schema import DEFAULT_NAMESPACE, RunDocument, TaskDocument
from monitor.lib.refusals import Refusal, check_size, quote

DOCUMENT = TypeAdapter(RunDocument)
RUN_TIMES = (
    *("logical_date", "scheduled_for", "planned_at"),
    *("started_at", "finished_at", "observed_at", "heard_at"),
)
SPAN_TIMES = ("started_at", "finished_at", "queued_at")
YEARS = range(1970, 2200)


def validated(raw: object, stored_zone: Callable[[str, str, str], str | None] | None = None) -> RunDocument:
    """`stored_zone` is asked, by namespace, scenario and key, only if a time needs it."""
    if not isinstance(raw, dict):
        raise Refusal(f"a run document is a JSON object, not {quote(raw)}")
    _check_size_first(raw.get("tasks"))
    try:
        document = DOCUMENT.validate_python(raw)
    except ValidationError as error:
        raise Refusal(_describe(error, raw)) from None
    document.setdefault("namespace", DEFAULT_NAMESPACE)

    found: list[tzinfo] = []

    def zone() -> tzinfo:
        if not found:
            identity = document["namespace"], document["scenario"], document["key"]
            found.append(
                ZoneInfo(document.get("timezone") or (stored_zone and stored_zone(*identity)) or "UTC")
            )
        return found[0]

    _settle_times(document, RUN_TIMES, zone)
    if "inside" in document and "task" not in document["inside"]:
        raise Refusal("inside should name the task whose work this run is")
    names: set[str] = set()
    for task in document["tasks"]:
        if task["name"] in names:
            raise Refusal(f"the task name {quote(task['name'])} is used twice")
        names.add(task["name"])
        try:
            _check_task(task, zone)
        except Refusal as refusal:
            raise Refusal(f"task {quote(task['name'])}: {refusal}") from None
    return document


def _check_size_first(tasks: object) -> None:
    if isinstance(tasks, list):
        check_size(len(tasks))
        parents = (task.get("after") for task in tasks if isinstance(task, dict))
        check_size(len(tasks), sum(len(after) for after in parents if isinstance(after, list)))


def _check_task(task: TaskDocument, zone: Callable[[], tzinfo]) -> None:
    if "observed_at" in task or "resolved_at" in task:
        _settle_times(task, ("observed_at", "resolved_at"), zone)
    for hold in task.get("holds", ()):
        _settle_times(hold, SPAN_TIMES, zone)
    attempts = task.get("attempts", ())
    for attempt in attempts:
        _settle_times(attempt, SPAN_TIMES, zone)
        for wait in attempt.get("waits", ()):
            _settle_times(wait, SPAN_TIMES, zone)
    if len(attempts) > 1:
        seen: set[str] = set()
        for attempt_id in (attempt["id"] for attempt in attempts if "id" in attempt):
            if attempt_id in seen:
                raise Refusal(f"the attempt id {quote(attempt_id)} is used twice")
            seen.add(attempt_id)


def _settle_times(record: Any, keys: tuple[str, ...], zone: Callable[[], tzinfo]) -> None:
    # Arithmetic between times of one local zone ignores clock changes, so everything becomes UTC.
    for key in keys:
        moment: datetime | None = record.get(key)
        if moment is None:
            continue
        if moment.year not in YEARS:
            raise Refusal(f"{key} should lie between 1970 and 2199, not {moment.isoformat()}")
        record[key] = (moment if moment.tzinfo else moment.replace(tzinfo=zone())).astimezone(UTC)
    check_span(record.get("started_at"), record.get("finished_at"))


def in_our_years(moment: datetime) -> datetime:
    """As a validator of pydantic's."""
    if moment.year not in YEARS:
        raise ValueError("should lie between 1970 and 2199")
    return moment


def check_span(start: datetime | None, end: datetime | None) -> None:
    if start and end and end < start:
        raise Refusal(f"the end, {end.isoformat()}, is before its start, {start.isoformat()}")


def _describe(error: ValidationError, raw: dict[str, Any]) -> str:
    problem = error.errors()[0]
    where, path = "", problem["loc"]
    if len(path) >= 2 and path[0] == "tasks" and isinstance(path[1], int):
        task = raw["tasks"][path[1]]
        name = task.get("name") if isinstance(task, dict) else None
        where = f"task {quote(name)}: " if name else f"task number {path[1] + 1}: "
        path = path[2:]
    field = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path).lstrip(".")
    match problem["type"]:
        case "missing":
            return f"{where}{quote(field)} is missing"
        case "extra_forbidden":
            return f"{where}{quote(field)} is not a field of the run document"
        case "string_pattern_mismatch" if "https" in problem["ctx"]["pattern"]:
            cause = "should be an http or https URL"
        case "string_pattern_mismatch":
            cause = "should not contain a NUL character"
        case kind if kind.startswith("datetime_"):
            cause = "should be a time such as 2026-03-14T01:00:00Z"
        case "dict_type":
            cause = "should be an object"
        case _:
            cause = problem["msg"].removeprefix("Value error, ")
            cause = cause[cause.find("should") :] if "should" in cause else cause
    return f"{where}{field or 'it'} {cause}; it is {quote(problem['input'])}"

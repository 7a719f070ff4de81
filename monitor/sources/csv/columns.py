"""Which column of the file is which of ours."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

from monitor.lib.refusals import Refusal, quote
from monitor.sources.context import IGNORE
from monitor.sources.csv.cells import NOTHING, OF_FAILURE, OF_SUCCESS, STATES, UNITS, read_code, words_of
from monitor.sources.csv.table import Table, normal

ROLES = {
    "task": "Task",
    "step": "Step of that task",
    "started_at": "Start",
    "finished_at": "End",
    "duration": "Duration",
    "seconds": "Duration in seconds",
    "hhmmss": "Duration as HHMMSS",
    "state": "State",
    "exit_code": "Exit or error code",
    "after": "Depends on",
    "scenario": "Scenario",
    "run": "Run key",
    "date": "Run date",
    "iteration": "Iteration",
    "message": "Message",
    "started_day": "Day of the start",
    "finished_day": "Day of the end",
    "queued_at": "Queued at",
    "realtime": "Duration without the queue",
    "map_index": "Map index",
    "group": "Group",
    "connection": "Connection",
    "weight": "Weight",
}
SPELLINGS: dict[str, tuple[str, ...]] = {
    "task": ("task", "task_name", "job_name", "step_name", "name", "job", "step", "task_id"),
    "started_at": ("started_at", "start", "start_time", "start_date"),
    "finished_at": ("finished_at", "end", "end_time", "end_date", "complete"),
    "duration": ("duration",),
    "scenario": ("scenario", "dag_id", "workflow", "pipeline"),
    "run": ("run", "run_id", "key"),
    "after": ("after", "depends_on", "upstream", "predecessors"),
    "state": ("state", "status", "outcome", "run_status"),
    **{name: (name,) for name in ("date", "iteration", "group", "connection", "weight", "message")},
    "queued_at": ("queued_at", "queued_dttm"),
    "map_index": ("map_index",),
}
# These may mean other things too, so they count only where the file cannot be read without them.
LAST_RESORTS: dict[str, tuple[str, ...]] = {
    "task": ("process", "activity_name", "job_id"),
    "started_at": (
        *("started", "began", "begin", "begin_time", "start_datetime", "start_timestamp", "start_ts"),
        *("started_on", "run_start", "actual_start", "submit"),
    ),
    "finished_at": (
        *("ended", "ended_at", "finished", "finish", "finish_time"),
        *("completed", "completed_at", "stop", "stop_time"),
        *("end_datetime", "end_timestamp", "end_ts", "finished_on", "run_end", "actual_end"),
    ),
    "duration": ("run_duration", "elapsed", "elapsed_time"),
}
for _names in SPELLINGS, LAST_RESORTS:
    for _column in "started_at", "finished_at":
        _names[_column] += tuple(f"{name} utc" for name in _names[_column])
    _names["duration"] += tuple(f"{name} {unit}" for name in _names["duration"] for unit in UNITS)
DURATIONS = "duration", "seconds", "hhmmss"
JOB, STEP = ("job_name", "job"), ("step_name", "step")
# Where the day and the time of day stand in two columns, these hold the day.
DAYS = {"started_day": ("started_at", "start_date"), "finished_day": ("finished_at", "end_date")}
# A header that may tell of failures has some of these words, and otherwise only those beside them.
TELLING = {*OF_FAILURE, *OF_SUCCESS, "status", "state", "result", "outcome", "return", "completion", "cond"}
BESIDE = {"code", "text", "description", "desc", "message", "msg", "name", "flag", "is", "has", "max", "last"}
BESIDE |= {"final", "job", "run", "task", "step", "execution"}

Columns = dict[str, int]  # each role's position


def parse_mapping(pairs: list[str]) -> tuple[dict[str, str], list[str]]:
    """From `--column task=Jobname`. Gives each role's header, and the headers to ignore."""
    ours = {normal(it): name for name in (*ROLES, IGNORE) for it in (name, *SPELLINGS.get(name, ()))}
    mapping, ignored = {}, []
    for pair in pairs:
        name, _, header = pair.partition("=")
        if not header.strip():
            raise Refusal(f"--column {quote(pair)} should look like task=Jobname")
        if normal(name) not in ours:
            raise Refusal(
                f"--column {quote(pair)}: the name before = should be one of {', '.join(ROLES)} or {IGNORE}"
            )
        if ours[normal(name)] == IGNORE:
            ignored.append(header.strip())
        else:
            mapping[ours[normal(name)]] = header.strip()
    return mapping, ignored


def spellings_with(mapping: Mapping[str, str]) -> dict[str, tuple[str, ...]]:
    every = {name: spellings + LAST_RESORTS.get(name, ()) for name, spellings in SPELLINGS.items()}
    return every | {name: (header,) for name, header in mapping.items()}


def find_roles(
    table: Table,
    mapping: Mapping[str, str],
    ignored: Sequence[str] = (),
    earlier: Sequence[str] | None = None,
) -> list[str]:
    """The role of each of the file's columns, or nothing. The mapping overrides an `earlier` choice."""
    roles = [""] * len(table.header)

    def give(role: str, names: Sequence[str]) -> bool:
        taken = {normal(header) for header, its in zip(table.header, roles, strict=True) if its}
        if role in roles or (at := table.position([it for it in names if normal(it) not in taken])) is None:
            return False
        roles[at] = role
        return True

    for role, header in [*mapping.items(), *((IGNORE, it) for it in ignored)]:
        if (position := table.position([header])) is None:
            raise _missing(table, f"there is no column {quote(header)}")
        roles[position] = roles[position] or role
    if earlier:
        return [
            role or ("" if before in mapping else before) for role, before in zip(roles, earlier, strict=True)
        ]
    if (
        table.position(["task", "task_name"]) is None
        and table.position(STEP) is not None
        and give("task", JOB)
    ):
        give("step", STEP)
    for role, spellings in SPELLINGS.items():
        if role != "duration" or {"finished_at", *DURATIONS}.isdisjoint(roles):
            give(role, spellings)
    for role, spellings in LAST_RESORTS.items():
        has_end = role in ("finished_at", "duration") and {"finished_at", *DURATIONS} & set(roles)
        if not has_end and not (role == "task" and "scenario" in mapping):
            give(role, spellings)
    if table.position(["run_date"]) is not None and give("started_at", ["run_time"]):
        give("started_day", ["run_date"])
    for role, (time, header) in DAYS.items():
        if time in roles:
            give(role, [header])
    if "started_at" in roles and normal(table.header[roles.index("started_at")]) == "submit":
        give("realtime", ["realtime"])
    return roles


def columns_of(table: Table, roles: Sequence[str], mapping: Mapping[str, str], chosen: bool) -> Columns:
    """`chosen` says that a person has named the scenario's column, so that each may be one task."""
    columns = {role: roles.index(role) for role in ROLES if role in roles}
    if twice := next((role for role in columns if roles.count(role) > 1), None):
        raise Refusal(f"two columns are given as {quote(twice)}")
    # A mapping may give one column several roles.
    columns |= {role: table.position([header]) or 0 for role, header in mapping.items()}
    for role in DURATIONS[1:]:
        if role in columns:
            columns["duration"] = columns.pop(role)
    if chosen and "scenario" in columns:
        columns = {"task": columns["scenario"], **columns}
    for name in ("task", "started_at"):
        if name not in columns:
            raise _missing(table, f"the column {quote(name)} is missing; name it with --column {name}=HEADER")
    if "finished_at" in columns:
        columns.pop("duration", None)
    elif "duration" not in columns:
        raise _missing(table, "the column 'finished_at' is missing; name it, or 'duration', with --column")
    return columns


def possible_states(table: Table, roles: Sequence[str]) -> dict[int, str]:
    """The columns without a role that may tell of failures, each with such a value."""
    found: dict[int, str] = {}
    for at, header in enumerate(table.header) if {"state", "exit_code"}.isdisjoint(roles) else ():
        if roles[at]:
            continue
        words = set(words_of(header)) - BESIDE
        is_named_so, doubtful = words and words <= TELLING, None
        for value in table.column(at):
            state = STATES.get(normal(value))
            if value.lower() in NOTHING or state == "finished":
                continue
            if not (state or is_named_so):
                break
            doubtful = doubtful or (None if _is_all_well(value, header) else value)
        else:
            found |= {at: doubtful} if doubtful else {}
    return found


def _is_all_well(value: str, header: str) -> bool:
    with suppress(Refusal):
        return read_code(value, header) == "finished"
    return False


def describe(table: Table, columns: Columns) -> str:
    used = ", ".join(f"{name}={table.header[position]}" for name, position in columns.items())
    ignored = ", ".join(it for at, it in enumerate(table.header) if it and at not in columns.values())
    return f"columns: {used}" + (f"; ignored: {ignored}" if ignored else "")


def _missing(table: Table, cause: str) -> Refusal:
    headers = ", ".join(header[:40] for header in table.header[:60] if header)
    return Refusal(f"line {table.header_line}: {cause}. The header has: {headers}")

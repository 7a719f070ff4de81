"""Which column of the file is which of ours."""

from monitor.refusals import Refusal, quote
from monitor.sources.csv.cells import UNITS
from monitor.sources.csv.table import Table, normal

SPELLINGS: dict[str, tuple[str, ...]] = {
    "task": ("task", "task_name", "job_name", "step_name", "name", "job", "step", "task_id"),
    "started_at": ("started_at", "start", "start_time", "start_date"),
    "finished_at": ("finished_at", "end", "end_time", "end_date", "complete"),
    "duration": ("duration",),
    "scenario": ("scenario", "dag_id", "workflow", "pipeline"),
    "run": ("run", "run_id", "key"),
    "after": ("after", "depends_on", "upstream", "predecessors"),
    "state": ("state", "status", "outcome"),
    **{name: (name,) for name in ("date", "iteration", "group", "connection", "weight", "message")},
    "queued_at": ("queued_at", "queued_dttm"),
    "map_index": ("map_index",),
}
for _column in ("started_at", "finished_at"):
    SPELLINGS[_column] += tuple(f"{name} utc" for name in SPELLINGS[_column])
SPELLINGS["duration"] += tuple(f"duration {unit}" for unit in UNITS)
JOB, STEP = ("job_name", "job"), ("step_name", "step")
# Where the day and the time of day stand in two columns, these hold the day.
DAYS = {"started_day": ("started_at", "start_date"), "finished_day": ("finished_at", "end_date")}


def parse_mapping(pairs: list[str]) -> dict[str, str]:
    """From `--column task=Jobname`."""
    ours = {normal(spelling): name for name, spellings in SPELLINGS.items() for spelling in spellings}
    mapping = {}
    for pair in pairs:
        name, _, header = pair.partition("=")
        if not header.strip():
            raise Refusal(f"--column {quote(pair)} should look like task=Jobname")
        if normal(name) not in ours:
            raise Refusal(
                f"--column {quote(pair)}: the name before = should be one of {', '.join(SPELLINGS)}"
            )
        mapping[ours[normal(name)]] = header.strip()
    return mapping


def spellings_with(mapping: dict[str, str]) -> dict[str, tuple[str, ...]]:
    return SPELLINGS | {name: (header,) for name, header in mapping.items()}


def find_columns(table: Table, mapping: dict[str, str]) -> dict[str, int]:
    taken = set(map(normal, mapping.values()))
    columns = {}
    for name, spellings in spellings_with(mapping).items():
        free = [spelling for spelling in spellings if name in mapping or normal(spelling) not in taken]
        if (position := table.position(free)) is not None:
            columns[name] = position
        elif name in mapping:
            raise _missing(table, f"there is no column {quote(mapping[name])}")
    for name in ("task", "started_at"):
        if name not in columns:
            raise _missing(table, f"the column {quote(name)} is missing; name it with --column {name}=HEADER")
    if "finished_at" in columns:
        columns.pop("duration", None)
    elif "duration" not in columns:
        raise _missing(table, "the column 'finished_at' is missing; name it, or 'duration', with --column")

    job, step = (
        table.position([name for name in names if normal(name) not in taken]) for names in (JOB, STEP)
    )
    if (
        job is not None
        and step is not None
        and "task" not in mapping
        and table.position(["task", "task_name"]) is None
    ):
        columns["task"], columns["step"] = job, step
    for name, (time, header) in DAYS.items():
        if (position := table.position([header])) not in (None, *columns.values()) and time in columns:
            columns[name] = position or 0
    return columns


def describe(table: Table, columns: dict[str, int]) -> str:
    return "columns: " + ", ".join(f"{name}={table.header[position]}" for name, position in columns.items())


def _missing(table: Table, cause: str) -> Refusal:
    headers = ", ".join(header[:40] for header in table.header[:60] if header)
    return Refusal(f"line {table.header_line}: {cause}. The header has: {headers}")

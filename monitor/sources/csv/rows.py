"""Reads each row of the table into an attempt."""

import datetime as dt
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from zoneinfo import ZoneInfo

from monitor.documents.validation import check_span
from monitor.lib.refusals import Refusal, quote
from monitor.sources.context import Context, Options
from monitor.sources.csv.cells import (
    NOTHING,
    read_code,
    read_duration,
    read_number,
    read_state,
    settle_decimal_mark,
    unit_in_header,
)
from monitor.sources.csv.table import Table, normal
from monitor.sources.csv.times import TimeReader, is_time_of_day, settle_day_first

TIME_COLUMNS = ("started_at", "finished_at", "queued_at", "date", "started_day", "finished_day")
NAME_COLUMNS = frozenset({"task", "step", "scenario", "run", "after"})  # here "None" or "NA" can be a name
NEVER_RAN = frozenset({"skipped", "waiting", "held"})
READING_SHARE = 0.3  # of the time that importing a table takes
SUMS = frozenset({"total", "totals", "sum"})


@dataclass(slots=True)
class Row:
    line: int  # 0 for one that is stored
    task: str
    cells: dict[str, str]  # the filled ones, by our name for their column
    state: str | None
    start: dt.datetime | None
    end: dt.datetime | None
    queued: dt.datetime | None = None
    date: dt.date | None = None
    weight: float | None = None
    day_assumed: bool = False  # its start had no date of its own
    in_zone: bool = False  # a time of the table so far had no zone of its own


def zone_of(table: Table, columns: dict[str, int], options: Options) -> ZoneInfo:
    in_utc = normal(table.header[columns["started_at"]]).endswith("utc")
    return ZoneInfo("UTC" if in_utc else options.timezone or "UTC")


def read_rows(table: Table, columns: dict[str, int], context: Context) -> Iterator[Row]:
    def column_cells(*names: str) -> Iterator[tuple[int, str]]:
        positions = [columns[name] for name in names if name in columns]
        for line, cells in table.rows() if positions else ():
            yield from ((line, cells[at]) for at in positions if at < len(cells))

    @cache
    def day_first() -> bool:
        chosen = context.options.day_first
        return settle_day_first(column_cells(*TIME_COLUMNS)) if chosen is None else chosen

    times = TimeReader(zone_of(table, columns, context.options), day_first)
    unit = unit_in_header(table.header[columns["duration"]]) if "duration" in columns else None
    if normal(table.header[columns["started_at"]]) == "submit" and unit is None:
        # Nextflow's raw trace gives both its times and its durations in milliseconds.
        unit = 0.001 if any(re.fullmatch(r"\d{13}", it) for _, it in column_cells("started_at")) else None
    mark = settle_decimal_mark((text for _, text in column_cells("duration", "weight")), table.separator)
    for line, raw in table.rows():
        context.advance(READING_SHARE * line / table.last_line)
        cells = {
            name: text
            for name, at in columns.items()
            if at < len(raw) and (text := raw[at]) and (name in NAME_COLUMNS or not _is_nothing(name, text))
        }
        if _is_sum(raw, timed="started_at" in cells):
            context.note(f"line {line} is a total, not a task, and is left out")
            continue
        try:
            if len(raw) == 1 and not table.sheet:
                raise Refusal(f"{quote(raw[0])} is not a row of the table: it has only one cell")
            if "exit_code" in cells and "state" not in cells:
                cells["state"] = read_code(cells["exit_code"], table.header[columns["exit_code"]])
            yield _row(line, cells, times, mark, unit)
        except Refusal as refusal:
            raise Refusal(f"line {line}: {refusal}") from None


def _is_nothing(column: str, text: str) -> bool:
    if column in ("group", "connection", "iteration", "state", "message") and text.lower() in (
        "na",
        "unknown",
    ):
        return False
    return text.lower() in NOTHING


def _is_sum(raw: list[str], timed: bool) -> bool:
    """A task may be called "total" or "sum", but then it has a start."""
    first = next(cell for cell in raw if cell).lower().rstrip(":")
    return first == "grand total" or (first in SUMS and not timed)


def _row(line: int, cells: dict[str, str], times: TimeReader, mark: str | None, unit: float | None) -> Row:
    state = read_state(cells["state"]) if "state" in cells else None
    day = cells.get("started_day") or cells.get("date", "")
    start = times.moment(cells["started_at"], day) if "started_at" in cells else None
    end = None
    if "finished_at" in cells:
        end = times.moment(
            cells["finished_at"], cells.get("finished_day") or day or _day_of(start, times), start
        )
    elif start and "duration" in cells:
        end = start + dt.timedelta(seconds=_seconds(cells, mark, unit))
    try:
        check_span(start, end)
    except Refusal:
        raise Refusal(
            f"the end, {quote(cells['finished_at'])}, is before its start, {quote(cells['started_at'])}"
        ) from None
    queued = times.moment(cells["queued_at"], day) if start and "queued_at" in cells else None
    if start and end and "realtime" in cells:
        queued = start
        start = max(start, end - dt.timedelta(seconds=read_duration(cells["realtime"], mark, unit or 1)))
    if state in NEVER_RAN and (start == end or state != "skipped"):
        start = end = None  # such times say when the scheduler decided, not when the task ran
    return Row(
        line=line,
        task=_task_name(cells),
        cells=cells,
        state=state,
        start=start,
        end=None if state == "running" else end,
        queued=queued if start else None,
        date=times.day(cells["date"]) if "date" in cells else None,
        weight=read_number(cells["weight"], mark) if "weight" in cells else None,
        day_assumed=start is not None and "started_day" not in cells and is_time_of_day(cells["started_at"]),
        in_zone=times.has_used_zone,
    )


def _seconds(cells: dict[str, str], mark: str | None, unit: float | None) -> float:
    text = cells["duration"]
    if (
        unit is None
        and re.fullmatch(r"\d{5}[.,]\d+", cells["started_at"])
        and re.fullmatch(r"0[.,]\d+", text)
    ):
        raise Refusal(
            f"beside a spreadsheet's day number, the duration {quote(text)} could be days or seconds;"
            " name the unit in the header, as in Duration (days)"
        )
    return read_duration(text, mark, unit or 1)


def _day_of(start: dt.datetime | None, times: TimeReader) -> str:
    return start.astimezone(times.zone).date().isoformat() if start else ""


def _task_name(cells: dict[str, str]) -> str:
    name = "/".join(cells[part] for part in ("task", "step") if part in cells)
    if not name:
        raise Refusal("the task has no name")
    index = cells.get("map_index", "").removesuffix(".0")
    return f"{name}[{index}]" if index.isdecimal() else name

"""Reads each row of the table into an attempt."""

import datetime as dt
from collections.abc import Iterator
from dataclasses import dataclass
from zoneinfo import ZoneInfo

from monitor.documents.validation import check_span
from monitor.refusals import Refusal, quote
from monitor.sources.context import Context
from monitor.sources.csv.cells import NOTHING, read_duration, read_number, read_state, settle_decimal_mark
from monitor.sources.csv.table import Table
from monitor.sources.csv.times import TimeReader, is_time_of_day, settle_day_first

TIME_COLUMNS = ("started_at", "finished_at", "queued_at", "date", "started_day", "finished_day")
NAME_COLUMNS = frozenset({"task", "step", "scenario", "run"})  # in these, "None" or "NA" is a name
NEVER_RAN = frozenset({"skipped", "waiting", "held"})
SUMS = frozenset({"total", "totals", "grand total", "sum"})


@dataclass(slots=True)
class Row:
    line: int
    task: str
    cells: dict[str, str]  # the filled ones, by our name for their column
    state: str | None
    start: dt.datetime | None
    end: dt.datetime | None
    queued: dt.datetime | None
    date: dt.date | None
    weight: float | None
    day_assumed: bool  # its start had no date of its own


def read_rows(table: Table, columns: dict[str, int], context: Context) -> Iterator[Row]:
    def column_cells(*names: str) -> Iterator[tuple[int, str]]:
        positions = [columns[name] for name in names if name in columns]
        for line, cells in table.rows() if positions else ():
            yield from ((line, cells[at]) for at in positions if at < len(cells))

    day_first = context.options.day_first
    if day_first is None:
        day_first = settle_day_first(column_cells(*TIME_COLUMNS))
    times = TimeReader(ZoneInfo(context.options.timezone or "UTC"), day_first)
    mark = settle_decimal_mark((text for _, text in column_cells("duration", "weight")), table.separator)
    for line, raw in table.rows():
        cells = {
            name: text
            for name, at in columns.items()
            if at < len(raw) and (text := raw[at]) and (name in NAME_COLUMNS or not _is_nothing(name, text))
        }
        if "started_at" not in cells and _is_sum(raw):
            context.note(f"line {line} is a total, not a task, and is left out")
            continue
        try:
            if len(raw) == 1:
                raise Refusal(f"{quote(raw[0])} is not a row of the table: it has only one cell")
            yield _row(line, cells, times, mark)
        except Refusal as refusal:
            raise Refusal(f"line {line}: {refusal}") from None


def _is_nothing(column: str, text: str) -> bool:
    return text.lower() in NOTHING and not (text == "NA" and column in ("group", "connection", "iteration"))


def _is_sum(raw: list[str]) -> bool:
    return next(cell for cell in raw if cell).lower().rstrip(":") in SUMS


def _row(line: int, cells: dict[str, str], times: TimeReader, mark: str | None) -> Row:
    state = read_state(cells["state"]) if "state" in cells else None
    day = cells.get("started_day") or cells.get("date", "")
    start = times.moment(cells["started_at"], day) if "started_at" in cells else None
    end = None
    if "finished_at" in cells:
        end = times.moment(
            cells["finished_at"], cells.get("finished_day") or day or _day_of(start, times), start
        )
    elif start and "duration" in cells:
        end = start + dt.timedelta(seconds=read_duration(cells["duration"], mark))
    try:
        check_span(start, end)
    except Refusal:
        raise Refusal(
            f"the end, {quote(cells['finished_at'])}, is before its start, {quote(cells['started_at'])}"
        ) from None
    if state in NEVER_RAN and (start == end or state != "skipped"):
        start = end = None  # such times say when the scheduler decided, not when the task ran
    return Row(
        line=line,
        task=_task_name(cells),
        cells=cells,
        state=state,
        start=start,
        end=None if state == "running" else end,
        queued=times.moment(cells["queued_at"], day) if start and "queued_at" in cells else None,
        date=times.day(cells["date"]) if "date" in cells else None,
        weight=read_number(cells["weight"], mark) if "weight" in cells else None,
        day_assumed=start is not None and "started_day" not in cells and is_time_of_day(cells["started_at"]),
    )


def _day_of(start: dt.datetime | None, times: TimeReader) -> str:
    return start.astimezone(times.zone).date().isoformat() if start else ""


def _task_name(cells: dict[str, str]) -> str:
    name = "/".join(cells[part] for part in ("task", "step") if part in cells)
    if not name:
        raise Refusal("the task has no name")
    index = cells.get("map_index", "").removesuffix(".0")
    return f"{name}[{index}]" if index.isdecimal() else name

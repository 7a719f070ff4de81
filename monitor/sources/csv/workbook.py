"""The sheets of an .xlsx workbook, as tables."""

import datetime as dt
import io
import warnings
from contextlib import closing
from functools import partial
from itertools import islice
from zipfile import ZipFile

from monitor.lib.refusals import MAX_FILE_BYTES, Refusal
from monitor.sources.csv.table import LINES_ABOVE_HEADER, HeaderScore, Table

SIGNATURE = b"PK\x03\x04"
MOST_ROWS = 1_048_576  # of a sheet, by the format

Rows = list[tuple[int, list[str]]]


def sheet_tables(data: bytes, score: HeaderScore) -> list[Table]:
    """Of the sheets that are neither hidden nor empty."""
    try:
        sheets = _sheets(data)
    except Refusal:
        raise
    except Exception:  # each part of a damaged workbook fails in a way of its own
        raise Refusal(
            "it is not a sound .xlsx workbook; save a spreadsheet as .xlsx or CSV, and unpack an archive"
        ) from None
    if not (tables := [_table(name, rows, score) for name, rows in sheets.items() if rows]):
        raise Refusal("it is empty")
    return tables


def _sheets(data: bytes) -> dict[str, Rows]:
    from openpyxl import load_workbook  # most installations never need its memory

    if sum(it.file_size for it in ZipFile(io.BytesIO(data)).infolist()) > MAX_FILE_BYTES:
        raise Refusal(f"a workbook may hold at most {MAX_FILE_BYTES // 10**9} GB once unpacked; split it")
    sheets = {}
    with (
        warnings.catch_warnings(action="ignore"),  # of styles and extensions that it does not read
        closing(load_workbook(io.BytesIO(data), read_only=True, data_only=True)) as book,
    ):
        for sheet in (it for it in book.worksheets if it.sheet_state == "visible"):
            sheet.reset_dimensions()  # some programs state them wrongly
            rows = enumerate(islice(sheet.iter_rows(values_only=True), MOST_ROWS), 1)
            sheets[sheet.title] = [(line, cells) for line, row in rows if (cells := _cells(row))]
    return sheets


def _table(name: str, rows: Rows, score: HeaderScore) -> Table:
    at = max(range(min(len(rows), LINES_ABOVE_HEADER)), key=lambda it: score(rows[it][1]))
    line, header = rows[at]
    return Table(header, line, partial(iter, rows[at + 1 :]), rows[-1][0], sheet=name)


def _cells(row: tuple[object, ...]) -> list[str]:
    cells = list(map(_text, row))
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _text(value: object) -> str:
    match value:
        case None:
            return ""
        case dt.datetime():
            return value.isoformat(" ").removesuffix(" 00:00:00")
        case dt.timedelta():
            return f"{value.total_seconds():f} s"
        case float() if value.is_integer():
            return str(int(value))
    return str(value).strip()

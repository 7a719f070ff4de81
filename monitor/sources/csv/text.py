"""The table in a text file, as people really save it."""

import csv
import io
import re
from functools import partial
from itertools import islice

import chardet
from chardet import EncodingEra

from monitor.lib.refusals import MAX_FILE_BYTES, Refusal, quote
from monitor.sources.csv.table import LINES_ABOVE_HEADER, HeaderScore, Records, Table

SEPARATORS = ",;\t|"

csv.field_size_limit(MAX_FILE_BYTES)


def text_table(data: bytes, score: HeaderScore) -> Table:
    text, encoding = _text(data)
    readings = [
        ([cell.strip() for cell in cells], separator, number, line.end())
        for number, line in enumerate(islice(re.finditer(r"[^\n]*\n?", text), LINES_ABOVE_HEADER), 1)
        for separator in SEPARATORS
        for cells in csv.reader([line[0]], delimiter=separator, skipinitialspace=True)
    ]
    best = max(readings, key=lambda it: score(it[0]), default=None)
    if best is None or not any(score(best[0])):
        raise Refusal("it is empty")
    header, separator, line, end = best
    is_sure = text.isascii() or encoding.lower().startswith("utf")
    records = partial(_records, text[end:], separator, len(header), line)
    return Table(header, line, records, text.count("\n") + 1, separator, None if is_sure else encoding)


def _records(text: str, separator: str, width: int, header_line: int) -> Records:
    stream, line = io.StringIO(text), header_line + 1
    reader = csv.reader(stream, delimiter=separator, skipinitialspace=separator != "\t")
    for cells in reader:
        cells = [cell.strip() for cell in cells]
        if any(cells[width:]):
            extra = next(cell for cell in cells[width:] if cell)
            raise Refusal(
                f"line {line}: it has more cells than the header, from {quote(extra)} on;"
                f" put a value with {separator!r} in it between double quotes"
            )
        is_last_and_long = header_line + reader.line_num > line and stream.tell() == len(text)
        if is_last_and_long and not _quotes_close(text.split("\n", line - header_line - 1)[-1], separator):
            raise Refusal(f"line {line}: a double quote opens here and never closes")
        yield line, cells
        line = header_line + reader.line_num + 1


def _text(data: bytes) -> tuple[str, str]:
    guess = chardet.detect(
        data,
        max_bytes=len(data) or 1,
        encoding_era=EncodingEra.MODERN_WEB,
        prefer_superset=True,
        exclude_encodings=["big5"],  # it claims Western files that have only a few accents
    )
    encoding = guess["encoding"] or "utf-8"
    try:
        return io.TextIOWrapper(io.BytesIO(data), encoding=encoding).read(), encoding
    except UnicodeError:
        raise Refusal(
            "it is not a text file; save a spreadsheet as .xlsx or CSV, and unpack an archive"
        ) from None


def _quotes_close(rest: str, separator: str) -> bool:
    """One that never does would swallow all later rows without a word."""
    return len(list(csv.reader(io.StringIO(f"{rest}\nend"), delimiter=separator, skipinitialspace=True))) > 1

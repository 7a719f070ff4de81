"""Finds the header and the rows of a table, as people really save it."""

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

import chardet
from chardet import EncodingEra

from monitor.refusals import MAX_FILE_BYTES, Refusal, quote

SEPARATORS = ",;\t|"
LINES_ABOVE_HEADER = 50
# What psql, sqlcmd and the like print under the header and after the last row.
DECORATION = re.compile(r"[-=+` ]+|\(?\d+ rows?( affected| selected)?\.?\)?", re.IGNORECASE)

csv.field_size_limit(MAX_FILE_BYTES)


def normal(header: str) -> str:
    return re.sub(r"[\W_]+", "", header.casefold())


@dataclass(frozen=True, slots=True)
class Table:
    text: str
    encoding: str
    separator: str
    header: list[str]
    header_end: int  # an offset in `text`
    header_line: int

    def position(self, names: Sequence[str]) -> int | None:
        """Of the first of these columns that is there."""
        headers = [normal(cell) for cell in self.header]
        for name in map(normal, names):
            if headers.count(name) > 1:
                raise Refusal(
                    f"line {self.header_line}:"
                    f" two columns are called {quote(self.header[headers.index(name)])}"
                )
            if name in headers:
                return headers.index(name)
        return None

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Each row with its line. Rows may be shorter than the header, where their last cells are empty."""
        stream = io.StringIO(self.text[self.header_end :])
        reader = csv.reader(stream, delimiter=self.separator, skipinitialspace=self.separator != "\t")
        width, line = len(self.header), self.header_line + 1
        for cells in reader:
            cells = [cell.strip() for cell in cells]
            if any(cells[width:]):
                extra = next(cell for cell in cells[width:] if cell)
                raise Refusal(
                    f"line {line}: it has more cells than the header, from {quote(extra)} on;"
                    f" put a value with {self.separator!r} in it between double quotes"
                )
            if (
                self.header_line + reader.line_num > line
                and stream.tell() == len(self.text) - self.header_end
            ):
                _check_quotes_close(self.text, line, self.separator)
            filled = "".join(cells)
            if filled and cells != self.header and not DECORATION.fullmatch(filled):
                yield line, cells
            line = self.header_line + reader.line_num + 1


def open_table(data: bytes, wanted: Mapping[str, Sequence[str]]) -> Table:
    """The header is the first line with the most of the `wanted` columns, each given with its spellings."""
    text, encoding = _text(data)
    spellings = [set(map(normal, names)) for names in wanted.values()]
    best: Table | None = None
    best_score = (-1, 0)
    for number, line in enumerate(islice(re.finditer(r"[^\n]*\n?", text), LINES_ABOVE_HEADER), 1):
        for separator in SEPARATORS:
            cells = [
                cell.strip()
                for cell in next(csv.reader([line[0]], delimiter=separator, skipinitialspace=True), [])
            ]
            headers = set(map(normal, cells)) - {""}
            score = (sum(not headers.isdisjoint(names) for names in spellings), len(headers) > 1)
            if headers and (score > best_score or best is None):
                best, best_score = Table(text, encoding, separator, cells, line.end(), number), score
    if best is None:
        raise Refusal("it is empty")
    return best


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
        raise Refusal("it is not a text file; save a spreadsheet as CSV, and unpack an archive") from None


def _check_quotes_close(text: str, line: int, separator: str) -> None:
    """A quote that never closes would swallow all later rows without a word."""
    rest = text.split("\n", line - 1)[-1]
    if len(list(csv.reader(io.StringIO(f"{rest}\nend"), delimiter=separator, skipinitialspace=True))) == 1:
        raise Refusal(f"line {line}: a double quote opens here and never closes")

"""A table of text cells, wherever it came from: its header and its rows."""

import hashlib
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from monitor.lib.refusals import Refusal, quote

LINES_ABOVE_HEADER = 50
# What psql, sqlcmd and the like print under the header and after the last row.
DECORATION = re.compile(r"[-=+` ]+|\(?\d+ rows?( affected| selected)?\.?\)?", re.IGNORECASE)

Records = Iterator[tuple[int, list[str]]]  # each with its line


def normal(header: str) -> str:
    return re.sub(r"[\W_]+", "", header.casefold())


def signature(header: Sequence[str]) -> str:
    """The same for all tables with these headers."""
    return hashlib.sha256(" ".join(map(normal, header)).encode()).hexdigest()[:32]


@dataclass(frozen=True, slots=True)
class Table:
    header: list[str]
    header_line: int
    records: Callable[[], Records]  # all that lie below the header
    last_line: int
    separator: str = ","
    guessed_encoding: str | None = None
    sheet: str | None = None
    totals: Collection[int] = ()  # the lines that sum up a job's steps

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

    def rows(self) -> Records:
        """Rows may be shorter than the header, where their last cells are empty."""
        for line, cells in self.records():
            filled = "".join(cells)
            if filled and cells != self.header and not DECORATION.fullmatch(filled):
                yield line, cells

    def column(self, position: int) -> Iterator[str]:
        return (cells[position] for _, cells in self.rows() if position < len(cells) and cells[position])


class HeaderScore:
    """A header is the first line with the best score: one that we have seen before, or with most of ours."""

    def __init__(self, wanted: Mapping[str, Sequence[str]], known: Collection[str] = ()) -> None:
        self._spellings, self._known = [set(map(normal, names)) for names in wanted.values()], known

    def __call__(self, cells: list[str]) -> tuple[bool, int, int]:
        headers = set(map(normal, cells)) - {""}
        ours = sum(not headers.isdisjoint(names) for names in self._spellings)
        return signature(cells) in self._known, ours, min(len(headers), 2)

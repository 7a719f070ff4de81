"""An attempt's log as text, and the line in it that says what went wrong."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from monitor.lib.wording import without_colours
from monitor.models import Attempt, Run

LONGEST_LOG = 256_000  # characters, from its end
LINES_SEARCHED, LONGEST_LINE, MOST_DETAIL = 300, 500, 3
STAMP = re.compile(r"\[?(\d{4}-\d\d-\d\d[T ])?\d\d:\d\d:\d\d[\d.,:+Z]*\]? {0,2}")
TRACEBACK = "Traceback (most recent call last)"
# From the surest sign to the vaguest.
ERRORS = (
    re.compile(
        r"\b(ERROR|FATAL|CRITICAL|PANIC|SEVERE)\b(?!=)|\b\w*(Error|Exception)(:| in \w+ |$)|\bFailure in \w+ "
        r"|(?i:(^|: )(error|fatal|panic):)"
    ),
    re.compile(
        r"(?i)(?<!\bno )(?<!\b0 )\b(error|failed|failure|denied|refused|timed out|cannot|can't|could not"
        r"|couldn't|unable to|no such|no space left|not found|out of memory|killed|segmentation fault)"
        r"\b(?!=0|: 0\b)"
    ),
)
SUMMARY = re.compile(
    r"(?i)Completed with \d|Done\. PASS=|\d+ of \d+ |.*exit(ed)?( with)?( return)? (code|status)"
)
BESIDE_THE_POINT = re.compile(r"compiled (code|SQL) at |at \S+\(|\^+$")


@dataclass(frozen=True, slots=True)
class Log:
    lines: list[str]
    error_at: int | None = None  # the position of a line
    is_cut: bool = False

    @classmethod
    def of(cls, lines: Sequence[str], error_at: int | None, is_cut: bool = False) -> "Log":
        """Its end, as plain text."""
        kept, room = list[str](), LONGEST_LOG
        for line in reversed(lines):
            if room <= 0:
                break
            kept.append(as_shown(line)[-room:])
            room -= len(line) + 1
        dropped = len(lines) - len(kept)
        at = error_at - dropped if error_at is not None and error_at >= dropped else None
        return cls(kept[::-1], at, is_cut or room < 0 or dropped > 0)


class Logs(ABC):
    """Where a source keeps its logs."""

    @abstractmethod
    def are_kept_of(self, run: Run) -> bool:
        """Asks nothing of the source."""

    @abstractmethod
    def read(self, attempt: Attempt) -> Log:
        """Raises a Refusal that names the cause. It must not hold a database connection while it waits."""


def as_shown(line: str) -> str:
    """A progress bar writes over itself."""
    return without_colours(line).rstrip("\r").rpartition("\r")[2].replace("\x00", "␀")


def find_error(lines: Sequence[str]) -> int | None:
    """In the output of a command that failed: the last of the surest kind, or else its last line."""
    first = max(len(lines) - LINES_SEARCHED, 0)
    said = [(at, text) for at in range(first, len(lines)) if (text := _words(lines[at])).strip()]
    telling = [(at, text) for at, text in said if not SUMMARY.match(text.strip())]
    raised = [at for at, text in telling if text.endswith(f"{TRACEBACK}:")]
    end = next((at for at, text in telling if at > raised[-1] and text[0] != " "), None) if raised else None
    for pattern in ERRORS:
        found = [at for at, text in telling if pattern.search(text)]
        # What comes right after a traceback only repeats it. One that the command went on from was handled.
        went_on = end and found and any(end < at < found[-1] and at not in found for at, _ in telling)
        if (end and not went_on) or found:
            return end if end and not went_on else found[-1]
    return (telling or said)[-1][0] if said else None


def line_with(message: str | None, lines: Sequence[str]) -> int | None:
    """The last that has the first line of an attempt's message."""
    wanted = (message or "").partition("\n")[0].strip()
    return next((at for at in reversed(range(len(lines))) if wanted and wanted in lines[at]), None)


def error_text(lines: Sequence[str], at: int) -> str:
    """With the indented lines below it, where dbt and many others put the cause."""
    found = [_words(lines[at]).strip()]
    for line in map(_words, lines[at + 1 : at + 1 + MOST_DETAIL]):
        if not line.startswith((" ", "\t")) or not line.strip() or BESIDE_THE_POINT.match(line.strip()):
            break
        found.append(line.strip())
    return "\n".join(found)


def _words(line: str) -> str:
    text = as_shown(line[-20 * LONGEST_LINE :])[:LONGEST_LINE]
    return text[stamp.end() :] if (stamp := STAMP.match(text)) else text

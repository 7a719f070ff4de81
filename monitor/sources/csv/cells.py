"""States, numbers and durations, as schedulers write them."""

import re
from collections.abc import Iterable
from functools import lru_cache

from monitor.lib.refusals import Refusal, quote
from monitor.sources.csv.table import normal

NOTHING = frozenset(
    {"", "-", "--", "–", "—", "null", "none", "nan", "nat", "n/a", "na", "#n/a", "\\n", "(null)", "unknown"}
)

STATE_WORDS = {
    "finished": "finished, success, succeeded, successful, ok, ended ok, complete, completed, done,"
    " pass, passed, su",
    "warning": "warning, warnings, warn, succeeded with warnings, completed with warnings",
    "error": "error, errored, failed, fail, failure, ended not ok, not ok, nok, abend, abended, crashed, fa,"
    " node fail, out of memory",
    "retrying": "retry, retrying, retried, up for retry",
    "timeout": "timeout, timed out",
    "lost": "lost",
    "cancelled": "cancelled, canceled, aborted, killed, terminated, stopped, te",
    "running": "running, executing, in progress, started, active, deferred, up for reschedule, ru",
    "skipped": "skipped, skip, cached, removed",
    "held": "held, hold, on hold, paused",
    "resolved": "resolved, resolved manually",
    "waiting": "waiting, wait, pending, queued, scheduled, submitted, not started, blocked,"
    " upstream failed, wait condition, wait resource",
}
STATES = {normal(word): state for state, words in STATE_WORDS.items() for word in words.split(",")}

OF_FAILURE = {"failed", "failure", "fail", "error", "abend", "exit", "exitcode", "rc", "maxrc", "returncode"}
OF_SUCCESS = {"success", "succeeded", "successful", "ok", "passed"}
TRUTHS = {**dict.fromkeys(("true", "yes", "y"), True), **dict.fromkeys(("false", "no", "n"), False)}

UNITS = {
    **dict.fromkeys(("ms", "msec", "millisecond", "milliseconds"), 0.001),
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), 86400),
}
AMOUNT_WITH_UNIT = re.compile(r"(\d+(?:[.,]\d+)?) ?([a-z]+)[, ]*")
HOURS_MINUTES_SECONDS = re.compile(r"(\d+):([0-5]?\d):([0-5]?\d(?:[.,]\d+)?)")
THOUSANDS_OR_DECIMALS = re.compile(r"[1-9]\d{0,2}([.,])\d{3}")
LONGEST = 1e9


def read_state(text: str) -> str:
    if (state := STATES.get(normal(text.partition(" by ")[0]))) is None:
        raise Refusal(
            f"{quote(text)} is not a known state; use a word such as success, failed, running or skipped"
        )
    return state


@lru_cache
def words_of(header: str) -> tuple[str, ...]:
    return tuple(re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header).lower()))


def read_code(text: str, header: str) -> str:
    """The state that an exit code, an error or a flag stands for. The header says which way a flag points."""
    is_of_success = not OF_SUCCESS.isdisjoint(words_of(header))
    if (truth := TRUTHS.get(text.lower())) is None:
        truth = not re.fullmatch(r"0+(\.0+)?", text)
    elif not is_of_success and OF_FAILURE.isdisjoint(words_of(header)):
        raise Refusal(f"{quote(text)} could be a success or a failure; call its column success, or failed")
    return "finished" if truth == is_of_success else "error"


def settle_decimal_mark(cells: Iterable[str], separator: str) -> str | None:
    """Whether the file's numbers have a decimal point or comma; None if it does not show."""
    for text in cells:
        number = re.fullmatch(r"[\d.,]*\d([.,])\d+", text)
        if number and not THOUSANDS_OR_DECIMALS.fullmatch(text) and text.count(number[1]) == 1:
            return number[1]
    # Semicolons are what spreadsheets separate with where the comma marks decimals.
    return None if separator == ";" else ""


def read_number(text: str, mark: str | None = "") -> float:
    """With `mark` empty, a point is taken for the decimal mark, as programs write it, but a comma is not."""
    digits = re.sub(r"(?<=\d)[\s'’](?=\d{3})", "", text)
    if (doubt := THOUSANDS_OR_DECIMALS.fullmatch(digits)) and not mark and (doubt[1] == "," or mark is None):
        raise Refusal(
            f"the {doubt[1]!r} in {quote(text)} could mark thousands or decimals;"
            " write it with two or four decimals, or with no mark"
        )
    grouped = re.fullmatch(r"[1-9]\d{0,2}([.,])\d{3}(\1\d{3})*((?!\1)[.,]\d*)?", digits)
    if grouped and (not doubt or doubt[1] != (mark or ".")):
        digits = digits.replace(grouped[1], "")
    digits = digits.replace(",", ".")
    if not re.fullmatch(r"\+?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", digits) or float(digits) > LONGEST:
        raise Refusal(f"{quote(text)} is not a number between 0 and {LONGEST:,.0f}")
    return float(digits)


def unit_in_header(header: str) -> float | None:
    """The seconds in the unit that "Duration (min)" or "elapsed_ms" names."""
    words = words_of(header)
    return UNITS.get(words[-1]) if words else None


def read_duration(text: str, mark: str | None = "", unit: float = 1) -> float:
    """Seconds, from "318", "5m 18s", "0:05:18", "1 day 02:00:00" or "PT5M18S"."""
    rest, seconds = text.lower(), 0.0
    if not re.search(r"[a-df-z:]", rest):
        rest = f"{read_number(text, mark) * unit:f} s"
    rest = re.sub(r"^\+?(\d+)[ -](?=\d+:\d+:)", r"\1 days ", rest)  # as Oracle and Slurm write days
    if re.fullmatch(r"\d+:\d\d([.,]\d+)?", rest):
        raise Refusal(f"the duration {quote(text)} could be hours or minutes; write it as h:mm:ss")
    if re.fullmatch(r"p(\d+d)?(t.+)?", rest):
        rest = rest[1:].replace("t", " ").strip()
    while (part := AMOUNT_WITH_UNIT.match(rest)) and part[2] in UNITS:
        seconds, rest = seconds + float(part[1].replace(",", ".")) * UNITS[part[2]], rest[part.end() :]
    if clock := HOURS_MINUTES_SECONDS.fullmatch(rest):
        seconds = seconds + float(clock[1]) * 3600 + int(clock[2]) * 60 + float(clock[3].replace(",", "."))
        rest = ""
    if rest or seconds > LONGEST:
        raise Refusal(f"{quote(text)} is not a duration that can be read, such as 318, 5m 18s or 0:05:18")
    return seconds

"""Dates and times, in the spellings that schedulers and spreadsheets use. Nothing is guessed."""

import re
from collections.abc import Callable, Iterable
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from functools import lru_cache

from monitor.documents.validation import YEARS
from monitor.lib.refusals import Refusal, quote

NUMBER = re.compile(r"\d+([.,]\d+)?")
DAY_AND_MONTH = re.compile(r"(?<![\d./:-])(\d\d?)([./-]) ?(\d\d?)\2 ?(\d{4}|\d\d)(?![\d:])")
YEAR_FIRST = re.compile(r"(\d{4})[./-]? ?(\d\d?)[./-]? ?(\d\d?)\.?")
CLOCK = re.compile(
    r"(?<![\d.:])(?P<hour>\d\d?)(?::|(?<=\s\d\d)\.(?=\d\d\.\d\d(?!\d)))(?P<minute>\d\d)"
    r"(?:[:.](?P<second>\d\d)(?:[.,:](?P<fraction>\d+))?)?(?![\d.,]\d|\.)"
    r"(?:\s*(?P<half>[ap])\.?m\b\.?)?"
    r"(?:\s*(?P<name>[a-z]{1,5}\b)?\s*(?:(?P<sign>[+-])(?P<hours>\d\d?):?(?P<minutes>\d\d)?\b)?)",
    re.IGNORECASE,
)
MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
FILLER = re.compile(r"(mon|tue|wed|thu|fri|sat|sun)[a-z]*|st|nd|rd|th|of|at|t")
SPREADSHEET_EPOCH = datetime(1899, 12, 30)  # noqa: DTZ001
UNIX_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def settle_day_first(cells: Iterable[tuple[int, str]]) -> bool:
    """Whether the file writes the day before the month, from all its dates with their lines."""
    proof: dict[bool, tuple[int, str]] = {}
    ambiguous = None
    for line, text in cells:
        if text[4:5] != "-" and (found := DAY_AND_MONTH.search(CLOCK.sub("", text))):
            first, second = int(found[1]), int(found[3])
            if max(first, second) > 12:
                proof.setdefault(first > 12, (line, text))
            elif first != second:
                ambiguous = ambiguous or text
    if len(proof) == 2:
        (line, text), (other_line, other) = proof[True], proof[False]
        raise Refusal(
            f"{quote(text)} on line {line} has the day first, but {quote(other)} on line {other_line} has not"
        )
    if ambiguous and not proof:
        raise Refusal(
            f"nothing in the file says whether {quote(ambiguous)}"
            " has the day or the month first; pass --day-first or --month-first"
        )
    return True in proof


class TimeReader:
    def __init__(self, zone: tzinfo, day_first: Callable[[], bool]) -> None:
        """`day_first` is asked only for a date that needs it, since it may read the whole file."""
        self.zone, self.day_first = zone, day_first
        self.has_used_zone = False

    def day(self, text: str) -> date:
        return self.as_written(text).date()

    def moment(self, text: str, day: str = "", not_before: datetime | None = None) -> datetime:
        """In UTC. `day` completes a bare time of day; `not_before` is the start, when this is an end."""
        written = self.as_written(text, day)
        if written.tzinfo:
            return written.astimezone(UTC)
        readings, self.has_used_zone = [written], True
        if not_before:
            # An end that seems to precede its start lies in the hour that was repeated, or past midnight.
            readings.append(written.replace(fold=1))
            if is_time_of_day(text) and not_before - self._in_utc(written) > timedelta(hours=1):
                readings.append(written + timedelta(days=1))
        moments = [self._in_utc(reading) for reading in readings]
        return next((moment for moment in moments if not_before and moment >= not_before), moments[0])

    def as_written(self, text: str, day: str = "") -> datetime:
        try:
            written = self._parse(text, day)
        except (ValueError, OverflowError):
            raise Refusal(
                f"{quote(text)} is not a date and time that can be read, such as 2026-03-14 01:00:00"
            ) from None
        if written.year not in YEARS:
            raise Refusal(f"{quote(text)} should lie between 1970 and 2199")
        return written

    def _in_utc(self, local: datetime) -> datetime:
        return local.replace(tzinfo=self.zone).astimezone(UTC)

    def _parse(self, text: str, day: str) -> datetime:
        if NUMBER.fullmatch(text):
            return _from_number(text.replace(",", "."))
        try:
            return datetime.fromisoformat(text)
        except ValueError:
            clock = CLOCK.search(text)
        if clock is None:
            return datetime.combine(_date(text, self.day_first), time())
        if rest := f"{text[: clock.start()]} {text[clock.end() :]}".strip():
            its_day = _date(rest, self.day_first)
        elif day:
            its_day = self.day(day)
        else:
            raise Refusal(f"{quote(text)} has no date; add a `date` column")
        local = datetime.combine(its_day, _time(clock))
        return self._with_zone(local, clock, text)

    def _with_zone(self, local: datetime, clock: re.Match[str], text: str) -> datetime:
        name = (clock["name"] or "").upper()
        if clock["sign"]:
            offset = timedelta(hours=int(clock["hours"]), minutes=int(clock["minutes"] or 0))
            return local.replace(tzinfo=timezone(-offset if clock["sign"] == "-" else offset))
        if name in ("Z", "UTC", "GMT"):
            return local.replace(tzinfo=UTC)
        if not name:
            return local
        # Abbreviations such as CST mean several zones, so only those of the chosen zone are taken.
        for fold in (0, 1):
            if (zoned := local.replace(tzinfo=self.zone, fold=fold)).tzname() == name:
                return zoned
        raise Refusal(
            f"{quote(text)} names the zone {name}; pass a --timezone that uses it,"
            " such as Europe/Prague for CET"
        )


def is_time_of_day(text: str) -> bool:
    return len(text) < 24 and CLOCK.fullmatch(text) is not None


def _from_number(text: str) -> datetime:
    whole = text.partition(".")[0]
    # A spreadsheet counts days, in a float that is exact to well under a millisecond.
    if len(whole) == 5 and whole >= "25569":
        return SPREADSHEET_EPOCH + timedelta(milliseconds=round(float(text) * 86_400_000))
    if len(text) in (8, 12, 14) and text == whole:
        return datetime.fromisoformat(f"{text[:8]}T{text[8:] or '00'}")
    if len(whole) in (10, 13, 16, 19):  # seconds, down to nanoseconds, since 1970
        return UNIX_EPOCH + timedelta(microseconds=int(text.replace(".", "").ljust(16, "0")[:16]))
    raise ValueError


def _time(clock: re.Match[str]) -> time:
    hour = int(clock["hour"])
    if clock["half"]:
        if not 1 <= hour <= 12:
            raise ValueError
        hour = hour % 12 + (12 if clock["half"] in "pP" else 0)
    microseconds = int((clock["fraction"] or "").ljust(6, "0")[:6])
    return time(hour, int(clock["minute"]), int(clock["second"] or 0), microseconds)


@lru_cache(maxsize=1024)
def _date(text: str, day_first: Callable[[], bool]) -> date:
    words = [word for word in re.findall(r"[^\W\d]+|\d+", text.lower()) if not FILLER.fullmatch(word)]
    names = [word for word in words if not word.isdecimal()]
    numbers = [word for word in words if word.isdecimal()]
    if len(names) == 1 and len(numbers) == 2 and len(names[0]) >= 3:
        month = [name.startswith(names[0]) for name in MONTHS].index(True) + 1
        day, year = reversed(numbers) if len(numbers[0]) == 4 else numbers
        return date(_year(year), month, int(day))
    if not names and (found := DAY_AND_MONTH.search(text)) and len(numbers) == 3:
        if found[2] == "-" and len(found[4]) == 2:
            raise Refusal(f"{quote(text)} could have its year first or last; write the year in four digits")
        day, month_text = (found[1], found[3]) if day_first() else (found[3], found[1])
        return date(_year(found[4]), int(month_text), int(day))
    if not names and (found := YEAR_FIRST.fullmatch("-".join(numbers))):
        return date(int(found[1]), int(found[2]), int(found[3]))
    raise ValueError


def _year(text: str) -> int:
    return int(text) + (0 if len(text) > 2 else 2000 if int(text) < 70 else 1900)

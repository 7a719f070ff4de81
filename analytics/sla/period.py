"""The days that a report covers."""

from calendar import monthrange
from dataclasses import dataclass
from datetime import date, timedelta

from django.utils import timezone

from monitor.documents.validation import YEARS
from monitor.lib.refusals import Refusal, quote


@dataclass(frozen=True, slots=True)
class Period:
    first: date
    last: date

    def __str__(self) -> str:
        return f"{self.first:%B %Y}" if self.is_a_month else f"{self.first} to {self.last}"

    @property
    def is_a_month(self) -> bool:
        return self == month_of(self.first)

    @property
    def days(self) -> int:
        return (self.last - self.first).days + 1

    @property
    def month_before(self) -> date:
        return self.first.replace(day=1) - timedelta(days=1)

    @property
    def month_after(self) -> date:
        return month_of(self.last).last + timedelta(days=1)


def month_of(day: date) -> Period:
    return Period(day.replace(day=1), day.replace(day=monthrange(day.year, day.month)[1]))


def asked_period(month: str | None, first: str | None, last: str | None) -> Period:
    """By default, this month."""
    if month and (first or last):
        raise Refusal("give a month, or a first and a last day, but not both")
    if month:
        return month_of(_day(f"{month}-01", f"month: {quote(month)} should be a month such as 2026-03"))
    if not (first or last):
        return month_of(timezone.localdate())
    end = (
        _day(last, f"to: {quote(last)} should be a date such as 2026-03-31") if last else timezone.localdate()
    )
    start = (
        _day(first, f"from: {quote(first)} should be a date such as 2026-03-01")
        if first
        else end.replace(day=1)
    )
    if start > end:
        raise Refusal(f"the last day, {end}, is before the first, {start}")
    return Period(start, end)


def _day(text: str, complaint: str) -> date:
    try:
        if (day := date.fromisoformat(text)).year in YEARS:
            return day
    except ValueError:
        pass
    raise Refusal(complaint)

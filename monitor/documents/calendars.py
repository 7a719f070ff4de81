"""The days on which a scenario's runs are due. Nothing here imports Django."""

import datetime as dt
from calendar import monthrange
from collections.abc import Collection, Container
from dataclasses import dataclass
from functools import cache

WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")


@dataclass(frozen=True, slots=True)
class Calendar:
    weekdays: Collection[str] = ()  # none means all, but Monday to Friday with `day_of_month`
    holidays: str = ""
    days_off: Collection[dt.date] = ()
    extra_days: Collection[dt.date] = ()  # due, whatever the rest says
    day_of_month: str = ""  # "first" or "last", of the days that the rest allows

    def has(self, day: dt.date) -> bool:
        if day in self.extra_days:
            return True
        if not self.day_of_month:
            return self._is_a_working_day(day)
        month = [day.replace(day=it + 1) for it in range(monthrange(day.year, day.month)[1])]
        working = filter(self._is_a_working_day, month if self.day_of_month == "first" else reversed(month))
        return day == next(working, None)

    def _is_a_working_day(self, day: dt.date) -> bool:
        weekdays = self.weekdays or (WEEKDAYS[:5] if self.day_of_month else WEEKDAYS)
        is_a_holiday = bool(self.holidays) and day in _holidays(self.holidays, day.year)
        return WEEKDAYS[day.weekday()] in weekdays and day not in self.days_off and not is_a_holiday


def valid_holidays(code: str) -> str:
    try:
        _holidays(code, 2026)
    except (NotImplementedError, AttributeError, TypeError):
        raise ValueError("should be a country, a region or an exchange, such as US, DE-BY or NYSE") from None
    return code


@cache
def _holidays(code: str, year: int) -> Container[dt.date]:
    import holidays  # most installations have no calendar, and can keep its memory

    place, _, region = code.partition("-")
    return frozenset(holidays.country_holidays(place, subdiv=region or None, years=year))

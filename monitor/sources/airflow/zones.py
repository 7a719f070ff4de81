"""A DAG's time zone. The REST API gives the server's, so it is told from when the DAG's cron line fires."""

from datetime import datetime, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo

from monitor.documents.schedules import Schedule
from monitor.sources.airflow.naming import calendar

# Their signs are the other way round.
WHOLE_HOURS = [f"Etc/GMT{-hours:+d}" for hours in sorted(range(-11, 14), key=abs) if hours]
OTHERS = ["Asia/Kolkata", "Asia/Kathmandu", "Asia/Tehran", "Asia/Kabul", "Asia/Yangon", "Australia/Darwin"]
OTHERS += ["Australia/Adelaide", "America/St_Johns"]


@lru_cache(1000)
def zone_of(cron: str | None, tick: datetime | None, likely: str | None) -> str:
    """`likely`, if the line fires at that tick there; or else the offset from UTC at which it does."""
    given = calendar(cron, likely)
    for zone in [given["timezone"], "UTC", *WHOLE_HOURS, *OTHERS] if tick and given["schedule"] else ():
        assert tick
        if next(Schedule(given["schedule"], ZoneInfo(zone)).ticks(tick - timedelta(seconds=1)), None) == tick:
            return zone
    return given["timezone"]


def is_an_offset(zone: str) -> bool:
    return zone == "UTC" or zone in WHOLE_HOURS

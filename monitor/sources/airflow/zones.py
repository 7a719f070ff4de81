"""A DAG's time zone. The REST API gives the server's, so it is told from when the DAG's cron line fires."""

import re
from collections.abc import Sequence
from datetime import datetime
from functools import lru_cache
from itertools import islice
from typing import NamedTuple
from zoneinfo import ZoneInfo

from monitor.documents.schedules import Schedule
from monitor.sources.airflow.naming import calendar

# Their signs are the other way round.
WHOLE_HOURS = ["UTC", *(f"Etc/GMT{-hours:+d}" for hours in sorted(range(-10, 14), key=abs) if hours)]
OTHERS = ["Asia/Kolkata", "Asia/Kathmandu", "Asia/Tehran", "Asia/Kabul", "Asia/Yangon", "Australia/Darwin"]
OTHERS += ["Australia/Adelaide", "America/St_Johns", "Pacific/Chatham"]
# These have the clocks of New Zealand's summer and of Hawaii, so only the day can show them.
ACROSS_THE_DATE_LINE = ["Etc/GMT+11", "Etc/GMT-14"]
CRON_LINE = re.compile(r"([\d*][\d*/,-]*) ([\d*][\d*/,-]*)( \S+){3}")
TICKS_COMPARED = 50


class Reading(NamedTuple):
    zone: str
    is_known: bool  # if not, it is one of several that fit
    cron: str  # empty unless we can tell from it when the DAG runs
    more_runs_would_help: bool = False


@lru_cache(5000)
def read_schedule(summary: str | None, ticks: tuple[datetime, ...], likely: str | None) -> Reading:
    """`ticks` are scheduled times, the latest first. Of zones with the same clock, `likely` is taken."""
    likely = calendar(None, likely)["timezone"]
    lines = [it for it in re.split(r", | or ", summary or "") if CRON_LINE.fullmatch(it)]
    if not lines:
        return Reading(likely, True, "")
    cron = calendar(summary, "UTC")["schedule"]
    if not ticks or not (zones := _fitting(lines, ticks, cron, likely)):
        return Reading(likely, False, "", more_runs_would_help=not ticks)
    if not (cron and all(_fires(cron, it, ticks[0]) for it in zones)):
        return Reading(zones[0], len(zones) == 1, "", len(zones) > 1)
    futures = {tuple(islice(Schedule(cron, ZoneInfo(it)).ticks(ticks[0]), TICKS_COMPARED)) for it in zones}
    return Reading(zones[0], len(zones) == 1, cron if len(futures) == 1 else "", len(futures) > 1)


def zone_at(summary: str | None, tick: datetime, todays: str) -> str:
    """For an earlier run. The clocks may have changed since."""
    cron, offset = calendar(summary, "UTC")["schedule"], _offset(todays, tick)
    near = [todays, *(it for it in (*WHOLE_HOURS, *OTHERS) if abs(_offset(it, tick) - offset) == 3600)]
    return next((it for it in near if cron and _fires(cron, it, tick)), todays)


def as_named(reading: Reading, summary: str | None, upcoming: datetime | None, zone: str) -> Reading:
    """With a zone that has been named to us, unless the next run contradicts it."""
    cron = calendar(summary, zone)["schedule"]
    return Reading(zone, True, cron) if cron and upcoming and _fires(cron, zone, upcoming) else reading


def is_an_offset(zone: str) -> bool:
    return zone in WHOLE_HOURS or zone in ACROSS_THE_DATE_LINE


def _fitting(lines: list[str], ticks: Sequence[datetime], cron: str, likely: str) -> list[str]:
    """Those that fit the latest tick, and as many before it as any does: the schedule may have changed."""
    times = [
        it for line in lines if (it := calendar(" ".join([*line.split()[:2], "* * *"]), "UTC")["schedule"])
    ]
    zones = list({_offset(it, ticks[0]): it for it in reversed([likely, *WHOLE_HOURS, *OTHERS])}.values())
    zones = [it for it in dict.fromkeys([likely, *WHOLE_HOURS, *OTHERS]) if it in zones]
    for position, tick in enumerate(ticks):
        left = [zone for zone in zones if any(_fires(it, zone, tick) for it in times)]
        if position and not left:
            break
        by_day = [it for it in left if cron and _fires(cron, it, tick)]
        beyond = [it for it in ACROSS_THE_DATE_LINE if cron and not position and _fires(cron, it, tick)]
        zones = by_day or beyond or left
    return zones


def _fires(cron: str, zone: str, tick: datetime) -> bool:
    return Schedule(cron, ZoneInfo(zone)).has(tick)


def _offset(zone: str, moment: datetime) -> float:
    offset = moment.astimezone(ZoneInfo(zone)).utcoffset()
    return offset.total_seconds() if offset else 0

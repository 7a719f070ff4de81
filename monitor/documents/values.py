"""Checks on single values of a run document."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, date, datetime
from typing import Any
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

MAX_MESSAGE = 4000
DEADLINE = re.compile(
    r"([01]?\d|2[0-3]):[0-5]\d(\+\d{1,3}d)?|\+(?=.)(\d{1,3}d)?(\d{1,4}h)?(\d{1,6}m)?(\d{1,6}s)?", re.ASCII
)


def clean_message(message: object) -> object:
    """Keep both ends of a long message: one says what ran, the other what went wrong."""
    if not isinstance(message, str):
        return message
    if len(message) > MAX_MESSAGE:
        kept = MAX_MESSAGE // 2 - 30
        message = f"{message[:kept]}\n… {len(message) - 2 * kept:,} characters cut …\n{message[-kept:]}"
    # PostgreSQL's text holds neither NUL nor half a surrogate pair.
    return message.replace("\x00", "␀").encode(errors="replace").decode()


def valid_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (LookupError, ValueError, OSError):
        raise ValueError("should be a time zone such as Europe/Prague") from None
    return name


def iso(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat().replace("+00:00", "Z")


def valid_date(value: object) -> str:
    """A date, or an instant in UTC. It stays text, since it may be either."""
    text = value.isoformat() if isinstance(value, date) else str(value)
    with suppress(ValueError):
        return date.fromisoformat(text).isoformat()
    with suppress(ValueError, OverflowError):
        if (moment := datetime.fromisoformat(text)).tzinfo:
            return iso(moment)
    raise ValueError("should be a date such as 2026-03-14, or a logical date such as 2026-03-14T01:00:00Z")


def valid_deadline(deadline: str) -> str:
    if not DEADLINE.fullmatch(deadline):
        raise ValueError('should be a deadline such as "06:00", "06:00+1d" or "+90m"')
    return deadline


def valid_schedule(cron: str) -> str:
    """An empty one says that the scenario has none any more."""
    try:
        if cron:
            next(CronSim(cron, datetime.now(UTC)))
    except (CronSimError, StopIteration) as error:
        reason = str(error).lower() or "it never comes"
        raise ValueError(f'should be a cron line such as "0 1 * * *" ({reason})') from None
    return cron


def given(fields: dict[str, Any]) -> dict[str, Any]:
    """Without those that are None: a document leaves out what it does not know."""
    return {key: value for key, value in fields.items() if value is not None}


def labels(owners: Iterable[str], tags: Iterable[str]) -> dict[str, list[str]]:
    return {
        key: sorted({str(clean_message(name)).strip()[:250] for name in names} - {""})[:100]
        for key, names in (("owners", owners), ("tags", tags))
    }

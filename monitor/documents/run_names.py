"""What a run is called on a screen. A scheduler's own id often hides the one thing that tells runs apart."""

import re
from datetime import datetime, tzinfo

# As in `scheduled__2026-03-14T01:00:00+00:00`, or `asset_triggered__2026-03-14T01:00:07.12+00:00_x7Yq`.
TYPE_AND_TIME = re.compile(
    r"(?P<type>[a-z_]+?)__(?P<time>\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d+)?[+-]\d\d:\d\d)(?:_[A-Za-z0-9]{8})?"
)
UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def run_name(key: str, started_at: datetime | None, zone: tzinfo) -> str:
    """A key that a person chose stays as it is."""
    if started_at and UUID.fullmatch(key):
        return f"{_clock(started_at.replace(second=0), zone)} {key[:8]}"
    if not (found := TYPE_AND_TIME.fullmatch(key)):
        return key
    try:
        moment = _clock(datetime.fromisoformat(found["time"]), zone)
    except (ValueError, OverflowError):
        return key
    return moment if found["type"] == "scheduled" else f"{moment} {found['type'].replace('_', ' ')}"


def _clock(moment: datetime, zone: tzinfo) -> str:
    return f"{moment.astimezone(zone):%Y-%m-%d %H:%M:%S}".removesuffix(":00")

"""What a check reports: something that is true now, and that may deserve an alert."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from django.conf import settings
from django.utils import timezone

from monitor.models import Run, Scenario

QUIET = timedelta(minutes=15)


@dataclass(frozen=True, slots=True)
class Condition:
    kind: str
    key: str  # tells it from others of its kind
    title: str
    cause: str
    page: str
    about: Scenario | str = ""
    is_news: bool = True  # if not, it raises nothing, and only keeps its alert open
    is_over: bool = False  # it is an event, not a state
    patience: timedelta = timedelta()  # how long it must hold before it is raised
    again_after: timedelta | None = None  # a return after so long is a new alert. Any other reopens the old
    troubles: Sequence[str] = ()  # alerts that share one are silenced and acknowledged together
    lists: Sequence[str] = ()  # the effects on other scenarios that its text names
    effect: str = ""  # a receiver that has had an alert which lists this is not sent it again

    @property
    def full_key(self) -> str:
        return f"{self.kind} {self.key}"


def clock(moment: datetime, zone: ZoneInfo, seconds: bool = False) -> str:
    local = moment.astimezone(zone)
    day = "" if local.date() == timezone.localdate(timezone=zone) else "%Y-%m-%d "
    return local.strftime(f"{day}%H:%M{':%S' * seconds} %Z")


def zone_of(run: Run) -> ZoneInfo:
    return ZoneInfo(run.timezone or settings.TIME_ZONE)

"""What counts as news. Importing old runs raises nothing, but what happened while nobody watched does."""

from datetime import datetime, timedelta

from django.utils import timezone

from analytics.models import Horizon
from monitor.lib.cache import cached

RECENT, LONGEST_OUTAGE = timedelta(hours=1), timedelta(days=1)
CATCHING_UP = 4  # times as fast as the clock, which leaves the sources a quarter of an hour to catch up


def news_since() -> datetime:
    now, stored = timezone.now(), cached("horizon", Horizon.objects.first, seconds=1)
    return max(min(stored.at, now - RECENT), now - LONGEST_OUTAGE) if stored else now - RECENT


def is_recent(moment: datetime | None) -> bool:
    return moment is not None and moment > news_since()


def move_on(watched: timedelta) -> None:
    """The horizon moves only while a watcher is up."""
    at = min(news_since() + CATCHING_UP * watched, timezone.now() - RECENT)
    Horizon.objects.update_or_create(id=1, defaults={"at": at})
